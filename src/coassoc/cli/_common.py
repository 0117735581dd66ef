"""Options and output that the commands share."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .._base import files
from .._base.errors import InputError
from .._base.log import logger

if TYPE_CHECKING:
    from .._base.types import Executor

PATH = click.Path(path_type=Path)
INPUT_PATH = click.Path(exists=True, path_type=Path)

groupby = click.option(
    "--groupby", help="The labelling in obs to judge. Default: the clustering that the runs repeat."
)
key = click.option(
    "--key", help="The ensemble. Default: the one that the labelling derives from, or consensus."
)
n_jobs = click.option("--n-jobs", type=int, help="Threads. Default: all cores that this process may use.")
data_output = click.option(
    "-o", "--output", type=PATH, required=True, help="The .h5ad, .h5mu, .zarr or .zarr.zip to write."
)
follow_links = click.option(
    "--follow-links", is_flag=True, help="Copy data that the input links to into the output."
)
force = click.option("--force", is_flag=True, help="Replace output that exists.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Print no progress and no warnings.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster of this scheduler.")
color = click.option("--color", multiple=True, help="An annotation to show in the report. May be repeated.")
use_raw = click.option(
    "--use-raw/--no-use-raw", default=None, help="Take markers from raw. Default: the most suitable matrix."
)
gene_symbols = click.option("--gene-symbols", help="The column of var that names the genes.")
tree_key = click.option("--tree-key", default="tree", help="The name of the consensus tree.")
sweep_key = click.option("--sweep-key", default="sweep", help="The name of the resolution sweep.")
basis = click.option("--basis", help="The embedding to draw in the report, such as umap.")
title = click.option("--title", help="The heading of the report. Default: the name of the data.")


@contextmanager
def configure_logging(*, quiet: bool) -> Iterator[None]:
    """Log progress to stderr. With `quiet`, suppress all but errors, including in libraries."""
    # Recording also suppresses the warnings of libraries that install their own filter.
    with warnings.catch_warnings(record=quiet, action="ignore" if quiet else None):
        logging.disable(logging.WARNING if quiet else logging.NOTSET)
        logger.addHandler(handler := logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logging.disable(logging.NOTSET)


@contextmanager
def open_executor(address: str | None) -> Iterator[Executor | None]:
    if not address:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install coassoc with its `dask` extra.") from None
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler takes an address such as tcp://HOST:8786 ({error}).") from error
    with client:
        yield client


def print_summary(summary: dict[str, Any], *, as_json: bool = False) -> None:
    click.echo(json.dumps(summary, indent=2) if as_json else "\n".join(summary["conclusion"]))


def check_data_output(output: Path, path: Path, *, overwrite: bool) -> None:
    if not output.name.lower().endswith((".h5ad", ".h5mu", ".zarr", ".zarr.zip")):
        raise InputError(f"The output must end in .h5ad, .h5mu, .zarr or .zarr.zip, not {output.name!r}.")
    if path.resolve() in output.resolve().parents:
        raise InputError(f"The output would lie inside {path}. Name another path.")
    files.require_writable(output, overwrite=overwrite)


def check_no_overlap(report: Path | None, *others: Path | None) -> None:
    for other in filter(None, others):
        if report and report.resolve().is_relative_to(other.resolve()):
            raise InputError(f"The output would replace, or lie inside, {other}. Name another path.")
