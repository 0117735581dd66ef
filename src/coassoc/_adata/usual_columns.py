"""The columns of `obs` that scanpy, Seurat, scran and CELLxGENE use for quality and for samples."""

from anndata import AnnData

from .._genes.covariates import Kind

USUAL_NAMES: dict[Kind, tuple[str, ...]] = {
    "depth": ("total_counts", "n_counts", "ncount_rna", "sum"),
    "mitochondria": ("pct_counts_mt", "percent_mito", "percent.mt", "percent.mito", "subsets_mito_percent"),
    "doublet score": ("doublet_score", "scdblfinder.score"),
    "batch": (
        "batch", "sample", "sample_id", "orig.ident", "library", "donor", "donor_id", "patient", "patient_id",
        "stim", "condition", "treatment",
    ),
}  # fmt: skip


def find_columns(adata: AnnData, kind: Kind) -> list[str]:
    """In the order of `USUAL_NAMES`, in any letter case, and with or without the prefix of a modality."""
    columns = [name for name in adata.obs.columns.drop_duplicates(keep=False) if isinstance(name, str)]
    return [
        name for usual in USUAL_NAMES[kind] for name in columns if name.lower().removeprefix("rna:") == usual
    ]
