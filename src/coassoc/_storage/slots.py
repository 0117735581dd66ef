"""The storage keys of results. The format is in docs/storage.md."""

from anndata import AnnData

from .._base import checks
from .._base.errors import InputError

DEFAULT_KEY = "consensus"
SWEEP_KEY = "sweep"
TREE_KEY = "tree"
ANNOTATION_KEY = "cell_type"
UNS = "coassoc"
CELL_SCORES = ("contrast", "margin", "rival")
SCORE_SUFFIXES = tuple(f"_{score}" for score in (*CELL_SCORES, "consistency", "confidence"))


def get_runs_key(key: str) -> str:
    return f"{key}_runs"


def get_ladder_key(key: str) -> str:
    return f"{key}_ladder"


def get_fingerprint_column(key: str) -> str:
    return f"{key}_ensemble"


def get_checksums_key(key: str) -> str:
    return f"{key}_witness"


def get_pair_keys(key: str) -> dict[str, tuple[str, str]]:
    """The keys of C and m in `obsp`, for each kind of export."""
    return {
        "all": (f"{key}_coassociation", f"{key}_support"),
        "neighbors": (f"{key}_knn_coassociation", f"{key}_knn_support"),
    }


def get_tree_columns(key: str) -> dict[str, str]:
    return {"cut": key, "coarse": f"{key}_coarse", "leaf": f"{key}_leaf", "confidence": f"{key}_confidence"}


def get_cut_column(key: str) -> str:
    """The column of a user-specified cut."""
    return f"{key}_cut"


def get_score_prefix(key: str, groupby: str) -> str:
    """Diagnostics of a non-default ensemble are prefixed with `key`."""
    name = groupby.replace("/", "_")
    return name if key == DEFAULT_KEY else f"{key}_{name}"


def get_merged_column(key: str, groupby: str) -> str:
    return f"{get_score_prefix(key, groupby)}_merged"


def get_level_key(column: str, depth: int) -> str:
    return f"{column}_level{depth}"


def get_level_embedding_key(key: str) -> str:
    return f"{key}_pca"


def get_removal_column(name: str) -> str:
    return f"{name}_remove"


def get_sweep_member_key(name: str, resolution: float) -> str:
    return f"{name}_{resolution:.10g}"


def list_ensembles(adata: AnnData) -> list[str]:
    keys = [name.removesuffix("_runs") for name in adata.obsm if name.endswith("_runs")]
    return [key for key in keys if get_fingerprint_column(key) in adata.obs.columns]


def check_key(key_added: object) -> str:
    if not isinstance(key_added, str) or not key_added.strip(".") or "/" in key_added:
        raise InputError(
            '`key_added` must be a name without "/", which files cannot store; '
            f"got {checks.format_values([key_added])}."
        )
    return key_added


def check_column_name(adata: AnnData, key_added: object) -> str:
    """Validate `key_added` as a column name. It must not overwrite an ensemble's fingerprint."""
    if check_key(key_added) in map(get_fingerprint_column, list_ensembles(adata)):
        raise InputError(f"`obs[{key_added!r}]` identifies an ensemble. Pass another `key_added=`.")
    return str(key_added)
