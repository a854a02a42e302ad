"""Small inputs that other libraries have got wrong. Gradients are of `input`, then `updates`."""

import numpy as np

from tests.cases.records import Answer
from tests.cases.scatter.reference import BY_OP, GATHER
from tests.cases.segment.answers import INF, NAN

ALONE = {"include_self": False}


def gather(label, input, index, *expected, axis=0):
    arguments = {"input": np.array(input, "float32"), "axis": axis, "index": np.array(index)}
    return Answer(GATHER, label, arguments, *expected)


def scatter(label, op, input, index, updates, *expected, dtype="float32", axis=0, **options):
    arguments = {"input": np.array(input, dtype), "axis": axis, "index": np.array(index, "int64")}
    arguments |= {"updates": np.array(updates, dtype), **options}
    arguments |= {} if op == "add" else {"reduce": op}
    for fixed in (False, True):
        name, given = f"{op}-{label}-deterministic={fixed}", arguments | {"deterministic": fixed}
        yield Answer(BY_OP[op], name, given, *expected, dtype=dtype)


ANSWERS = [
    gather("axis_1", [[1, 2], [3, 4]], [[0, 0], [1, 0]], [[1, 1], [4, 3]], axis=1),
    gather("outside", [4, 5], [1, -1, 2, 2**32 + 1, 1], [5, 0, 0, 0, 5], [0, 2]),
    gather("outside_nan", [NAN], [1, 0], [0, NAN], [3], [INF, 3]),
    *scatter("accumulates", "add", [10, 20], [1], [1], [10, 21], ([1, 1], [1])),
    *scatter("axis_1", "add", [[1, 2], [3, 4]], [[1, 1]], [[10, 20]], [[1, 32], [3, 4]], axis=1),
    *scatter("dropped_id", "add", [0], [0, -1, 0], [4, NAN, 6], [10], ([1], [1, 0, 1])),
    *scatter("id_beyond_32_bits", "add", [0] * 4, [2**32 + 1], [1], [0] * 4),
    *scatter("nothing_to_do", "add", [1, 2, 3], [], [], [1, 2, 3], ([1, 1, 1], [])),
    *scatter("narrow_accumulator", "add", [0], [0] * 600, [1] * 600, [600], dtype="bfloat16"),
    *scatter("rounded_once", "add", [2048], [0, 0], [1, 1], [2050], dtype="float16"),
    *scatter("narrow_count", "mean", [6e4], [0] * 3000, [6e4] * 3000, [6e4], dtype="float16"),
    *scatter("counts_itself", "mean", [1, 7], [0], [3], [2, 7], ([0.5, 1], [0.5])),
    *scatter("alone", "mean", [NAN, 7], [0, 0], [1, 3], [2, 7], ([0, 1], [0.5, 0.5]), **ALONE),
    *scatter("one_zero", "prod", [3], [0, 0], [0, 5], [0], ([0], [15, 0])),
    *scatter("own_zero", "prod", [0], [0, 0], [3, 5], [0], ([15], [0, 0])),
    *scatter("two_zeros", "prod", [1], [0] * 3, [0, 0, 5], [0], ([0], [0, 0, 0])),
    *scatter("tie", "max", [0], [0] * 3, [5, 5, 1], [5], ([0], [-1, 0, 0]), -1),
    *scatter("tie_with_itself", "max", [5], [0], [5], [5], ([1], [0])),
    *scatter("tie_alone", "min", [5], [0, 0], [5, 5], [5], ([0], [1, 0]), **ALONE),
    *scatter("negative", "max", [0, 0, 8], [0, 0, 1], [-4, -9, -2], [-4, -2, 8], **ALONE),
    *scatter("only_infinities", "max", [3], [0, 0], [-INF] * 2, [-INF], ([0], [1, 0]), **ALONE),
    *scatter("first_nan", "max", [INF], [0] * 3, [1, NAN, NAN], [NAN], ([0], [0, 1, 0])),
    *scatter("own_nan", "min", [NAN], [0, 0], [-INF, NAN], [NAN], ([1], [0, 0])),
]
