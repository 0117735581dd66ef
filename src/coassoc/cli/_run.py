import csv
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from .. import utils
from .._base import files
from . import _common as common
from . import _writer


def _list_of(kind: Callable[[str], Any]) -> Callable[..., Any]:
    def parse(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[Any] | None:
        try:
            return [kind(item.strip()) for text in texts for item in text.split(",")] or None
        except ValueError:
            raise click.BadParameter(f"expected numbers parted by commas, not {','.join(texts)!r}.") from None

    return parse


def _several(name: str, kind: Callable[[str], Any], text: str) -> Any:
    return click.option(name, multiple=True, callback=_list_of(kind), metavar="LIST", help=text)


def _restriction(_context: click.Context, _option: click.Parameter, given: tuple[str, str] | None) -> Any:
    """Read as CSV, because scanpy's names for subclusters hold commas."""
    return given and (given[0], next(csv.reader([given[1]], skipinitialspace=True)))


@click.command()
@click.argument("path", type=common.INPUT_PATH)
@common.data_output
@common.groupby
@click.option("--report", type=common.PATH, help="Also write this HTML report.")
@click.option("--tables", type=common.PATH, help="Also write the tables as CSV files into this folder.")
@click.option("--merge", is_flag=True, help="Also make the recommended merges of --groupby.")
@click.option(
    "--merge-jaccard", type=float, help="Groups that reach this Jaccard index stay apart. Default: 0.75."
)
@click.option(
    "--merge-annotation", is_flag=True, default=None, help="Merge --groupby even if it is an annotation."
)
@click.option("--merge-key", help="Another name for the merged column.")
@click.option("--validate", is_flag=True, help="Also test the boundaries of --groupby on held-out genes.")
@common.color
@click.option("--marker-layer", help="The matrix for the markers.")
@common.use_raw
@common.gene_symbols
@common.basis
@common.title
@click.option("--runs", type=common.INPUT_PATH, help="Take the runs from this table instead of making them.")
@_several("--labels", str, "Take the runs from these columns of obs instead of making them.")
@click.option("--n-runs", type=int, help="Default: 100; 60 for a tree; 50 at each resolution of a sweep.")
@_several("--perturb", str, "Any of seed, cells, features, dimensions. Default: cells.")
@click.option("--like", help="The clustering to repeat. Default: that of --groupby, or leiden.")
@_several("--resolution", float, "Default: that of --like, or 1.")
@_several("--sweep", float, "Also sweep these resolutions, such as 0.2,0.5,1,2.")
@click.option("--tree", is_flag=True, help="Also make the consensus tree and its cuts.")
@click.option("--cell-fraction", type=float, help="Default: 0.8.")
@click.option("--feature-fraction", type=float, help="Default: 0.8.")
@click.option("--stratify", help="A column whose groups keep their share in every subsample.")
@click.option("--unit", help="A column, such as the donor, whose groups are sampled whole.")
@click.option("--refit-pca", is_flag=True, default=None, help="Redo the PCA within each subsample.")
@click.option("--graph", help="auto, rebuild or induced.")
@click.option("--neighbors-key", help="The stored graph.")
@click.option("--use-rep", help="The embedding to build graphs from.")
@click.option("--n-pcs", type=int, help="The number of its columns to use.")
@_several("--n-neighbors", int, "Default: that of the stored graph, or 15.")
@click.option("--metric", help="Default: that of the stored graph, or euclidean.")
@click.option("--graph-method", help="The weights of rebuilt graphs: umap, gauss, jaccard or snn.")
@click.option("--layer", help="The matrix for a PCA in each run.")
@click.option("--mask-var", help="The column of var that marks its genes.")
@click.option(
    "--restrict-to",
    nargs=2,
    callback=_restriction,
    metavar="COLUMN LIST",
    help="Cluster only the cells of these groups, such as: leiden 0,3.",
)
@click.option("--algorithm", help="leiden or louvain. Default: that of --like.")
@click.option("--objective-function", help="modularity or CPM. Default: that of --like.")
@click.option("--use-weights/--no-use-weights", default=None, help="Weigh the edges. Default: as for --like.")
@click.option("--flavor", help="native, igraph or leidenalg.")
@click.option("--n-iterations", type=int, help="Default: 2 for Leiden, 1 for Louvain, up to 10 for Seurat.")
@click.option("--n-starts", type=int, help="Keep the best of this many starts. Default: 1, or 10 for Seurat.")
@click.option("--rng", "--seed", type=int, help="Default: 0.")
@click.option("--method", help="The consensus rule: binder, hierarchical, threshold or best_run.")
@click.option(
    "--refine-splinters/--no-refine-splinters",
    default=None,
    help="For the binder rule: dissolve small groups that the runs do not produce. Default: on.",
)
@click.option("--partition-rng", type=int, help="For the binder rule: the seed of its search. Default: 0.")
@click.option("--threshold", type=float, help="For the threshold rule.")
@click.option("--n-clusters", type=int, help="For the hierarchical rule.")
@click.option("--height", type=float, help="For the hierarchical rule: cut at this 1 - C instead.")
@click.option("--linkage", help="For the hierarchical rule: average, complete or single.")
@click.option("--fill-undefined", type=float, help="For the hierarchical rule: the C of undefined pairs.")
@click.option("--min-support", type=click.IntRange(1), help="Pairs on fewer runs are undefined. Default: 1.")
@click.option("--batch-key", help="Flag groups that rest on few values of this column. Default: --unit.")
@click.option("--consistency", is_flag=True, help="Also score how alike a cell's clusters are across runs.")
@click.option("--min-jaccard", type=float, help="A group is recovered from this mean Jaccard index.")
@click.option("--min-separation", type=float, help="The least fall in density that counts as a gap.")
@click.option("--max-p-value", type=float, help="The chance that a separation lies below its interval.")
@click.option("--gap-rep", help="The embedding in which to seek gaps. Default: that of the runs.")
@click.option("--gap-n-pcs", type=int, help="The number of its columns to use.")
@click.option(
    "--check-resolution/--no-check-resolution",
    default=None,
    help="Refuse a clustering that the runs do not repeat. Default: on.",
)
@click.option("--pairs", type=click.Choice(["all", "neighbors", "auto"]), help="Also export C and m to obsp.")
@click.option("--pairs-neighbors-key", help="The graph whose edges to export. Default: that of the runs.")
@click.option("--key-added", default="consensus", help="The name of the ensemble and its partition.")
@click.option("--partition-key", help="Another name for the column of the partition.")
@click.option("--scores-key", help="The prefix of the columns of scores. Default: that of --groupby.")
@common.sweep_key
@common.tree_key
@common.scheduler
@common.n_jobs
@common.follow_links
@common.force
@common.as_json
@common.quiet
def run(
    path: Path,
    output: Path,
    report: Path | None,
    tables: Path | None,
    color: tuple[str, ...],
    marker_layer: str | None,
    use_raw: bool | None,
    gene_symbols: str | None,
    basis: str | None,
    title: str | None,
    key_added: str,
    sweep_key: str,
    tree_key: str,
    scheduler: str | None,
    n_jobs: int | None,
    follow_links: bool,
    force: bool,
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Make the runs, the consensus partition and the diagnostics for the h5ad or zarr at PATH."""
    common.check_no_overlap(report, path, output, options["runs"])
    common.check_data_output(output, path, overwrite=force)
    if report and not (tables and report.parent.resolve() == tables.resolve() and not tables.exists()):
        files.require_writable(report, overwrite=force)

    with common.configure_logging(quiet=quiet), _writer.start_process() as writer, ExitStack() as stack:
        wait_for_kernels = stack.enter_context(utils.compile_ahead(n_jobs))
        from . import _data_files, _job, _tables

        if tables:
            common.check_no_overlap(report, *_tables.list_paths(tables).values())
            stack.enter_context(_tables.prepare_directory(tables, overwrite=force))
        with (
            _data_files.open_data_file(path, follow_links=follow_links) as data,
            common.open_executor(scheduler) as executor,
        ):
            data.check_output_format(output)
            execution = {"n_jobs": n_jobs, "executor": executor}
            job = _job.Job(
                options, key=key_added, sweep_key=sweep_key, tree_key=tree_key, execution=execution
            )
            job.check_arguments(data.adata)
            analysis = job.run(data.adata, wait_for_kernels)
            analysis.select_genes(marker_layer, use_raw, gene_symbols)
            summary = job.summarize(analysis)
            if report:
                from ..report._page import Page

                page = Page(
                    analysis,
                    color=color,
                    basis=basis,
                    title=title,
                    path=path,
                    sweep_key=sweep_key,
                    tree_key=tree_key,
                )
                stack.enter_context(files.write_atomically(report, overwrite=force)).write_text(
                    page.render(), "utf-8"
                )
            if tables:
                _tables.write_tables(
                    stack, tables, analysis, tree_key if job.has_tree else "", overwrite=force
                )
            temporary_path = stack.enter_context(files.write_atomically(output, overwrite=force, source=path))
            _writer.write_output(writer, path, temporary_path, data.compute_patch())
    common.print_summary(summary, as_json=as_json)
