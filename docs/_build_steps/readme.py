"""Run the README's example, and put what it prints and draws into the README."""

import io
import re
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import matplotlib
from matplotlib import pyplot as plt

DOCS = Path(__file__).parent.parent
README = DOCS.parent / "README.md"


def refresh(_app):
    text = README.read_text(encoding="utf-8")
    example = re.search("```python\n(.*?)```", text, re.DOTALL)[1]
    matplotlib.use("Agg")
    with redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(action="ignore"):
        exec(example, {})
    plt.savefig(DOCS / "tree.png", dpi=100, bbox_inches="tight", metadata={"Software": None})
    plt.close("all")
    output = re.sub(" +\n", "\n", printed.getvalue())
    text = re.sub("```text\n.*?```", lambda _: f"```text\n{output}```", text, flags=re.DOTALL)
    README.write_text(text, encoding="utf-8")


def setup(app):
    app.connect("builder-inited", refresh)
