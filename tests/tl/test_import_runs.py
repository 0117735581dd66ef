import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import coassoc as co


def test_imported_labels_are_aligned_encoded_and_validated():
    adata = oracle.build_adata_with_runs(np.zeros((4, 1), int))
    table = pd.DataFrame(
        {"text": ["b", None, "-1"], "floats": [1.0, -1, 1], "nullable": pd.array([None, 7, -2], "Int64")},
        ["cell3", "cell0", "cell1"],
    )
    co.tl.import_runs(adata, table)
    assert_array_equal(adata.obsm["consensus_runs"], [[-1, -1, 0], [1, 0, 1], [-1, -1, -1], [0, 0, -1]])
    for invalid_labels, message in [
        (table.rename({"cell0": "stranger"}), "1 rows .* 'stranger'"),
        (table.rename({"cell0": "cell1"}), "duplicated .* 'cell1'"),
        (table.T, "transpose"),
        (table.assign(score=0.25), "'score' holds measurements"),
        (table.assign(empty=np.nan), "'empty' holds no cell"),
        (np.zeros((3, 2)), "4 cells x runs"),
    ]:
        with pytest.raises(ValueError, match=message):
            co.tl.import_runs(adata, invalid_labels)
