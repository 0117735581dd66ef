"""Commands that call one tool, and write a copy of the input with its results."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .._base import files
from . import _common as common
from . import _writer


def _edit_copy(
    path: Path,
    edit: Callable[[Any, Any], object],
    *,
    output: Path,
    follow_links: bool,
    force: bool,
    quiet: bool,
) -> None:
    """`edit` takes the module `tl`, which is slow to import, and the data."""
    common.check_data_output(output, path, overwrite=force)
    with common.configure_logging(quiet=quiet), _writer.start_process() as writer:
        from .. import tl
        from . import _data_files

        with _data_files.open_data_file(path, follow_links=follow_links) as data:
            data.check_output_format(output)
            edit(tl, data.adata)
            patch = data.compute_patch()
        with files.write_atomically(output, overwrite=force, source=path) as temporary_path:
            _writer.write_output(writer, path, temporary_path, patch)


@click.command()
@click.argument("path", type=common.INPUT_PATH)
@click.argument("annotations", type=common.INPUT_PATH)
@common.data_output
@click.option("--key-added", help="The column to write. Default: cell_type.")
@common.follow_links
@common.force
@common.quiet
def annotate(path: Path, annotations: Path, key_added: str | None, **file_options: Any) -> None:
    """Add the names in ANNOTATIONS, which the report exported, to the h5ad or zarr at PATH."""
    _edit_copy(
        path, lambda tl, adata: tl.apply_annotations(adata, annotations, key_added=key_added), **file_options
    )


@click.command()
@click.argument("path", type=common.INPUT_PATH)
@common.data_output
@click.option("--groupby", required=True, help="The labelling in obs to refine.")
@click.option(
    "--group", "groups", required=True, multiple=True, help="A group to sub-cluster. May be repeated."
)
@click.option(
    "--batch-key", help="Centre the PCA within these batches. Default: the column that was named before."
)
@click.option("--layer", help="The matrix of the genes.")
@common.use_raw
@click.option("--rng", "--seed", type=int, default=0, help="Default: 0.")
@common.key
@click.option("--key-added", help="The column to write. Default: that of --groupby, with _fine.")
@common.n_jobs
@common.follow_links
@common.force
@common.quiet
def subcluster(path: Path, **options: Any) -> None:
    """Cut some groups of the h5ad or zarr at PATH more finely, in a PCA of their own."""
    file_options = {name: options.pop(name) for name in ("output", "follow_links", "force", "quiet")}
    _edit_copy(path, lambda tl, adata: tl.subcluster_groups(adata, **options), **file_options)
