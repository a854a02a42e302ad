"""Small inputs that other libraries have got wrong."""

import numpy as np

from tests.table.records import Answer
from tests.table.segment.reference import operation

INF, NAN = np.inf, np.nan


def answers(label, op, data, ids, result, *derivative, orders=("sorted", "unsorted"), **options):
    dtype = options.pop("dtype", "float32")
    for order in orders:
        arguments = {"data": np.array(data, dtype), **options}
        if order == "offsets":
            arguments["offsets"] = np.array(ids, "int64")
        else:
            arguments |= {"segment_ids": np.array(ids, "int64"), "num_segments": len(result)}
        yield Answer(operation(op, order), label, arguments, result, *derivative, dtype=dtype)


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
]
