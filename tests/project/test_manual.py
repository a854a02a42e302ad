"""The manual's code prints what it shows, its API pages are complete, and its figures are current.

The links are checked by `make docs`.
"""

import doctest
import re
import statistics
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import shoal
from benchmarks import chart
from shoal import __main__ as report, plans
from tests.cases import rows

pytestmark = [pytest.mark.backends("cpu"), pytest.mark.every_case]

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


@pytest.fixture
def _undo_torch_scatter_install():
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "torch_scatter"]:
        del sys.modules[name]


@pytest.mark.usefixtures("_undo_torch_scatter_install")
@pytest.mark.filterwarnings("ignore:PyTorch Geometric has already looked")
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


@pytest.mark.parametrize("name", [operation.name for operation in rows("OPERATIONS")])
def test_a_docstring_example_gives_what_it_shows(name):
    scope = {"np": np, "shoal": shoal}
    example = doctest.DocTestParser().get_doctest(
        getattr(shoal, name).__doc__, scope, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)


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
    expected = [f"{float(value):.1f}" for value in (large, changing[1], training[1])]
    assert re.findall(r"\| ([\d.]+)x \|", read("README.md")) == expected
