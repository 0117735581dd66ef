"""The report: a view of one analysis, with the tree and the sweep of the same data."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
from matplotlib import color_sequences
from matplotlib.colors import to_hex

from .._adata import arrays, groups
from .._analysis import methods
from .._analysis.analysis import Analysis
from .._analysis.annotations import create_header
from .._analysis.intersections import Intersections
from .._analysis.summary import VERDICT_MEANINGS, summarize_analysis
from .._analysis.sweeps import SweepAnalysis
from .._analysis.trees import TreeAnalysis
from .._base import checks
from .._base.errors import CoassocError, InputError
from .._storage.store import StoredEnsemble
from ..pl._style import VERDICT_COLORS
from . import _assets, _entries, _tables
from ._payload import Annotation, build_payload

MAX_LABELS = 100  # of an annotation; the rarest are pooled
PALETTE = [to_hex(color) for name in ("tab10", "tab20b", "Dark2", "Set2") for color in color_sequences[name]]


class Page:
    """The constructor checks the arguments, before any work is done. `path` names the data set."""

    def __init__(
        self,
        analysis: Analysis,
        *,
        color: str | Sequence[str] | None,
        basis: str | None,
        title: str | None,
        path: Path,
        sweep_key: str,
        tree_key: str,
    ) -> None:
        self.analysis = analysis
        stored_title = arrays.load_uns_entry(analysis.adata.uns.get("title"))
        self.title = title or (stored_title if isinstance(stored_title, str) and stored_title else path.stem)
        self.sweep_key = sweep_key
        self.tree_key = analysis.stored.key if analysis.stored.is_tree else tree_key
        self.omissions: dict[str, str] = {}  # why an optional part is left out
        names = dict.fromkeys([*checks.as_list(color or ()), *filter(None, [analysis.options.batch_key])])
        self.annotations = [self._read_annotation(name) for name in names]
        self.basis = basis or arrays.find_default_basis(analysis.adata)
        self.coordinates = arrays.read_basis(analysis.adata, basis) if basis else None
        if default := not basis and self.basis:
            self.coordinates = self._try_part("embedding", lambda: arrays.read_basis(analysis.adata, default))

    def _read_annotation(self, name: str) -> Annotation:
        is_sample = name == self.analysis.options.batch_key
        grouping = groups.read_grouping(
            self.analysis.adata, name, "batch_key" if is_sample else "color", limit=np.inf
        )
        labels, codes = grouping.names.astype(str), grouping.codes
        if len(labels) > MAX_LABELS:
            common = np.sort(pd.Series(codes[codes >= 0]).value_counts().index[: MAX_LABELS - 1])
            positions = np.full(len(labels), len(common))
            positions[common] = np.arange(len(common))
            labels, codes = pd.Index([*labels[common], "(others)"]), np.append(positions, -1)[codes]
        return Annotation(str(name), labels.tolist(), codes, is_sample)

    def _read_flagged_samples(self) -> list[Annotation]:
        """The columns that raised a flag but that the analyst did not name, with numbers for their values."""
        artefacts = self.analysis.evidence.artefacts
        names = set(artefacts["covariate"][artefacts["cause"] == "sample"]) - {
            a.name for a in self.annotations
        }
        annotations = [
            self._try_part(f"column {name}", partial(self._read_annotation, name)) for name in sorted(names)
        ]
        return [
            annotation._replace(
                labels=[f"sample {k + 1}" for k in range(len(annotation.labels))], is_sample=True
            )
            for annotation in filter(None, annotations)
        ]

    def _try_part[Part](self, name: str, make_part: Callable[[], Part]) -> Part | None:
        try:
            return make_part()
        except CoassocError as error:
            self.omissions[name] = str(error)
            return None

    def _check_same_data(self, other: StoredEnsemble) -> None:
        """Imported runs do not say which data they are from."""
        digest = self.analysis.stored.record.get("data_digest", "")
        is_other = digest not in ("", other.record.get("data_digest")) or other.replaced_embedding
        if is_other and other is not self.analysis.stored:
            raise InputError("It was made from other data than these runs.")

    def _analyze_sweep(self) -> SweepAnalysis | None:
        members = [stored for stored in self.analysis.store.ensembles if stored.sweep_name == self.sweep_key]
        for stored in members:
            self._check_same_data(stored)
        return SweepAnalysis(self.analysis.store, self.sweep_key, self.analysis) if members else None

    def _analyze_tree(self) -> TreeAnalysis | None:
        store = self.analysis.store
        if self.tree_key not in store.keys or not store.get_ensemble(self.tree_key).is_tree:
            return None
        self._check_same_data(store.get_ensemble(self.tree_key))
        return TreeAnalysis(store, self.tree_key, self.analysis)

    def _write_methods(self, tree: TreeAnalysis | None) -> list[str]:
        analysis = self.analysis
        paragraphs = [
            f"{methods.write_methods(analysis)} {methods.describe_recommendation(analysis)}".strip()
        ]
        if tree and tree.analysis.stored is not analysis.stored:
            paragraphs.append(methods.describe_further_tree(tree.analysis))
        return paragraphs

    def render(self) -> str:
        analysis = self.analysis
        tree = self._try_part("consensus tree", self._analyze_tree)
        intersections = Intersections(analysis, tree.hierarchy.leaf if tree else None)
        _ = intersections.expression.sample  # the largest sample of genes first, so that the others reuse it
        summary = summarize_analysis(analysis)
        sweep = self._try_part("resolution sweep", self._analyze_sweep)
        clusters = _entries.describe_clusters(analysis)
        unions = _entries.describe_unions(analysis, clusters)
        nodes = _entries.describe_nodes(tree, analysis) if tree else []
        recommended = _entries.list_recommended(clusters, unions)
        # The first gene of every group, then the second, and so on.
        ranks = zip_longest(*(entry["genes"] for entry in recommended))
        genes = list(dict.fromkeys(gene["name"] for rank in ranks for gene in rank if gene))
        annotations = self.annotations + self._read_flagged_samples()
        entries = clusters + unions + nodes
        data = build_payload(intersections, self.coordinates, annotations, genes) | {
            "header": create_header(analysis, self.tree_key if tree else ""),
            "entries": entries,
            "leaves": tree.hierarchy.leaves if tree else [],
            "recommended": [entries.index(entry) for entry in recommended],
            "palette": PALETTE,
            "verdictColors": VERDICT_COLORS,
        }
        environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_assets.DIRECTORY), autoescape=True)
        environment.filters["number"] = format
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        return environment.get_template("page.html").render(
            title=self.title,
            version=version("coassoc"),
            assets=_assets.read_assets(),
            data=data,
            summary=summary,
            verdict_meanings=VERDICT_MEANINGS,
            recommended=recommended,
            nodes=nodes,
            basis=self.basis,
            n_gene_cells=len(intersections.expression.cells),
            methods=self._write_methods(tree),
            tables=list(_tables.list_tables(analysis, tree, sweep)),
            omissions=self.omissions,
        )
