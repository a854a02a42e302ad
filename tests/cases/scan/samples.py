"""Samples that cover each value of each dimension. Nearly all share float32, and so kernels."""

from itertools import product

import numpy as np

from tests.cases.records import Sample
from tests.cases.scan.reference import SCANS
from tests.cases.segment import inputs
from tests.cases.segment.samples import inferred, overhanging

ORDERS = ("offsets", "sorted", "unsorted", "grouped")
SWITCHES = [{"reverse": a, "exclusive": b} for a, b in product((False, True), repeat=2)]
BOTH = SWITCHES[-1]
PATTERNS = inputs.PATTERNS | {"tiles": lambda rng: [2, 0, 9000, *rng.integers(0, 9, 300), 5000]}


def sample(op, order, pattern, dtype="float32", row=(), tags="", ids="int64", edit=None, **options):
    """`edit(rng, arguments)` changes the arguments in place; `options` are passed on."""
    if "result" in options:
        options["dtype"] = options.pop("result")

    def build(rng):
        count, longest, arguments = inputs.segments(rng, pattern, order, ids, PATTERNS)
        shape = (count, *row)
        if "calculus" in tags:
            data = inputs.distinct(rng, shape)
        else:
            data = inputs.values(rng, op, shape, dtype, longest)
        arguments = {"data": data, **arguments, **options}
        if edit:
            edit(rng, arguments)
        return arguments

    words = [order, pattern, dtype, ids, "x".join(map(str, ("N", *row)))]
    words += [edit.__name__] if edit else []
    words += [name if value is True else value for name, value in options.items() if value]
    all_tags = (*tags.split(), *["rounded"] * (op == "prod"))
    return Sample(SCANS[op], "-".join(words), dtype, build, all_tags)


def specials(rng, arguments):
    arguments["data"] = inputs.with_specials(rng, arguments["data"])


def with_nan(rng, arguments):
    """Scattered NaNs, and a run of them that covers several segments or a GPU's tile."""
    data = arguments["data"]
    data[rng.random(data.shape) < 0.2] = np.nan
    data[len(data) // 8 : len(data) // 2] = np.nan


def zeros(rng, arguments):
    arguments["data"].flat[[1, 4]] = 0


def one_nan(rng, arguments):
    arguments["data"].flat[1] = np.nan


def rising(rng, arguments):
    """A maximum then changes all along a segment, and not only at its start."""
    data = arguments["data"]
    data.T[...] += np.arange(len(data)) // 50


def _patterns():
    for pattern, order in product(inputs.UNUSUAL, ("offsets", "unsorted")):
        yield sample("sum", order, pattern, tags="gradient")
        yield sample("prod", order, pattern, tags="gradient", **BOTH)
    for op, (order, switches) in product(SCANS, zip(ORDERS, SWITCHES, strict=True)):
        yield sample(op, order, "wild", tags="gradient", **switches)
    for op, switches in product(("sum", "prod", "max"), SWITCHES):
        edit = rising if op == "max" else None
        yield sample(op, "offsets", "tiles", tags="gradient", edit=edit, **switches)
    for op in SCANS:
        yield sample(op, "offsets", "even", edit=specials)
        yield sample(op, "offsets", "skew", tags="repeatable streams")
    yield sample("min", "offsets", "even", edit=specials, tags="gradient", reverse=True)
    for reverse in (False, True):
        yield sample("sum", "offsets", "even", edit=overhanging, reverse=reverse)
    yield sample("sum", "unsorted", "even", edit=inferred)
    for order, ids in ("offsets", "uint8"), ("unsorted", "int32"):
        yield sample("sum", order, "wild", ids=ids, reverse=True)


def _widths():
    for order, row in product(ORDERS, ((3,), (2, 1, 5))):
        yield sample("sum", order, "wild", row=row, reverse=order == "unsorted")
    yield sample("sum", "unsorted", "even", row=(0,), tags="gradient")
    yield sample("sum", "offsets", "tiny", row=(1100,))
    yield sample("sum", "unsorted", "skew", row=(70,), tags="repeatable")
    yield sample("prod", "grouped", "skew", row=(37,), tags="gradient repeatable", exclusive=True)
    yield sample("max", "sorted", "skew", row=(37,), tags="gradient", edit=rising)


def _dtypes():
    for dtype in ("bool", "int32", "uint64"):
        yield sample("sum", "offsets", "wild", dtype)
    yield sample("sum", "offsets", "skew", "bfloat16", tags="gradient")
    yield sample("sum", "offsets", "wild", "float16", tags="gradient", result="float32")
    yield sample("sum", "offsets", "wild", "float64", result="float32")
    yield sample("sum", "offsets", "wild", "int64", result="int8")
    yield sample("sum", "offsets", "wild", "bool", result="float32")
    yield sample("prod", "offsets", "wild", "int8", exclusive=True)
    yield sample("prod", "offsets", "wild", "float16", tags="gradient")
    yield sample("prod", "offsets", "wild", tags="gradient", result="float64")
    for op, dtype in ("max", "int8"), ("max", "uint64"), ("min", "bool"), ("min", "float16"):
        yield sample(op, "offsets", "wild", dtype, exclusive=True)


def _missing():
    skipping = {"edit": with_nan, "skip_nan": True}
    for op, switches in product(("sum", "prod", "max"), SWITCHES):
        yield sample(op, "offsets", "tiles", tags="gradient", **skipping, **switches)
    for op in SCANS:
        yield sample(op, "unsorted", "wild", tags="gradient", **skipping)
        yield sample(op, "offsets", "even", edit=specials, skip_nan=True)
    yield sample("sum", "grouped", "skew", row=(37,), tags="gradient streams", **skipping)
    yield sample("min", "sorted", "wild", tags="gradient", **skipping, **BOTH)
    yield sample("max", "offsets", "wild", "int8", exclusive=True, skip_nan=True)
    for op in "sum", "prod":
        yield sample(op, "offsets", "tiny", "float64", (), "calculus", edit=one_nan, skip_nan=True)


SAMPLES = [
    *_missing(),
    *_patterns(),
    *_widths(),
    *_dtypes(),
    *(sample(op, "unsorted", "even", row=(2,), tags="gradient layouts streams") for op in SCANS),
    sample("sum", "unsorted", "tiny", "float64", (), "calculus", **BOTH),
    sample("prod", "offsets", "tiny", "float64", (), "calculus", **BOTH),
    sample("prod", "offsets", "tiny", "float64", (), "calculus", edit=zeros),
    sample("max", "offsets", "tiny", "float64", (), "calculus", reverse=True),
]
