import pandas as pd
import pytest

import coassoc as co


def test_sampling_respects_strata_and_units(cells):
    co.tl.consensus_runs(cells, n_runs=5, stratify="kind")
    is_sampled = pd.DataFrame(cells.obsm["consensus_runs"] >= 0)
    assert (is_sampled.groupby(cells.obs["kind"].to_numpy()).mean() == 0.8).all(axis=None)
    co.tl.consensus_runs(cells, n_runs=40, unit="donor")
    shares = pd.DataFrame(cells.obsm["consensus_runs"] >= 0).groupby(cells.obs["donor"].to_numpy()).mean()
    assert shares.isin([0, 1]).all(axis=None)
    assert (shares.sum() == 4).all()
    coverage = co.get.coverage(cells)
    assert (coverage.n_distinct_draws, coverage.n_possible_draws) == (5, 5)
    assert "only 5 distinct draws" in " ".join(co.get.summary(cells, "leiden")["conclusion"])
    with pytest.raises(ValueError, match="constant within each unit"):
        co.tl.consensus_runs(cells, unit="donor", stratify="kind")
