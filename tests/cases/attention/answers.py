"""Small inputs at the ends of the range of floats. The bias alone sets their scores."""

import numpy as np

from tests.cases.attention.reference import ATTENTION
from tests.cases.records import Answer

INF, NAN, LOWEST = np.inf, np.nan, np.finfo("float32").min


def answer(label, scores, values, ids, result, gradients=None, rows=None, **options):
    """`gradients` are those of the values and of the scores, for a cotangent of ones.

    Each number is repeated for 2 heads, and a value for 4 channels, to share the samples' kernels.
    """

    def repeated(numbers, *shape):
        return np.multiply.outer(np.float32(numbers), np.ones(shape, "float32"))

    query, key = (repeated([0] * len(x), 2, 4) for x in (result, values))
    arguments = {"query": query, "key": key, "value": repeated(values, 2, 4)}
    arguments |= {"segment_ids": np.int64(ids), "bias": repeated(scores, 2), **options}
    arguments["rows"] = np.int64(range(len(ids)) if rows is None else rows)
    if gradients:
        gradients = query, key, repeated(gradients[0], 2, 4), 4 * repeated(gradients[1], 2)
    return Answer(ATTENTION, label, arguments, repeated(result, 2, 4), gradients)


HALVES = [0.5, 0.5], [-0.5, 0.5]
ANSWERS = [
    answer("equal", [7, 7], [1, 3], [1, 1], [0, 2, 0], HALVES),
    answer("large", [-1e9, -1e9], [1, 3], [0, 0], [2], HALVES),
    answer("lowest", [LOWEST, LOWEST], [1, 3], [0, 0], [2], HALVES),
    answer("plus_infinity", [INF, INF], [1, 3], [0, 0], [2], HALVES),
    answer("far_apart", [LOWEST, -LOWEST], [1, 3], [0, 0], [3], ([0, 1], [0, 0])),
    answer("beside_infinity", [3e38, INF], [1, 3], [0, 0], [3], ([0, 1], [0, 0])),
    answer("masked", [-INF, LOWEST], [1, 3], [0, 0], [3], ([0, 1], [0, 0])),
    answer("all_masked", [-INF, -INF], [1, 3], [0, 0], [0], ([0, 0], [0, 0])),
    answer("nan", [-INF, NAN, INF, 1], [1, 2, 3, 4], [0, 0, 0, 1], [NAN, 4]),
    answer("nan_value", [1, 1, 1], [NAN, INF, 4], [0, 1, 2], [NAN, INF, 4]),
    answer("no_target", [NAN, 1, INF], [NAN, 2, INF], [-1, 0, 2**32], [2], ([0, 1, 0], [0] * 3)),
    answer("no_source", [NAN, 1, INF], [2], [0, 0, 1], [2, 0], ([1], [0] * 3), [-1, 0, 2**32]),
    answer("no_edges", [], [NAN], [], [0, 0], ([0], []), []),
    answer("all_dropped", [1, 1], [1, 3], [0, 0], [0], ([0, 0], [0, 0]), dropout=1.0, seed=5),
]
