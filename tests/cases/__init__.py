"""The table of test cases, which the generic tests run through every back end and framework.

Every module or package here is found automatically. It may define the lists `OPERATIONS`,
`SAMPLES`, `ANSWERS`, `FAILURES` and `PLAN_SAMPLES`, of the records in `records.py`, and a
dictionary `PROBLEMS` like that of `kernels.py`.
"""

import importlib
import pkgutil

import pytest

FAMILIES = [importlib.import_module(x.name) for x in pkgutil.iter_modules(__path__, "tests.cases.")]
PROBLEMS = dict(item for family in FAMILIES for item in getattr(family, "PROBLEMS", {}).items())


def rows(name, tag=None):
    """Return the rows of every family's list `name`, or only those that carry `tag`."""
    found = [row for family in FAMILIES for row in getattr(family, name, ())]
    return [row for row in found if tag is None or tag in row.tags]


def each(argument, name, tag=None):
    """Run a test once for each of `rows(name, tag)`."""
    return pytest.mark.parametrize(argument, rows(name, tag), ids=lambda row: row.id)


def samples(tag=None):
    return each("sample", "SAMPLES", tag)


def _marked(tag, quick):
    """Samples and their marks. All are `exhaustive` but each operation's last with `quick`."""
    found = rows("SAMPLES", tag)
    last = {row.operation: row for row in found if quick in row.tags}
    return [
        (row, () if quick is None or last.get(row.operation) is row else pytest.mark.exhaustive)
        for row in found
    ]


def all_samples(quick):
    """`samples()`, for a slow test."""
    cases = [pytest.param(row, id=row.id, marks=marks) for row, marks in _marked(None, quick)]
    return pytest.mark.parametrize("sample", cases)


def derivatives(tag, quick=None):
    """Run a test once for each differentiable argument `by` of each `sample` with `tag`."""
    cases = [
        pytest.param(sample, name, id=f"{sample.id}-by_{name}", marks=marks)
        for sample, marks in _marked(tag, quick)
        for name in sample.operation.differentiable(sample.arguments())
    ]
    return pytest.mark.parametrize(("sample", "by"), cases)


def plan_samples(tag=None):
    return each("sample", "PLAN_SAMPLES", tag)
