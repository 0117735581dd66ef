import warnings
from itertools import chain, count
from pathlib import Path

import click

from .. import utils
from . import _common as common


@click.command()
@click.option(
    "-o", "--output", type=common.PATH, help="The folder to write to. Default: a new one, coassoc-demo."
)
@common.force
def demo(output: Path | None, force: bool) -> None:
    """Judge a Leiden clustering of the 700 blood cells that ship with scanpy."""
    from .._base import files

    numbered = (f"coassoc-demo-{number}" for number in count(2))
    names = map(Path, chain(["coassoc-demo"], numbered))
    directory = output or next(name for name in names if force or not name.exists())
    directory.mkdir(parents=True, exist_ok=True)
    heatmap, contrast, html = (directory / name for name in ("heatmap.png", "contrast.png", "report.html"))
    for path in (heatmap, contrast, html):
        files.require_writable(path, overwrite=force)

    click.echo("Repeating a clustering on 100 subsamples. A first use also compiles the kernels.", err=True)
    with utils.compile_ahead(n_jobs=None) as wait_for_kernels:
        import pandas as pd
        import scanpy as sc

        from .. import get, pl, report, tl

        with warnings.catch_warnings(action="ignore"):  # scanpy's file is in an old format
            adata = sc.datasets.pbmc68k_reduced()
        # `sc.pp.neighbors` compiles for half a minute. One run is equivalent to it plus `sc.tl.leiden`.
        del adata.uns["neighbors"], adata.obs["louvain"], adata.obsp
        result = tl.consensus_runs(adata, n_runs=1, perturb="seed", resolution=1, flavor="igraph", copy=True)
        assert result is not None
        adata.obs["leiden"] = pd.Categorical(result.obsm["consensus_runs"][:, 0]).rename_categories(str)
        tl.consensus_runs(adata, like="leiden", resolution=1, n_pcs=50, n_neighbors=15)
        wait_for_kernels()
    tl.consensus_partition(adata)
    tl.boundary_contrast(adata, "leiden")
    tl.cluster_stability(adata, "leiden")
    common.print_summary(get.summary(adata, "leiden"))
    for path, ax in (
        (heatmap, pl.coassoc_heatmap(adata, "leiden", color="bulk_labels", show=False)),
        (contrast, pl.boundary_contrast(adata, "leiden", show=False)),
    ):
        with files.write_atomically(path, overwrite=force) as temporary_path:
            ax.get_figure(root=True).savefig(temporary_path, dpi=130, bbox_inches="tight")  # type: ignore[union-attr]
    report.write(adata, html, "leiden", title="Which PBMC clusters hold?", overwrite=force)
    click.echo(f"Wrote {heatmap}, {contrast} and {html}.")
