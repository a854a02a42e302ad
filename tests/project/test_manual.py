"""The manual's code runs, and what is generated in it is up to date."""

import doctest
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import shoal
from benchmarks import chart
from shoal import __main__ as report
from tests.cases import rows

pytestmark = pytest.mark.backends("cpu")

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", [operation.name for operation in rows("OPERATIONS")])
def test_a_docstring_example_gives_what_it_shows(name):
    scope = {"np": np, "shoal": shoal}
    example = doctest.DocTestParser().get_doctest(
        getattr(shoal, name).__doc__, scope, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize(
    "name", ["README", "segments", "scatter", "sorting", "histograms", "semantics", "plans"]
)
def test_the_code_of_a_page_that_needs_only_numpy_runs(name):
    (page,) = (page for page in PAGES if page.stem == name)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
    assert blocks
    exec(compile("".join(blocks), page, "exec"), {})


@pytest.mark.parametrize(("name", "lacks_gradients"), [("jax", False), ("dask", True)])
def test_the_report_lists_a_framework_and_what_is_missing(monkeypatch, name, lacks_gradients):
    monkeypatch.setattr(report, "_installed", lambda *names: {n: n for n in names if n == name})
    first, *advice = report._frameworks()
    assert (first, bool(advice)) == (name, lacks_gradients)


def test_the_reference_is_that_of_the_docstrings():
    generator = runpy.run_path(str(ROOT / "docs" / "reference.py"))
    text = generator["PAGE"].read_text(encoding="utf-8")
    assert text == generator["page"](), "run python docs/reference.py"
    assert {row.name for row in rows("OPERATIONS")} < set(re.findall(r"^### (\w+)", text, re.M))


def test_the_chart_is_that_of_the_results():
    drawn = chart.CHART.read_text(encoding="utf-8")
    labels = [f"{lead:.1f}" for lead in chart.leads(chart.RESULTS.read_text("utf-8")).values()]
    assert re.findall(r">(\d+\.\d)</text>", drawn) == labels, "run python -m benchmarks.chart"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
