"""Samples of reductions that make their rows from `rows` and `weights`."""

from itertools import product

import numpy as np

from tests.cases.segment import inputs, samples
from tests.cases.segment.inputs import UNUSUAL
from tests.cases.segment.reference import OPS
from tests.support.checks import is_float

ORDERS = (*inputs.ORDERS, "grouped")


def _rows(rng, op, pattern, count, length, dtype):
    """Skewed, unless a product would leave its range. Some are outside the data if some ids are."""
    rows = rng.integers(0, max(length, 1), count)
    if op != "prod" and pattern != "tiny":
        rows = np.where(rng.random(count) < 0.3, length // 2, rows)
    rows = rows.astype(dtype)
    below, above = inputs.strays(pattern, length, dtype)
    for position, stray in zip(rng.permutation(count), below + above, strict=False):
        rows[position] = stray
    return rows


def _weights(rng, op, shape, dtype):
    """Their products with the data are exact, and so are the sums of those."""
    if not is_float(dtype):
        return inputs.values(rng, op, shape, dtype)
    if op == "prod":
        return inputs.values(rng, op, shape, dtype, longest=max(shape[0] // 2, 12))
    if op == "mean":  # a sum of weights that nearly cancels would magnify every rounding
        return rng.choice([0, 0.5, 1, 1.5, 2], shape).astype(dtype)
    return rng.choice([-2, -1, -0.5, 0, 0.5, 1, 1.5, 2], shape).astype(dtype)


def sample(
    op, order, pattern, *types, rows="int64", weights=1, wide=None, tags="", edit=None, **options
):
    """`rows` is a type and `weights` a rank, or None. With grouped ids, `rows` is grouped too.

    `wide` is the type of the weights, if it is not that of the data.
    """

    def fuse(rng, arguments):
        if edit:
            edit(rng, arguments)
        data = arguments["data"]
        if rows:
            arguments["data"] = data[len(data) // 3 :]
            arguments["rows"] = _rows(rng, op, pattern, len(data), len(arguments["data"]), rows)
            if order == "grouped":
                arguments["grouped"] += ("rows",)
        if weights and "calculus" in tags:
            arguments["weights"] = inputs.distinct(rng, data.shape[:weights])
        elif weights:
            arguments["weights"] = _weights(rng, op, data.shape[:weights], wide or data.dtype.name)

    words = [f"rows={rows}"] * bool(rows) + [f"weights={weights}d"] * bool(weights)
    fuse.__name__ = "-".join(words + [wide] * bool(wide) + ([edit.__name__] if edit else []))
    tags += " rounded" * (op in ("mean", "prod"))
    return samples.sample(op, order, pattern, *types, tags=tags, edit=fuse, **options)


def no_data(rng, arguments):
    """Every row is outside the data."""
    count = len(arguments["data"])
    arguments |= {"data": arguments["data"][:0], "rows": np.zeros(count, "int64")}
    arguments["weights"] = np.ones(count, "float32")


def _patterns():
    for order, pattern in product(("sorted", "offsets", "unsorted", "grouped"), UNUSUAL):
        has_gradient = pattern == "wild" or order == "sorted"
        yield sample("sum", order, pattern, tags="gradient" * has_gradient)
    for order in ORDERS:
        tags = "gradient streams" + " repeatable" * (order not in ("unsorted", "grouped"))
        yield sample("sum", order, "skew", tags=tags)
        yield sample("sum", order, "wild", rows=None, tags="gradient")
        yield sample("sum", order, "even", edit=samples.specials)
    for op, order in zip(OPS[1:], ("offsets", "sorted", "grouped", "sorted"), strict=True):
        yield sample(op, order, "skew", tags="gradient" + " streams" * (op != "min"))
        yield sample(op, order, "wild", weights=None, tags="gradient")
        yield sample(op, order, "wild", rows=None, tags="gradient")
        yield sample(op, order, "no_rows", tags="gradient")
        yield sample(op, order, "even", row=(0,), tags="gradient")
        yield sample(op, "unsorted", "wild", tags="gradient")
    for op in ("sum", "max", "prod"):
        yield samples.sample(op, "sorted", "even", edit=no_data, tags="gradient")
    for order in ("sorted", "unsorted"):
        yield sample("sum", order, "wild", weights=None, tags="gradient")
        yield sample("max", order, "wild", edit=samples.specials, return_indices=True)
        yield sample("sum", order, "skew", row=(40,), tags="gradient")


def _heads():
    for order, weights in product(("sorted", "unsorted"), (1, 2, 3)):
        yield sample("sum", order, "wild", row=(2, 2), weights=weights, tags="gradient")
    yield sample("sum", "sorted", "skew", row=(5, 8), weights=2, tags="gradient")
    yield sample("sum", "grouped", "wild", row=(8, 5), weights=2, tags="gradient")
    for op in ("max", "prod"):
        yield sample(op, "sorted", "wild", row=(2, 2), weights=2, tags="gradient")


SAMPLES = [
    *_patterns(),
    *_heads(),
    sample("sum", "sorted", "even", tags="layouts"),
    sample("sum", "sorted", "skew", row=(), tags="gradient"),
    sample("sum", "sorted", "wild", row=(300,), tags="gradient"),
    sample("sum", "sorted", "skew", "float16", "int32", (64,), rows="int32", tags="gradient"),
    sample("mean", "unsorted", "wild", "bfloat16", "int32", (33,), rows="uint8", tags="gradient"),
    sample("max", "sorted", "wild", "int8", "uint8", (3,), rows="int16", return_indices=True),
    sample("sum", "unsorted", "wild", "int64", "int32", rows="uint64"),
    sample("sum", "sorted", "wild", "uint8", "int32", wide="int16"),
    sample("sum", "sorted", "skew", "bfloat16", "int32", (64,), wide="float32", tags="gradient"),
    sample("sum", "unsorted", "wild", rows=None, weights=2, wide="float64", tags="gradient"),
    sample("mean", "offsets", "wild", "float16", row=(2, 2), weights=2, wide="float32"),
    *(sample(op, "sorted", "wild", wide="float64", tags="gradient") for op in ("max", "prod")),
    *(sample(op, "sorted", "wild", edit=samples.shuffled, tags="gradient") for op in OPS),
    sample("max", "unsorted", "wild", "bool", "int32", (3,), rows="int32", weights=None),
    *(
        sample(
            op, order, "tiny", "float64", row=(2,), tags="calculus", edit=samples.distinct, **how
        )
        for op, order, how in [
            ("sum", "sorted", {"weights": 2}),
            ("mean", "offsets", {"rows": None}),
            ("max", "grouped", {}),
            ("prod", "sorted", {}),
        ]
    ),
]
