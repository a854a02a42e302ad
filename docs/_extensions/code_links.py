"""Link inline code in the Markdown pages, such as `segment_sum`, to its API page.

The pages then need no Sphinx markup, and read the same on a git host.
"""

from docutils import nodes  # type: ignore[import-untyped]
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx


def _link_code(app: Sphinx, doctree: nodes.document) -> None:
    if not doctree["source"].endswith(".md"):
        return
    for code in list(doctree.findall(nodes.literal)):
        if isinstance(code.parent, nodes.paragraph):
            link = pending_xref(refdomain="py", reftype="obj", reftarget=code.astext())
            link["py:module"] = "shoal"
            code.parent.replace(code, link)
            link += code


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", _link_code)
