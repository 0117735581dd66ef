"""The options of an analysis. One given once applies to the labelling and to all that derive from it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from .._base import checks
from .._base.errors import InputTypeError
from .._stability.verdicts import Cutoffs
from .._storage.checksums import LABELS
from .._storage.lineage import Origin
from .._storage.store import Store, StoredEnsemble

_DEFAULT = Cutoffs()


class Options(NamedTuple):
    min_jaccard: float = _DEFAULT.min_jaccard
    min_separation: float = _DEFAULT.min_separation
    max_p_value: float = _DEFAULT.max_p_value
    min_support: int = 1
    use_rep: str = ""
    n_pcs: int = 0
    batch_key: str = ""
    check_resolution: bool = True
    merge_jaccard: float = _DEFAULT.min_jaccard
    merge_annotation: bool = False

    @property
    def cutoffs(self) -> Cutoffs:
        return Cutoffs(self.min_jaccard, self.min_separation, self.max_p_value)


class GivenOptions(TypedDict, total=False):
    """As keyword arguments. None leaves an option to the record."""

    min_jaccard: float | None
    min_separation: float | None
    max_p_value: float | None
    min_support: int | None
    use_rep: str | None
    n_pcs: int | None
    batch_key: str | None
    check_resolution: bool | None
    merge_jaccard: float | None
    merge_annotation: bool | None


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are not None, as plain values that a record can store."""
    if unknown := options.keys() - set(Options._fields):
        raise InputTypeError(
            f"There is no option {checks.format_values(unknown)}. See `co.tl.cluster_stability`."
        )
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        match name:
            case "min_jaccard" | "min_separation" | "merge_jaccard":
                given[name] = checks.check_number(name.replace("merge", "min"), value, 0, 1)
            case "max_p_value":
                given[name] = checks.check_number(name, value, 0, 0.5, strict=True)
            case "min_support" | "n_pcs":
                given[name] = checks.check_integer(name, value, int(name == "min_support"))
            case "check_resolution" | "merge_annotation":
                given[name] = bool(value)
    return given


def _list_batch_keys(stored: StoredEnsemble) -> list[str]:
    return [stored.record.get("batch_key", ""), stored.protocol.unit if stored.protocol else ""]


def find_recorded_options(store: Store, stored: StoredEnsemble, origins: list[Origin]) -> dict[str, Any]:
    """Those of the closest origin win, and among equals those of the ensemble in use."""
    options: dict[str, Any] = {}
    farthest_first = origins[::-1]
    for origin in sorted(farthest_first, key=lambda origin: origin.stored is stored):
        if origin.kind == "options":
            recorded = origin.stored.get_result("options", origin.name)
            if origin.stored is not stored:  # these two describe particular runs
                recorded = {
                    name: recorded[name] for name in recorded.keys() - {"min_support", "check_resolution"}
                }
            options |= recorded
    if options.get("batch_key") not in ("", *stored.adata.obs.columns):
        # Batches are a property of the data, so the column applies wherever it was named.
        names = [name for other in (stored, *store.ensembles) for name in _list_batch_keys(other)]
        for other in store.ensembles:
            names += [entry.get("batch_key") for entry in other.record.get("options", {}).values()]
        options["batch_key"] = next((name for name in names if name and name in stored.adata.obs.columns), "")
    return options


def record_options(stored: StoredEnsemble, name: str, labels: Any, given: Mapping[str, Any]) -> None:
    if given:
        stored.set_result("options", name, stored.get_result("options", name) | dict(given))
        stored.sign_values(name + LABELS, labels)
