"""Samples that cover each value of each dimension. Most share a few kernel variants."""

from itertools import product

import numpy as np

from tests.cases.records import Sample
from tests.cases.segment import inputs
from tests.cases.segment.inputs import ORDERS, PATTERNS
from tests.cases.segment.reference import BY_NAME, OPS, operation


def sample(
    op,
    order,
    pattern,
    dtype="float32",
    ids="int64",
    row=(4,),
    tags="",
    edit=None,
    among=BY_NAME,
    result=None,
    **options,
):
    """`edit(rng, arguments)` changes the arguments in place; `options` are passed on.

    `result` is the function's own `dtype`.
    """
    options |= {"dtype": result} if result else {}

    def build(rng):
        rows, longest, arguments = inputs.segments(rng, pattern, order, ids)
        data = inputs.values(rng, op, (rows, *row), dtype, longest)
        arguments = {"data": data, **arguments, **options}
        if edit:
            edit(rng, arguments)
        return arguments

    words = [order, pattern, dtype, ids, "x".join(map(str, ("N", *row)))]
    words += [edit.__name__] if edit else []
    words += [f"{name}={value}" for name, value in options.items()]
    return Sample(operation(op, order, among), "-".join(words), dtype, build, tuple(tags.split()))


def specials(rng, arguments):
    arguments["data"] = inputs.with_specials(rng, arguments["data"])


def distinct(rng, arguments):
    """No ties, and one zero."""
    arguments["data"] = inputs.distinct(rng, arguments["data"].shape)
    arguments["data"][1, 0] = 0


def shuffled(rng, arguments):
    arguments["segment_ids"] = rng.permutation(arguments["segment_ids"])


def inferred(rng, arguments):
    del arguments["num_segments"]


def overhanging(rng, arguments):
    """Offsets that start before the first row and end after the last."""
    arguments["offsets"][:2] = -1, -(2**62)
    arguments["offsets"][-2:] = 2**62, 2**32 + 1


def _patterns():
    for op, order, pattern in product(OPS, ORDERS, PATTERNS):
        tags = "gradient"
        if pattern == "skew":
            tags += " streams" + " repeatable" * (order != "unsorted")
        yield sample(op, order, pattern, tags=tags)
    for order, pattern in product(ORDERS, PATTERNS):  # wide rows have kernels of their own
        yield sample("mean", order, pattern, row=(40,))
        yield sample("max", order, pattern, row=(40,), edit=specials, return_indices=True)
    for op, order in product(OPS, ORDERS):
        yield sample(op, order, "even", row=(0,), tags="gradient")
        yield sample(op, order, "even", edit=specials)
    for op, order in product(("max", "min"), ORDERS):
        yield sample(op, order, "even", edit=specials, return_indices=True, index_dtype="int32")
        yield sample(op, order, "gaps", fill_value=-np.inf)
    for pattern in PATTERNS:
        yield sample("max", "sorted", pattern, edit=shuffled, return_indices=True)
    for op in OPS:
        yield sample(op, "sorted", "skew", edit=shuffled, tags="gradient streams repeatable")
        yield sample(op, "sorted", "wild", row=(40,), edit=shuffled)
        yield sample(op, "offsets", "even", edit=overhanging, tags="gradient")
    for order, pattern in product(("sorted", "unsorted"), ("even", "no_rows")):
        yield sample("sum", order, pattern, edit=inferred)


SAMPLES = [
    *_patterns(),
    sample("sum", "sorted", "even", tags="layouts", row=(4, 1)),
    sample("sum", "unsorted", "even", tags="layouts", edit=inferred, row=(2, 2)),
    sample("max", "offsets", "even", tags="layouts gradient", return_indices=True),
    sample("sum", "sorted", "even", row=(1, 2, 1, 1, 2, 1, 1), tags="gradient"),
    sample("min", "unsorted", "even", row=(2, 1, 1, 1, 1, 1, 2), tags="gradient"),
    sample("sum", "sorted", "skew", row=()),
    sample("max", "sorted", "skew", row=(), tags="gradient"),
    sample("sum", "unsorted", "skew", row=(1,)),
    sample("sum", "sorted", "wild", row=(300,), tags="layouts"),
    sample("sum", "unsorted", "wild", row=(260,)),
    # The other floats.
    sample("sum", "sorted", "skew", "float16", "int32", (64,), "gradient repeatable"),
    sample("mean", "unsorted", "skew", "float16", "int32", (33,), "gradient"),
    sample("max", "unsorted", "wild", "float16", "int16", (3,), edit=specials, fill_value=0.1),
    sample("prod", "offsets", "skew", "float16", "uint16", (3,), "gradient"),
    sample("sum", "unsorted", "skew", "bfloat16", "int32", (64,)),
    sample("mean", "offsets", "wild", "bfloat16", "int32", (257,), "gradient"),
    sample("min", "sorted", "wild", "bfloat16", "int8", (33,), "gradient", fill_value=-2.7),
    sample("prod", "unsorted", "wild", "bfloat16", "uint8", (2,)),
    sample("sum", "deterministic", "skew", "float64", "uint32", (33,), "repeatable"),
    sample("min", "unsorted", "wild", "float64", "uint64", (3,), edit=specials, fill_value=np.nan),
    # Integers and bool.
    sample("sum", "unsorted", "wild", "int8", "int8", (3,)),
    sample("max", "sorted", "wild", "int8", "uint8", (64,), fill_value=-128),
    sample("prod", "sorted", "skew", "uint8", "int16", (33,)),
    sample("min", "unsorted", "even", "uint8", "uint16", (), fill_value=255),
    sample("prod", "unsorted", "wild", "int16", "uint32", (3,)),
    sample("sum", "offsets", "even", "uint16", "uint8", (4,)),
    sample("max", "unsorted", "wild", "int32", "int32", (33,), return_indices=True),
    sample("sum", "sorted", "wild", "int32", "uint64", ()),
    sample("max", "unsorted", "wild", "uint32", "int32", (4,), fill_value=2**32 - 1),
    sample("min", "offsets", "skew", "int64", "uint64", (3,), return_indices=True),
    sample("sum", "unsorted", "skew", "int64", "int32", (4,)),
    sample("max", "deterministic", "wild", "uint64", "int16", (), fill_value=2**64 - 1),
    sample("max", "unsorted", "wild", "bool", "int32", (3,)),
    sample("min", "sorted", "wild", "bool", "int32", (4,), fill_value=True, return_indices=True),
    sample("sum", "sorted", "skew", "bool", "int32", (8,)),
    sample("prod", "unsorted", "even", "bool", "int32", (3,)),
    # Another type for the result.
    sample("sum", "sorted", "wild", "int8", "int32", (3,), result="int8"),
    sample("prod", "unsorted", "wild", "int64", "int32", (3,), result="uint16"),
    sample("sum", "unsorted", "even", "int16", result="float32"),
    sample("sum", "sorted", "skew", tags="gradient", result="float64"),
    sample("sum", "unsorted", "skew", "bfloat16", "int32", (64,), "gradient", result="float32"),
    sample("prod", "offsets", "even", "float64", tags="gradient", result="float32"),
    *(
        sample(op, order, "tiny", "float64", row=(2,), tags="calculus", edit=distinct)
        for op, order in [
            ("sum", "sorted"),
            ("mean", "offsets"),
            ("max", "sorted"),
            ("min", "unsorted"),
            ("prod", "sorted"),
            ("prod", "unsorted"),
        ]
    ),
]
