from pathlib import Path
from typing import Any

import click

from .._base import files
from . import _common as common


@click.command()
@click.argument("path", type=common.INPUT_PATH)
@click.option("-o", "--output", type=common.PATH, required=True, help="The HTML file to write.")
@click.option(
    "--groupby", help="The labelling in obs. Default: the one that was judged, or that the runs repeat."
)
@common.key
@click.option("--batch-key", help="The column of samples. Default: the one that was named before.")
@common.sweep_key
@common.tree_key
@common.color
@click.option("--layer", help="The matrix for the markers.")
@common.use_raw
@common.gene_symbols
@common.basis
@common.title
@common.scheduler
@common.n_jobs
@common.force
@common.as_json
@common.quiet
def report(
    path: Path,
    output: Path,
    groupby: str | None,
    key: str | None,
    batch_key: str | None,
    layer: str | None,
    use_raw: bool | None,
    gene_symbols: str | None,
    scheduler: str | None,
    n_jobs: int | None,
    force: bool,
    as_json: bool,
    quiet: bool,
    **page_options: Any,
) -> None:
    """Render the results stored in the h5ad or zarr at PATH."""
    common.check_no_overlap(output, path)
    files.require_writable(output, overwrite=force)
    with common.configure_logging(quiet=quiet), common.open_executor(scheduler) as executor:
        from .._analysis.analysis import Analysis
        from .._analysis.summary import summarize_analysis
        from .._storage.store import Store
        from ..report._page import Page
        from . import _data_files

        with _data_files.open_data_file(path) as data:
            store = Store(data.adata, n_jobs, executor)
            if groupby is None:
                columns = store.open_ensemble(key).list_results("stability")
                groupby = columns[0] if len(columns) == 1 and columns[0] in store.adata.obs.columns else None
            analysis = Analysis(store, groupby, key, batch_key=batch_key)
            page = Page(analysis, path=path, **page_options)
            analysis.select_genes(layer, use_raw, gene_symbols)
            summary = summarize_analysis(analysis)
            with files.write_atomically(output, overwrite=force) as temporary_path:
                temporary_path.write_text(page.render(), encoding="utf-8")
    common.print_summary(summary, as_json=as_json)
