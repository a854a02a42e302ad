"""Add the README, the changelog and the benchmark results, which lie outside docs/, to the site.

Pages link to those files by their real paths, so that the links also work on a git host. The build
copies each file into docs/generated/, and redirects the links to the copies.
"""

import re
import shutil
from pathlib import Path

from docutils import nodes  # type: ignore[import-untyped]
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.config import Config

_ROOT = Path(__file__).resolve().parents[2]
_GENERATED = _ROOT / "docs" / "generated"
_RESULTS = sorted(_ROOT.glob("benchmarks/results/*.md"))
_FILES = [_ROOT / "README.md", _ROOT / "CHANGELOG.md", *_RESULTS]

# Sphinx names a document outside its source folder by its absolute path, without the suffix.
_COPIES = {file.with_suffix("").as_posix(): f"generated/{file.stem}" for file in _FILES}
_COPIES[(_ROOT / "README").as_posix()] = "index"  # which includes the copy

_RELATIVE_LINK = re.compile(r"\]\((?!#|\w+:)")
# The results are reached from the benchmarks page. They would crowd the menu and the search.
_UNLISTED = "---\norphan: true\nno-search: true\n---\n"


def _copy_files(app: Sphinx, config: Config) -> None:
    """Start from an empty folder, which also drops the API page of a name that no longer exists."""
    shutil.rmtree(_GENERATED, ignore_errors=True)
    _GENERATED.mkdir()
    for file in _FILES:
        folder = file.parent.relative_to(_ROOT).as_posix()
        # To Sphinx, a path that starts with a slash is relative to docs/.
        text = _RELATIVE_LINK.sub(f"](/../{folder}/", file.read_text("utf-8"))
        (_GENERATED / file.name).write_text(_UNLISTED * (file in _RESULTS) + text, "utf-8")


def _redirect_links(app: Sphinx, doctree: nodes.document) -> None:
    for link in doctree.findall(pending_xref):
        link["reftarget"] = _COPIES.get(link["reftarget"], link["reftarget"])


def setup(app: Sphinx) -> None:
    app.connect("config-inited", _copy_files)
    app.connect("doctree-read", _redirect_links)
