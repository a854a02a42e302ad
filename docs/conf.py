"""Sphinx settings for the manual. `make docs` builds it into build/docs."""

import sys
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

import shoal

sys.path.append(str(Path(__file__).parent / "_extensions"))

project = "shoal"
release = shoal.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "code_links",
    "outside_pages",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates", "generated/README.md"]
myst_heading_anchors = 3
smartquotes_action = "D"  # only dashes, since docstrings quote Python strings such as "cuda:0"

# A name such as `shoal.sort` must be documented. Any other `code` becomes a link only if it is.
default_role = "py:obj"
nitpicky = True
nitpick_ignore_regex = [("py:.*", r"(?!shoal(\.[A-Za-z]\w*)+$)(?s:.*)")]

autodoc_member_order = "bysource"
maximum_signature_line_length = 100
autodoc_typehints = "none"  # the docstrings give the types, with the shapes
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False  # keep parameters that share a description in one entry
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"shoal {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False


def _escape_shapes(app: Sphinx, *details: Any) -> None:
    """Keep the star in a shape such as [*batch, n] from being read as the start of emphasis."""
    lines = details[-1]
    lines[:] = [line.replace("[*", r"[\*") if " : " in line else line for line in lines]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", _escape_shapes, priority=400)  # ahead of napoleon
