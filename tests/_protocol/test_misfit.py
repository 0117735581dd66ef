import numpy as np
import oracle
import pytest
from prepare import run_leiden

from coassoc._protocol import misfit
from coassoc._runs import graphs
from coassoc._runs.protocol import Protocol


@pytest.mark.parametrize("resolution", [0.2, 1, 6])
def test_misfit_cells_are_those_whose_move_raises_modularity(cells, resolution):
    weights, codes = (
        cells.obsp["connectivities"].toarray(),
        oracle.get_codes(run_leiden(cells, resolution=3), "leiden"),
    )
    gains = weights - resolution * np.outer(*[weights.sum(axis=1)] * 2) / weights.sum()
    members = np.eye(codes.max() + 1)[codes]
    cluster_gains = (gains - np.diag(gains.diagonal())) @ members
    improves_modularity = (cluster_gains > cluster_gains[np.arange(300), codes, None] + 1e-9) & (
        weights @ members > 0
    )
    actual = misfit.measure_on_graph(
        graphs.build_from_matrix(cells.obsp["connectivities"]), codes, Protocol([], 0, [], [], "")
    )
    assert actual.count(resolution) == improves_modularity.any(axis=1).sum()
