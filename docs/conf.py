import os
import shutil
import sys
from importlib import metadata
from pathlib import Path

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "_build_steps"))

project = "coassoc"
release = metadata.version("coassoc")
author = copyright = "The coassoc developers"
extensions = [
    "myst_nb",
    "readme",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
html_theme = "furo"
default_role = "literal"

autodoc_typehints = "none"
napoleon_use_rtype = False

myst_enable_extensions = ["deflist"]
myst_heading_anchors = 3

# Every output and picture is made anew, and an example that fails stops the build.
os.environ["PYTHONWARNINGS"] = "error::FutureWarning"  # so does one that uses a deprecated call
nb_execution_mode = "force"
nb_execution_excludepatterns = ["4-*.ipynb", "5-*.ipynb"]  # their data must be downloaded
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_merge_streams = True
nb_output_stderr = "remove"

html_static_path = ["_static"]
html_css_files = ["outputs.css"]

# Sphinx reads only what lies under docs/.
shutil.copytree(DOCS.parent / "notebooks", DOCS / "notebooks", dirs_exist_ok=True)
