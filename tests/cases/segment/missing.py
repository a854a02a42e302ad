"""Rows for `skip_nan`, `fill_value`, means of integers, "any" and "all"."""

from functools import partial
from itertools import product

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.segment import fused
from tests.cases.segment.answers import INF, NAN, answers
from tests.cases.segment.failures import DATA, failures
from tests.cases.segment.reference import LOGICAL, OPS
from tests.cases.segment.samples import distinct, sample, shuffled, specials


def holes(rng, arguments):
    """So many NaNs that some columns of short segments have nothing else."""
    arguments["data"][rng.random(arguments["data"].shape) < 0.3] = NAN


def one_hole(rng, arguments):
    distinct(rng, arguments)
    arguments["data"][0, 1] = NAN


def sparse(rng, arguments):
    arguments["data"][rng.random(arguments["data"].shape) < 0.5] = 0


def sparse_holes(rng, arguments):
    sparse(rng, arguments)
    holes(rng, arguments)


skip = partial(sample, skip_nan=True, edit=holes)
fuse = partial(fused.sample, skip_nan=True, edit=holes)
logical = partial(sample, among=LOGICAL, edit=sparse)


def _patterns():
    for op, order in product(OPS, ("sorted", "unsorted")):
        yield skip(op, order, "wild", tags="gradient")
        yield skip(op, order, "skew", fill_value=7)
        yield skip(op, order, "no_rows")
        yield skip(op, order, "even", edit=specials)
    for op, order in product(("sum", "mean", "prod"), ("sorted", "unsorted")):
        yield sample(op, order, "gaps", fill_value=-2.5, tags="gradient")
    for order, row in product(("offsets", "unsorted"), ((), (300,))):
        yield skip("mean", order, "skew", row=row)
        yield skip("min", order, "skew", row=row, edit=specials, return_indices=True)
    for op in ("sum", "mean", "max", "prod"):
        yield fuse(op, "sorted", "wild", tags="gradient")


SAMPLES = [
    *_patterns(),
    skip("mean", "sorted", "skew", edit=shuffled),
    skip("mean", "grouped", "skew", row=(40,), tags="repeatable", deterministic=True),
    skip("mean", "sorted", "skew", "float16", "int32", (16,), tags="gradient streams"),
    skip("sum", "sorted", "even", row=()),
    fuse("mean", "unsorted", "wild", row=(2, 2), rows=None, weights=2, tags="gradient"),
    fused.sample("mean", "sorted", "wild", fill_value=NAN),
    *(
        fuse(op, "sorted", "tiny", "float64", row=(2,), tags="calculus", edit=one_hole, **how)
        for op, how in [("mean", {"rows": None, "fill_value": 0}), ("prod", {"weights": None})]
    ),
    # Means of integers and bool.
    sample("mean", "sorted", "skew", "int8", row=(3,)),
    sample("mean", "unsorted", "wild", "bool", "int32", (4,), skip_nan=True),
    sample("mean", "unsorted", "skew", "int32", row=()),
    fused.sample("mean", "sorted", "wild", "int16", wide="float32"),
    # Any and all.
    logical("any", "sorted", "skew", "bool", "int32", tags="streams"),
    logical("all", "sorted", "wild", "bool", "int32", fill_value=False),
    logical("any", "unsorted", "wild", "bool", "int32", (3,)),
    logical("all", "unsorted", "even", "bool", "int32", (3,)),
    logical("any", "offsets", "wild", edit=specials, row=()),
    logical("any", "sorted", "even", tags="layouts"),
    logical("all", "unsorted", "wild", edit=sparse_holes, skip_nan=True),
    fused.sample("all", "sorted", "wild", "int16", among=LOGICAL, weights=None, edit=sparse),
]

skipped = partial(answers, skip_nan=True, orders=["sorted"])
truths = partial(answers, among=LOGICAL, given="float32", dtype="bool", orders=["sorted"])
ROWS, IDS = [1, NAN, 3, NAN], [0, 0, 0, 1]
WEIGHTS = np.float32([1, NAN, 3, INF])

ANSWERS = [
    *skipped("skips", "sum", ROWS, IDS, [4, 0, 0], [1, 0, 1, 0]),
    *skipped("skips", "prod", ROWS, IDS, [3, 1, 1], [3, 0, 1, 0]),
    *skipped("skips", "mean", ROWS, IDS, [2, NAN, NAN], [1, 0, 1, 0], [2, NAN, NAN]),
    *skipped("skips", "max", ROWS, IDS, [3, NAN, NAN], [0, 0, 2, 0], [2, NAN, NAN]),
    *skipped("skips_to_infinity", "max", [NAN, -INF], [0, 0], [-INF], [0, 1]),
    *skipped("keeps_a_new_nan", "sum", [INF, NAN, -INF], [0, 0, 0], [NAN], fill_value=7),
    *skipped(
        "skips_weights",
        "mean",
        *(ROWS, IDS, [2.5, NAN], ([0.25, 0, 0.75, 0], [-0.375, 0, 0.125, 0]), [1, NAN]),
        weights=WEIGHTS,
    ),
    *answers("no_overflow", "mean", [2**62] * 3, [0] * 3, [2**62], given="int64", dtype="float64"),
    *truths("nan_is_true", "any", [NAN, -0.0, 1e-45], [0, 1, 2], [True, False, True, False]),
    *truths("skips", "any", [NAN, 0], [0, 0], [False], skip_nan=True),
]

FAILURES = [
    *failures("all", "skip_switch", Unsupported, "skip_nan", "'yes'", skip_nan="yes"),
    *failures(
        "sum", "nan_integer", Invalid, "fill_value", data=DATA.astype("int8"), fill_value=NAN
    ),
    *failures("mean", "text_fill", Unsupported, "fill_value", fill_value="0"),
    *failures("any", "fill", Invalid, "fill_value", "bool", among=LOGICAL, fill_value=2),
]
