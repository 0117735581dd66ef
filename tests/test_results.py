"""Results are readable in a terminal and in a notebook."""

import inspect

import pytest

import coassoc as co

GETTERS = {inspect.signature(getattr(co.get, name)).return_annotation: name for name in co.get.__all__}


@pytest.mark.parametrize("name", co.results.__all__)
def test_a_result_lists_its_attributes(cells, name):
    cells.obs["kind"] = cells.obs["kind"].cat.rename_categories({"a": "<i>a"})
    co.tl.consensus_runs(cells, n_runs=5)
    co.tl.consensus_partition(cells)
    co.tl.resolution_sweep(cells, [1], n_runs=3)
    co.tl.consensus_tree(cells, n_runs=3)
    result_type = getattr(co.results, name)
    getter = getattr(co.get, GETTERS[result_type])
    accepts_groupby = "groupby" in inspect.signature(getter).parameters and name != "PartitionRecord"
    result = getter(cells, "kind") if accepts_groupby else getter(cells)
    assert isinstance(result, result_type)
    heading, *lines = repr(result).splitlines()
    assert heading == name
    assert [line.split(":")[0].strip() for line in lines] == list(result_type.__annotations__)
    assert all(
        f"<code>.{attribute}</code>" in result._repr_html_() for attribute in result_type.__annotations__
    )
    assert "<i>" not in result._repr_html_()
