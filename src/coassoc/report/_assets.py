"""The scripts and styles that are written into the page."""

import base64
import hashlib
import json
from importlib.metadata import distribution
from pathlib import Path

DIRECTORY = Path(__file__).parent / "assets"


def _hash_script(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def read_assets() -> dict[str, str]:
    """The modules become data URLs in an import map, so they need no bundler."""
    # Read as a file, since importing bokeh takes longer than writing the report.
    library = Path(str(distribution("bokeh").locate_file("bokeh/server/static/js")))
    bokeh = "\n".join((library / name).read_text("utf-8") for name in ("bokeh.min.js", "bokeh-api.min.js"))
    modules = {
        f"#{path.stem}": f"data:text/javascript;base64,{base64.b64encode(path.read_bytes()).decode()}"
        for path in sorted(DIRECTORY.glob("*.js"))
    }
    scripts = {
        "bokeh": bokeh,
        "import_map": json.dumps({"imports": modules}),
        "entry_point": 'import "#main";',
    }
    allowed = " ".join(map(_hash_script, scripts.values()))
    return scripts | {
        "style": (DIRECTORY / "page.css").read_text("utf-8"),
        "policy": (
            f"default-src 'none'; script-src data: {allowed}; style-src 'unsafe-inline'; img-src data: blob:"
        ),
    }
