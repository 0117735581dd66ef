"""What the tools that make runs share: the log, and the record of the runs."""

from datetime import datetime
from typing import Any

from .._analysis.methods import describe_fit
from .._base import log
from .._protocol.planning import Plan
from .._runs.execution import Runs
from .._runs.protocol import Protocol
from .._storage import replacement
from .._storage.store import StoredEnsemble
from .._storage.transaction import Transaction


def log_start(work: str, protocol: Protocol) -> datetime:
    origin = f", like {protocol.like!r}" if protocol.like else ""
    graph = f"the graph {protocol.neighbors_key!r}"
    if protocol.graph == "rebuild":
        graph = f"graphs of {protocol.use_rep!r}"
    if protocol.graph_reason:
        log.warning(
            f"{graph} is not the plain neighbour graph of an embedding ({protocol.graph_reason}), "
            'so each run cuts it down to the sampled cells. `graph="rebuild"` builds new graphs instead.'
        )
    return log.info(f"computing {work}{origin}, on {graph}, perturbing {' and '.join(protocol.perturb)}")


def log_fit(plan: Plan) -> None:
    """A warning where the runs are not what the records would have given, or nothing fits."""
    if not plan.fit or plan.fit["origin"] == "options":
        return
    like = plan.protocol.like
    description = describe_fit(plan.protocol, plan.fit)
    if plan.fit["needs_like"] and not plan.fit["reproduces"]:
        log.warning(
            f"{like!r} was made on a graph that is no longer stored. `like={like!r}` builds it again."
        )
    elif not plan.fit["reproduces"]:
        log.warning(
            f"{description} If it is an annotation, `co.get.cluster_stability(adata, {like!r})` judges "
            "each group at its own scale."
        )
    elif plan.fit["origin"] == "search":
        log.warning(description)
    else:
        log.info(f"    {description}")


def record_runs(
    old: StoredEnsemble,
    transaction: Transaction,
    plan: Plan,
    runs: Runs,
    *,
    is_extension: bool = False,
    **entries: Any,
) -> StoredEnsemble:
    """`entries` go to the record, unless they are None. The caller saves the result."""
    protocol, source = plan.protocol, plan.source
    n_possible = source.create_sampler(protocol).count_possible() if protocol.perturb == ["cells"] else -1
    if 0 < n_possible < len(runs.table) and protocol.cell_fraction < 1:
        log.warning(
            f"only {n_possible} different subsamples exist, so the {len(runs.table)} runs repeat them"
        )
    entries = {name: value for name, value in entries.items() if value is not None} | {
        "runs": runs.table.rename(index=str),
        "source_digest": source.digest,
        "data_digest": plan.data_digest,
        "fit": plan.fit,
        "n_possible_draws": n_possible,
    }
    return replacement.store_runs(old, transaction, runs.labels, protocol, entries, is_extension=is_extension)
