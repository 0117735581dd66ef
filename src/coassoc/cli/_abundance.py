from pathlib import Path
from typing import Any

import click

from .._base import files
from . import _common as common


@click.command()
@click.argument("path", type=common.INPUT_PATH)
@click.option("-o", "--output", type=common.PATH, required=True, help="The CSV file to write.")
@common.groupby
@click.option("--condition-key", required=True, help="The column of conditions.")
@click.option("--batch-key", help="The column of samples. Default: the one that was named before.")
@click.option("--conditions", nargs=2, help="The reference and the other one. Default: the column's two.")
@click.option("--pair-key", help="For a paired design: the column of donors.")
@common.key
@common.n_jobs
@common.force
@common.quiet
def abundance(path: Path, output: Path, force: bool, quiet: bool, **options: Any) -> None:
    """Compare the groups' shares between two conditions, from the runs in the h5ad or zarr at PATH."""
    common.check_no_overlap(output, path)
    files.require_writable(output, overwrite=force)
    with common.configure_logging(quiet=quiet):
        from .. import get
        from . import _data_files, _tables

        with _data_files.open_data_file(path) as data:
            table = get.abundance(data.adata, **options)
        with files.write_atomically(output, overwrite=force) as temporary_path:
            _tables.write_csv(table.rename_axis("group").reset_index(), temporary_path)
