"""Samples that cover each value of each dimension. Nearly all share float32, and so kernels."""

from itertools import product

import numpy as np

from tests.cases.records import Sample
from tests.cases.scan.samples import with_nan
from tests.cases.segment import inputs
from tests.cases.segment.samples import inferred, overhanging
from tests.cases.segment_sort.reference import (
    ARGSORT,
    MEDIAN,
    OPERATIONS,
    QUANTILE,
    QUANTILE_METHODS,
    RANK,
    RANK_METHODS,
    SORT,
    TOPK,
)
from tests.cases.sort.inputs import DTYPES, KINDS, keys
from tests.support.checks import is_float

ORDERS = ("offsets", "sorted", "unsorted", "grouped")
QS = (0.5, 0, 0.9, 0.25, 1, 0.5, 0.01)  # in no order, and with one of them twice
MANY_QS = (*QS, 0.75, 0.125)  # too many to select one at a time
PATTERNS = inputs.PATTERNS | {
    "every_length": lambda rng: rng.permutation(70),
    # The kernels that sort a segment depend on its length.
    "ladder": lambda rng: rng.permutation([*range(6), *range(6), 29, 32, 33, 600, 3001, 20011]),
}


def sample(
    operation,
    order,
    pattern,
    kind="mixed",
    dtype="float32",
    row=(),
    tags="",
    ids="int64",
    edit=None,
    **options,
):
    """`edit(rng, arguments)` changes the arguments in place; `options` are passed on."""
    is_quantile = operation in (QUANTILE, MEDIAN)
    options = {TOPK: {"k": 3}, QUANTILE: {"q": QS}}.get(operation, {}) | options
    if not operation.derivatives:
        tags = tags.replace("gradient", "").replace("calculus", "")

    def build(rng):
        count, _, arguments = inputs.segments(rng, pattern, order, ids, PATTERNS)
        data = keys(rng, kind, (count, *row), dtype)
        if is_quantile and is_float(dtype):  # Most segments must be free of NaN, which hides all.
            with np.errstate(invalid="ignore"):
                data[np.isnan(data) & (rng.random(data.shape) * data.size > 20)] = 1
        arguments = {"data": data, **arguments, **options}
        if edit:
            edit(rng, arguments)
        return arguments

    words = [order, pattern, kind, dtype, ids, "x".join(map(str, ("N", *row)))]
    words += [edit.__name__] if edit else []
    words += [f"{name}={value}" for name, value in options.items() if value is not QS]
    tags = (*tags.split(), *["rounded"] * is_quantile)
    return Sample(operation, "-".join(words).replace(" ", ""), dtype, build, tags)


def every_function(*problem, **options):
    return (sample(operation, *problem, **options) for operation in OPERATIONS)


def some_skipped(rng, arguments):
    ids = arguments["segment_ids"]
    ids[rng.random(len(ids)) < 0.1] = -1


def one_nan(rng, arguments):
    """In the longest segment, far from any quantile but the last."""
    offsets = arguments["offsets"]
    arguments["data"][offsets[np.diff(offsets).argmax()] + 5] = np.nan


def _patterns():
    for pattern, order in product(inputs.UNUSUAL, ("offsets", "unsorted")):
        for operation in (SORT, TOPK, RANK, QUANTILE):
            yield sample(operation, order, pattern, tags="gradient" * (order == "unsorted"))
    for order in ORDERS:
        yield from every_function(order, "wild", row=(3,), tags="gradient")
    yield from every_function("offsets", "every_length")
    yield from every_function("offsets", "even", edit=overhanging, tags="gradient")
    yield from every_function("unsorted", "even", edit=inferred)
    yield from every_function("unsorted", "even", row=(0,), tags="gradient")
    yield from every_function("sorted", "tiny", row=(2, 1, 3), tags="gradient")
    yield from every_function("offsets", "even", row=(70,))
    for order, ids in ("offsets", "int32"), ("offsets", "uint8"), ("unsorted", "int32"):
        yield sample(SORT, order, "wild", ids=ids)


def _long_segments():
    for kind in (*KINDS, "distinct"):
        yield sample(SORT, "offsets", "ladder", kind)
        yield sample(TOPK, "offsets", "ladder", kind, k=10)
        yield sample(MEDIAN, "offsets", "ladder", kind)
    yield from every_function("offsets", "ladder", tags="gradient streams repeatable")
    yield from every_function("unsorted", "ladder", "ties", row=(2,), edit=some_skipped)
    yield sample(SORT, "grouped", "ladder", descending=True)
    yield sample(QUANTILE, "offsets", "ladder", "distinct", tags="gradient")
    yield sample(QUANTILE, "offsets", "ladder", "distinct", tags="gradient", edit=one_nan)
    yield sample(MEDIAN, "unsorted", "ladder", "distinct", row=(2,), tags="gradient")
    for k, largest in (1, True), (40, False), (1000, True), (5000, False), (20012, True):
        yield sample(TOPK, "offsets", "ladder", k=k, largest=largest)
    for method in RANK_METHODS[1:]:
        yield sample(RANK, "offsets", "ladder", method=method)
    for dtype in ("int8", "bfloat16", "float64"):  # the other widths
        yield sample(SORT, "offsets", "ladder", dtype=dtype, descending=True)
        yield sample(TOPK, "offsets", "ladder", dtype=dtype, k=50, largest=False)
        yield sample(MEDIAN, "offsets", "ladder", "close", dtype)
    yield sample(RANK, "offsets", "ladder", "close", "float64", method="dense")


def _options():
    for k in (0, 1, 7, 8, 100):
        yield sample(TOPK, "unsorted", "wild", row=(2,), tags="gradient", k=k, fill_value=-np.inf)
    yield sample(TOPK, "offsets", "every_length", "ties", k=20, largest=False, fill_value=np.nan)
    yield sample(ARGSORT, "offsets", "every_length", "specials", descending=True)
    for method in RANK_METHODS:
        yield sample(RANK, "offsets", "every_length", "specials", method=method, descending=True)
        yield sample(RANK, "unsorted", "wild", "ties", row=(2,), method=method)
    for method in QUANTILE_METHODS:
        yield sample(
            QUANTILE, "offsets", "every_length", "distinct", tags="gradient", method=method
        )
    for q in (0, 0.3, 1, (0.75,), ()):
        yield sample(QUANTILE, "unsorted", "wild", row=(2,), tags="gradient", q=q, fill_value=-1)
    yield sample(MEDIAN, "sorted", "gaps", "ties", tags="gradient", fill_value=np.nan)


def _dtypes():
    for dtype in DTYPES:
        yield sample(SORT, "offsets", "wild", dtype=dtype, descending=True)
        yield sample(QUANTILE, "offsets", "wild", dtype=dtype, fill_value=7)
    for dtype in ("bool", "float16", "uint64"):
        yield sample(TOPK, "offsets", "wild", dtype=dtype, fill_value=1)
        yield sample(RANK, "offsets", "wild", dtype=dtype, method="min")
        yield sample(QUANTILE, "offsets", "wild", dtype=dtype, method="nearest", fill_value=1)
    yield sample(TOPK, "offsets", "wild", "ties", "bfloat16", tags="gradient")
    yield sample(QUANTILE, "offsets", "wild", "ties", "bfloat16", tags="gradient")


def _missing():
    skipping = {"edit": with_nan, "skip_nan": True}
    for order in ORDERS:
        yield sample(QUANTILE, order, "wild", row=(3,), tags="gradient", fill_value=-1, **skipping)
    for order, q in product(("offsets", "unsorted"), (0.5, QS, MANY_QS)):
        yield sample(QUANTILE, order, "ladder", "distinct", tags="gradient", q=q, **skipping)
    for method in QUANTILE_METHODS:
        yield sample(QUANTILE, "offsets", "every_length", "distinct", method=method, **skipping)
    for dtype in ("bfloat16", "float64"):
        yield sample(MEDIAN, "offsets", "ladder", "close", dtype, **skipping)
    yield sample(MEDIAN, "unsorted", "gaps", "specials", tags="streams", **skipping)
    yield sample(MEDIAN, "offsets", "wild", dtype="int8", skip_nan=True)
    yield sample(
        MEDIAN, "sorted", "tiny", "distinct", "float64", (), "calculus", fill_value=1, **skipping
    )


SAMPLES = [
    *_missing(),
    *_patterns(),
    *_long_segments(),
    *_options(),
    *_dtypes(),
    *every_function("unsorted", "even", "ties", row=(2,), tags="gradient layouts streams"),
    sample(SORT, "grouped", "wild", tags="gradient streams", index_dtype="int32"),
    sample(TOPK, "sorted", "wild", tags="gradient streams", index_dtype="int32"),
    sample(SORT, "unsorted", "tiny", "distinct", "float64", (2,), "calculus", descending=True),
    sample(TOPK, "offsets", "tiny", "distinct", "float64", (), "calculus", k=2),
    sample(QUANTILE, "unsorted", "tiny", "distinct", "float64", (2,), "calculus", q=(0.25, 0.5)),
    sample(MEDIAN, "sorted", "tiny", "distinct", "float64", (), "calculus"),
]
