import re
from pathlib import Path

import coassoc as co

ROOT = Path(__file__).parent.parent
MODULES = ("tl", "get", "pl", "report", "results", "utils")


def test_the_reference_lists_each_public_name_once():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    public = [f"{module}.{name}" for module in MODULES for name in getattr(co, module).__all__]
    assert sorted(re.findall(r"^   (\w+\.\w+)$", page, re.MULTILINE)) == sorted(public)


def test_the_gallery_shows_each_plot():
    page = "".join(
        (ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("gallery.md", "diagnostics.md")
    )
    assert set(re.findall(r"^co\.pl\.(\w+)\(", page, re.MULTILINE)) == set(co.pl.__all__)


def test_the_summary_documents_each_key(pbmc):
    assert set(co.get.summary(pbmc, "leiden")) <= set(re.findall(r"`(\w+)`", co.get.summary.__doc__))


def test_citation_has_the_current_version():
    assert f"\nversion: {co.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
