"""The example data of the manual: the 700 blood cells that ship with scanpy, clustered as usual."""

import pandas as pd
import scanpy as sc

import coassoc as co  # noqa: F401  (the pages use it)

sc.settings.verbosity = 0
pd.set_option("display.precision", 2)
pd.set_option("display.max_colwidth", 80)

adata = sc.datasets.pbmc68k_reduced()
sc.pp.neighbors(adata)
sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
