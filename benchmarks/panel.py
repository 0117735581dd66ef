"""The panel: real data sets with published labels, in two halves."""

import anndata as ad
import numpy as np
import pandas as pd

CONTROL = "null_naive_cd8"


def load(path):
    stored = np.load(path)
    obs = pd.DataFrame({name: stored[name] for name in stored if name != "pca"}).rename(index=str)
    obs["truth"] = pd.Categorical(obs["truth"].where(obs["truth"] != ""))
    return ad.AnnData(obs=obs, obsm={"X_pca": stored["pca"].astype(np.float32)})


def halves(folder):
    """Alternate sets in alphabetical order. All rules but the score were chosen on the first half alone."""
    paths = [path for path in sorted(folder.glob("*.npz")) if path.stem != CONTROL]
    return {"tuning": paths[::2], "held out": paths[1::2]} if paths else {}


def sets(paths, most_cells=None):
    for path in paths:
        adata = load(path)
        if most_cells and adata.n_obs > most_cells:
            adata = adata[
                np.sort(np.random.default_rng(0).choice(adata.n_obs, most_cells, replace=False))
            ].copy()
        yield path.stem, adata
