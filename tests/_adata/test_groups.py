import anndata as ad
import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from prepare import call_getters_and_plots, compute_run_labels, write_and_read

import coassoc as co

CODES = np.resize([0, 1, 1, 2], 300)


LABELLINGS = {
    "strings": (np.array(["c2", "c10", "c11"], object)[CODES], CODES),
    "integers": (CODES * 10 - 1, CODES),
    "booleans": (CODES > 0, np.minimum(CODES, 1)),
    "missing": (np.where(CODES == 1, np.nan, CODES), np.where(CODES == 1, -1, CODES // 2)),
    "nullable": (pd.array(np.where(CODES == 0, None, CODES), "Int64"), CODES - 1),
    "unused": (pd.Categorical.from_codes(CODES * 2, list("abcde")), CODES),
    "one group": ("all", 0 * CODES),
    "T/NK": (pd.Categorical.from_codes(CODES, ["T/NK", "B/plasma", "."]), CODES),
}


@pytest.mark.parametrize("name", LABELLINGS)
def test_scores_match_oracle_for_every_label_dtype(cells, name):
    cells.obs[name], codes = LABELLINGS[name]
    labels = compute_run_labels(cells, n_runs=8)
    co.tl.boundary_contrast(cells, name)
    co.tl.cluster_stability(cells, name)
    contrast = cells.obs[f"{name.replace('/', '_')}_contrast"]
    assert_allclose(
        contrast, oracle.compute_contrast(oracle.compute_coassociation(labels), codes), atol=1e-12
    )
    assert call_getters_and_plots(cells, name)
    values = cells.obs.pop(name)  # anndata itself cannot store a column with "/" in its name
    results = ad.AnnData(obs=cells.obs.filter(regex="^consensus|_(contrast|margin|rival)$"))
    results.obsm, results.uns["coassoc"] = dict(cells.obsm), cells.uns["coassoc"]
    for path in ("data.h5ad", "data.zarr"):
        adata = write_and_read(results, path)
        adata.obs[name] = values.array
        assert_allclose(
            co.get.cluster_stability(adata, name, check_resolution=False)["jaccard"],
            oracle.compute_jaccard(labels, codes),
        )
        assert_array_equal(
            co.get.boundary_contrast(adata, name)["rival"].cat.codes,
            cells.obs[contrast.name[:-8] + "rival"].cat.codes,
        )


@pytest.mark.parametrize(
    ("groupby", "message"),
    [
        ("missing", "no column 'missing'"),
        ("percent_mito", "measurements"),
        ("empty", "labels no cell"),
        (["a"], "name of a column"),
    ],
)
def test_invalid_groupby_is_rejected(pbmc, groupby, message):
    pbmc.obs["empty"] = np.nan
    with pytest.raises((KeyError, ValueError, TypeError), match=message):
        co.tl.boundary_contrast(pbmc, groupby)
