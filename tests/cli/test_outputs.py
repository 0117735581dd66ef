"""The files that `coassoc run` leaves beside its output."""

import stat
from pathlib import Path

import pytest
from click.testing import CliRunner
from prepare import call_without_warnings, posix_only

from coassoc import cli


@pytest.fixture
def run_command(cells):
    call_without_warnings(cells.write_h5ad, "in.h5ad")
    return lambda options: CliRunner().invoke(
        cli.commands, f"run in.h5ad -o out.h5ad --n-runs 4 -q {options}"
    )


@posix_only
def test_the_copy_is_no_more_readable_than_the_input(run_command):
    Path("in.h5ad").chmod(0o600)
    assert run_command("").exit_code == 0
    assert stat.S_IMODE(Path("out.h5ad").stat().st_mode) == 0o600


def test_tables_are_replaced_as_a_set_in_a_new_directory(run_command):
    assert run_command("--tree --tables tables --report tables/report.html").exit_code == 0
    assert Path("tables/nodes.csv").exists()
    assert run_command("--tables tables --force").exit_code == 0
    assert (Path("tables/nodes.csv").exists(), Path("tables/report.html").exists()) == (False, True)


@pytest.mark.parametrize("options", ["--tree --tree-key consensus", "--merge-key tree_leaf --tree"])
def test_colliding_keys_are_refused(run_command, options):
    result = run_command(options)
    assert "Two results would be named" in f"{result.exception}{result.output}"
    assert not Path("out.h5ad").exists()
