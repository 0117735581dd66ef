"""Write the report, and show it in a notebook."""

from collections.abc import Sequence
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from anndata import AnnData

from .._adata.accessors import public_function
from .._analysis.analysis import Analysis
from .._base import checks, files
from .._base.types import Executor
from .._storage import slots
from ._page import Page


@public_function
def write(
    adata: AnnData,
    path: str | PathLike[str],
    groupby: str | None = None,
    *,
    color: str | Sequence[str] | None = None,
    batch_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
    basis: str | None = None,
    title: str | None = None,
    overwrite: bool = False,
    key: str | None = None,
    sweep_key: str = slots.SWEEP_KEY,
    tree_key: str = slots.TREE_KEY,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> None:
    """Write a page in which to explore the recommended groups, decide on them and name them.

    The page exports its reader's decisions, and :func:`coassoc.tl.apply_annotations` brings them back.

    Parameters
    ----------
    path
        The HTML file to write.
    color
        Annotations in `obs`, to colour the cells by and to give each group's make-up.
    batch_key
        The column of samples. By default the one that an earlier call named. Without one, the page has no
        sample names.
    basis
        The embedding to draw. By default UMAP, t-SNE, PCA or any other, whichever there is.
    title
        The name of the data set. By default `uns["title"]`, or else the name of the file.
    overwrite
        Replace the file if it exists.
    sweep_key
        The resolution sweep to show, if there is one of that name from the same data as the runs.
    tree_key
        The consensus tree to show, likewise.

    Examples
    --------
    >>> co.report.write(adata, "report.html", "leiden")
    """
    files.require_writable(Path(path), overwrite=overwrite)
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, batch_key=batch_key, **options)
    source = Path(getattr(adata, "filename", None) or path)
    page = Page(
        analysis, color=color, basis=basis, title=title, path=source, sweep_key=sweep_key, tree_key=tree_key
    )
    analysis.select_genes(layer, use_raw, gene_symbols)
    with files.write_atomically(Path(path), overwrite=overwrite) as temporary_path:
        temporary_path.write_text(page.render(), encoding="utf-8")


class _Frame:
    def __init__(self, page: str, height: int) -> None:
        self._markup = (
            f'<iframe title="The report" srcdoc="{escape(page)}" allow="clipboard-write" '
            f'style="width: 100%; height: {height}px; border: 0"></iframe>'
        )

    def _repr_html_(self) -> str:
        return self._markup


def show(path: str | PathLike[str], *, height: int = 750) -> object:
    """Show a report in a notebook, as the last line of a cell. The notebook then holds the whole page.

    Parameters
    ----------
    path
        The file that :func:`write` wrote.
    height
        In pixels.

    Examples
    --------
    >>> co.report.write(adata, "report.html", "leiden")
    >>> frame = co.report.show("report.html")
    """
    return _Frame(Path(path).read_text(encoding="utf-8"), checks.check_integer("height", height, 1))
