"""Measure coassoc beside its peers, and print Markdown tables. See docs/benchmarks.md."""

import argparse
import sys
import warnings
from pathlib import Path

import accuracy
import anndata as ad
import datasets
import genes
import matplotlib
import merges
import protocols
import report
import samples
import scale
import scanpy as sc
import speed
import tree
import verdicts
from tabulate import tabulate

import coassoc as co

SECTIONS = {
    function.__name__: function
    for function in (
        speed.runs,
        speed.features,
        speed.dimensions,
        speed.statistics,
        speed.salso,
        speed.functions,
        speed.start_up,
        speed.neighbors,
        scale.atlas,
        scale.growth,
        scale.five_million,
        scale.hard_cases,
        scale.lots,
        scale.own_embeddings,
        accuracy.leiden,
        accuracy.partitions,
        accuracy.linkage,
        accuracy.continua,
        accuracy.planted,
        tree.tree_quality,
        tree.tree_and_peers,
        tree.tree_on_simulations,
        tree.tree_on_nested_types,
        tree.weak_signal,
        tree.tree_cost,
        merges.merging,
        genes.validation_of_noise,
        genes.validation_of_types,
        genes.artefact_flags,
        genes.gene_cost,
        report.report_cost,
        samples.abundance_coverage,
        samples.sample_cost,
        samples.subclustering,
        protocols.inferred,
        protocols.inference_cost,
        verdicts.repeatability,
        verdicts.doublets,
        verdicts.intervals,
    )
}


class Inputs:
    """Real files and simulated atlases, clustered at resolution 1. A real file that is absent is left out."""

    def __init__(self, folder, panel, cache, atlas_sizes):
        self.panel = panel
        self.folder, self.cache, self.atlas_sizes = folder, cache, atlas_sizes
        self.real = sorted(path.stem for path in folder.glob("*.h5ad"))

    def _keep(self, name, adata):
        if self.cache:
            adata.write(self.cache / f"{name}.h5ad")

    def counts(self):
        """The files of raw counts."""
        names = (
            "cellbench_5cl",
            "pbmc3k",
            "zheng_sorted",
            "kang_ifnb",
            "paul15",
            "baron_mouse",
            "hashing_4lines",
        )
        paths = (folder / f"{name}.h5ad" for name in names for folder in (self.folder, self.panel))
        return [path for path in paths if path.exists()]

    def pick(self, *names):
        for name in names:
            if self.cache and (path := self.cache / f"{name}.h5ad").exists():
                yield name, ad.read_h5ad(path)
            elif name in self.real or name.startswith("atlas"):
                adata = (
                    datasets.real(self.folder / f"{name}.h5ad")
                    if name in self.real
                    else datasets.atlas(int(name[6:]), seed=2)
                )
                self._keep(name, datasets.clustered(adata))
                yield name, adata


def warm_up():
    """Compile our kernels and scanpy's, for small and large data."""
    for n_cells in (2000, 60_000):
        adata = datasets.clustered(datasets.atlas(n_cells))
        for perturb in ("seed", "cells"):
            co.tl.consensus_runs(adata, n_runs=4, perturb=perturb)
            co.tl.consensus_partition(adata)
        co.pl.coassoc_heatmap(adata, show=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="the folder of real h5ad files"
    )
    parser.add_argument("--panel", type=Path, default=Path("../shared/panel"), help="the folder of the panel")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep prepared inputs")
    parser.add_argument("--atlas-sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    matplotlib.use("Agg")
    sc.settings.verbosity, sc.settings.n_jobs = 0, 2
    inputs = Inputs(options.data, options.panel, options.cache, options.atlas_sizes)
    warm_up()
    for name in options.sections or SECTIONS:
        rows = []
        for row in SECTIONS[name](inputs):
            print(*row.values(), sep=" | ", file=sys.stderr, flush=True)
            rows.append(row)
        table = tabulate(rows, "keys", "github", disable_numparse=True)
        print(f"## {name}\n\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
