"""Small inputs that other libraries have got wrong."""

import numpy as np

from tests.cases.records import Answer
from tests.cases.segment.reference import BY_NAME, operation

INF, NAN = np.inf, np.nan
HALVES, BYTES = np.array([4, -4], "float16"), np.array([2, 2], "int8")
FINE, LARGE = np.array([0.5005, 0.4995], "float32"), np.array([1e5], "float32")
TINY, HUGE = 2.0**-101, 2.0**100
MEAN_GRADIENTS = [0.25, 0.75], [-1.875, 0.625]
INTEGERS = {"given": "int8", "dtype": "int64"}
OUTSIDE = {"rows": np.array([1, -1, 0]), "fill_value": 7}


def answers(label, op, data, ids, result, *derivative, orders=("sorted", "unsorted"), **options):
    dtype, exact = options.pop("dtype", "float32"), options.pop("exact", True)
    among, given = options.pop("among", BY_NAME), options.pop("given", dtype)
    for order in orders:
        arguments = {"data": np.array(data, given), **options}
        if order == "offsets":
            arguments["offsets"] = np.array(ids, "int64")
        else:
            arguments |= {"segment_ids": np.array(ids, "int64"), "num_segments": len(result)}
        function = operation(op, order, among)
        yield Answer(function, label, arguments, result, *derivative, dtype=dtype, exact=exact)


def fused(label, op, data, rows, weights, ids, *expected):
    """The result is followed by the gradients of the data and of the weights."""
    options = {"rows": np.array(rows, "int64"), "weights": np.array(weights, "float32")}
    return answers(label, op, data, ids, expected[0], expected[1:], **options)


def weighted(label, op, data, weights, ids, *expected):
    weights = np.array(weights, "float32")
    return answers(label, op, data, ids, expected[0], expected[1:], weights=weights)


ANSWERS = [
    *answers("one_zero", "prod", [3, 0, 5], [0, 0, 0], [0], [0, 15, 0]),
    *answers("two_zeros", "prod", [0, 0, 5], [0, 0, 0], [0], [0, 0, 0]),
    *answers("infinite_factor", "prod", [2, INF, 3], [0, 0, 0], [INF], [INF, 6, INF]),
    *answers("rows_outside", "mean", [1, 3, 9], [0, 2], [2], [0.5, 0.5, 0], orders=["offsets"]),
    *answers("dropped_id", "sum", [4, 5, 6], [0, -1, 0], [10], [1, 0, 1], orders=["unsorted"]),
    *answers("dropped_first", "sum", [5, 4, 6], [-1, 0, 0], [10], [0, 1, 1]),
    *answers("dropped_in_any_order", "sum", [1, 2, 4, 8, 16], [-1, -5, 0, 9, 1], [4]),
    *answers("dropped_nan", "sum", [NAN, 4, INF], [-1, 0, 1], [4], [0, INF, 0], INF),
    *answers("id_beyond_32_bits", "sum", [1, 2], [0, 2**32 + 1], [1, 0, 0, 0], [1, 0]),
    *answers("tie", "max", [5, 5, 1], [0, 0, 0], [5], [-1, 0, 0], -1),
    *answers("equals_the_fill", "max", [0, -1], [0, 0], [0], [1, 0]),
    *answers("negative", "max", [-4, -9, -2], [0, 0, 1], [-4, -2]),
    *answers("only_infinities", "max", [-INF, -INF], [1, 1], [0, -INF], [1, 0]),
    *answers("first_nan", "max", [INF, NAN, NAN], [0, 0, 0], [NAN], [0, 1, 0]),
    *answers("loser_of_infinite_gradient", "max", [1, 2], [0, 0], [2], [0, INF], INF),
    *answers("narrow_accumulator", "sum", [1] * 600, [0] * 600, [600], dtype="bfloat16"),
    *answers("narrow_count", "mean", [60000] * 3001, [0] * 3001, [60000], dtype="float16"),
    *answers("nothing_to_do", "sum", [], [], [0, 0, 0], []),
    *fused(
        "messages", "sum", [1, 10], [1, 0, 1], [2, 3, 4], [0, 0, 1], [23, 40], [3, 6], [10, 1, 10]
    ),
    *fused("row_outside", "sum", [5], [0, -1, 2**32], [2, NAN, INF], [0] * 3, [10], [2], [5, 0, 0]),
    *fused("weight_outside", "mean", [6], [0, 1], [1, NAN], [0, 0], [6], [1], [0, 0]),
    *fused(
        "factor_outside", "prod", [6], [1, 0, 2], [NAN, 2, 1], [0, 0, 1], [12, 1], [2], [0, 6, 0]
    ),
    *answers("row_outside", "max", [-1, -2], [0, 0], [-1], [1, 0], rows=np.array([0, -1])),
    *answers("row_outside", "mean", [2, 4], [0, 0], [4], [0, 1], rows=np.array([1, -1])),
    *answers("only_rows_outside", "min", [INF], [0, 1, 1], [7, INF], [1], **OUTSIDE),
    *weighted("sum_of_weights", "mean", [10, 20], [1, 3], [0, 0], [17.5], *MEAN_GRADIENTS),
    *weighted("no_weight", "mean", [1, 2, 3], [0, 1, -1], [0, 1, 1], [0, 0], [0] * 3, [0] * 3),
    *weighted("tiny_weights", "mean", [2, 4], [TINY] * 2, [0, 0], [3], [0.5] * 2, [-HUGE, HUGE]),
    *weighted(
        "dropped_nan",
        "prod",
        *([2, NAN, 5, 3], [4, NAN, 6, 7], [1, -1, 0, 1]),
        *([30, 168], [84, 0, 6, 56], [42, 0, 5, 24]),
    ),
    *fused("dropped_message", "sum", [NAN, 3], [0, 1], [INF, 2], [-1, 0], [6], [0, 2], [0, 3]),
    *fused("tied_messages", "max", [2, 3], [1, 0], [2, 3], [0, 0], [6], [0, 2], [3, 0]),
    *fused("negative_weight", "min", [2, 3], [0, 1], [1, -1], [0, 0], [-3], [0, -1], [0, 3]),
    *fused("zero_weight", "prod", [2, 3], [0, 1, 1], [0, 1, 1], [0] * 3, [0], [0, 0], [18, 0, 0]),
    *fused("repeated_factor", "prod", [3], [0, 0], [1, 2], [0, 0], [18], [12], [18, 9]),
    *answers("zero_times_infinity", "sum", [INF], [0], [NAN], weights=np.zeros(1, "float32")),
    *answers("wide_product", "sum", [6e4] * 2, [0, 0], [0], dtype="float16", weights=HALVES),
    *answers("exact_product", "max", [100, 1], [0, 0], [200], **INTEGERS, weights=BYTES),
    *answers("widens", "sum", [100, 100], [0, 0], [200], **INTEGERS),
    *answers("widens", "prod", [-100, 100], [0, 0], [-10000], **INTEGERS),
    *answers("counts", "sum", [True] * 300, [0] * 300, [300], given="bool", dtype="int64"),
    *answers("fine_weights", "sum", [1000, -1000], [0, 0], [1], dtype="bfloat16", weights=FINE),
    *answers("large_weight", "sum", [1e-3], [0], [100.06], dtype="float16", weights=LARGE),
    *answers("any_order", "sum", [1, 2, 4, 8], [2, 0, -1, 2], [2, 0, 9], [1, 1, 0, 1]),
    *answers("any_order", "sum", [1, 2, 4], [1, 0, 1], [2, 5], dtype="int64"),
]
