"""The manual's examples run, its API pages are complete, and its figures are current.

The links are checked by `make docs`.
"""

import doctest
import inspect
import re
import statistics
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import shoal
from benchmarks import chart
from shoal import __main__ as report, compat, plans
from shoal.compat import pyg, torch_scatter

pytestmark = [
    pytest.mark.backends("cpu"),
    pytest.mark.every_case,
    pytest.mark.filterwarnings("ignore:PyTorch Geometric has already looked"),
]

ROOT = Path(__file__).parents[2]
NEEDS_GPU = "# Needs a GPU."


def read(path):
    return (ROOT / path).read_text("utf-8")


def code_blocks(page):
    return re.findall(r"```python\n(.*?)```", read(page), re.S)


PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    # The code on the architecture page consists of excerpts.
    if page.parent.name != "generated" and page.stem != "architecture" and code_blocks(page)
]


def assert_prints_its_comments(blocks, capsys):
    """Run the blocks as one script. Each `print(...)  # text` must print that text."""
    script = "".join(blocks)
    exec(script, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", script)


@pytest.fixture(autouse=True)
def _undo_torch_scatter_install():
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "torch_scatter"]:
        del sys.modules[name]


@pytest.mark.parametrize("page", PAGES)
def test_the_code_of_a_page_prints_what_it_shows(page, capsys, monkeypatch):
    # Compiling is slow, and has its own tests.
    monkeypatch.setattr(torch, "compile", lambda **options: lambda function: function)
    assert_prints_its_comments([b for b in code_blocks(page) if NEEDS_GPU not in b], capsys)


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("page", [page for page in PAGES if NEEDS_GPU in read(page)])
def test_the_gpu_code_of_a_page_prints_what_it_shows(page, capsys):
    assert_prints_its_comments(code_blocks(page), capsys)


def listed_names(page):
    """The names in the page's autosummary lists and autodoc directives."""
    return set(re.findall(r"^(?:   |\.\. auto\w+:: )(\w+)$", read(page), re.M))


def test_every_public_name_is_on_an_api_page():
    assert listed_names("docs/api/functions.md") == set(shoal.__all__) - {"plans"}
    # A plan's page also describes its descriptor and its args.
    classes = {re.sub("(Descriptor|Args)$", "Plan", name) for name in dir(plans)}
    assert listed_names("docs/api/plans.md") == {name for name in classes if name[0].isupper()}


PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (shoal, plans, compat, pyg, torch_scatter)
    for name in dir(module)
    if not name.startswith("_") and callable(getattr(module, name))
}
# The functions, `Groups`, `options` and the plans.
OPERATIONS = [
    name for name in PUBLIC if re.fullmatch(r"shoal\.(\w+(?<!Error)|plans\.\w+Plan)", name)
]


def find_examples(name):
    """Return the doctests of a public object, and of its members if it is a class."""
    scope = {"np": np, "shoal": shoal}
    found = doctest.DocTestFinder().find(PUBLIC[name], name, module=False, globs=scope)
    return [each for each in found if each.examples]


def sections_of(docstring):
    """Return the text under each heading. The text before the first has an empty heading."""
    parts = ["", *re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.M)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def parameters_of(name):
    """A plan's parameters are its descriptor and its args, each followed by its fields."""
    if not name.endswith("Plan"):
        return list(inspect.signature(PUBLIC[name]).parameters)
    descriptor, args = (
        inspect.signature(PUBLIC[name.removesuffix("Plan") + kind]).parameters
        for kind in ("Descriptor", "Args")
    )
    return ["descriptor", *descriptor, "args", *args]


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_docstring_has_a_summary_and_the_numpy_sections(name):
    sections = sections_of(inspect.getdoc(PUBLIC[name]))
    assert re.match(r"[A-Z].*\.\n\n", sections[""]), "start with a sentence of one line"
    assert {"Parameters", "Raises", "Examples"} <= set(sections)
    assert find_examples(name)
    assert inspect.isclass(PUBLIC[name]) or "Returns" in sections

    # An entry is `name : type`, `name, name : type` or a bare name.
    entries = re.findall(r"^ *(\w+(?:, \w+)*)(?: : .*)?$", sections["Parameters"], re.M)
    assert sorted(", ".join(entries).split(", ")) == sorted(parameters_of(name))


@pytest.mark.parametrize("name", [name for name in PUBLIC if find_examples(name)])
def test_a_docstring_example_gives_what_it_shows(name):
    for example in find_examples(name):
        assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize(("name", "lacks_gradients"), [("jax", False), ("dask", True)])
def test_the_report_lists_a_framework_and_what_is_missing(monkeypatch, name, lacks_gradients):
    monkeypatch.setattr(report, "_installed", lambda *names: {n: n for n in names if n == name})
    first, *advice = report._frameworks()
    assert (first, bool(advice)) == (name, lacks_gradients)


def test_the_chart_shows_the_results():
    labels = [f"{value:.1f}" for value in chart.read_speedups(read(chart.RESULTS)).values()]
    drawn = re.findall(r">(\d+\.\d)</text>", read(chart.CHART))
    assert drawn == labels, "run python -m benchmarks.chart"


def test_the_headline_figures_are_those_of_the_results():
    large = statistics.geometric_mean(chart.read_speedups(read(chart.RESULTS)).values())
    changing = re.search(r"mean \w+:\*\* ([\d.]+)x", read("benchmarks/results/cuda-changing.md"))
    training = re.search(r"\*\*([\d.]+)x\*\*", read("docs/benchmarks.md"))
    converted = re.search(r"\| GAT .*?([\d.]+)x", read("docs/benchmarks.md"))
    expected = [f"{float(value):.1f}" for value in (large, changing[1], training[1], converted[1])]
    assert re.findall(r"\| ([\d.]+)x \|", read("README.md")) == expected
