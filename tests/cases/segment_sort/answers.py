"""Small inputs that show the rules of the order, and quantiles at the ends of a dtype's range."""

import numpy as np

from tests.cases.records import Answer
from tests.cases.segment_sort.reference import ARGSORT, MEDIAN, QUANTILE, RANK, SORT, TOPK

INF, NAN = np.inf, np.nan


def answer(operation, label, data, ids, result, *derivative, given="float32", **options):
    """`ids` is a list of ids, a tuple of offsets, or None for one segment."""
    dtype = options.pop("dtype", "int64" if operation in (ARGSORT, RANK) else given)
    ids = (0, len(data)) if ids is None else ids
    segments = {"offsets" if isinstance(ids, tuple) else "segment_ids": np.array(ids, "int64")}
    arguments = {"data": np.array(data, given), **segments, **options}
    return Answer(operation, label, arguments, result, *derivative, dtype=dtype)


ODD, TIED, FOUR = [NAN, INF, -NAN, -INF, 1], [2, 7, 7, 7, 1], [8, 1, 4, 2]
WIDENED, BIG = {"dtype": "float64"}, 2**62 + 1
TIED_RANKS = {
    "ordinal": [1, 2, 3, 4, 0],
    "min": [1, 2, 2, 2, 0],
    "max": [1, 4, 4, 4, 0],
    "dense": [1, 2, 2, 2, 0],
}
HOLES, SKIP = [NAN, 4, -NAN, 1, NAN], {"skip_nan": True}

ANSWERS = [
    answer(MEDIAN, "skip_nan", HOLES, (0, 4, 5, 5), [2.5, NAN, NAN], [0, 0.5, 0, 0.5, 0], **SKIP),
    answer(MEDIAN, "skip_and_fill", HOLES, [0, 0, 2, 2, 3], [4, 7, 1, 7], fill_value=7, **SKIP),
    answer(QUANTILE, "skip_nan", [NAN, INF, 1], None, [INF], [0, 1, 0], q=1, **SKIP),
    answer(ARGSORT, "signed_zero", [0.0, -0.0, 0.0, -1.0], None, [3, 0, 1, 2]),
    answer(ARGSORT, "nans_first", ODD, None, [0, 2, 1, 4, 3], descending=True),
    answer(ARGSORT, "stable_descending", TIED, None, [1, 2, 3, 0, 4], descending=True),
    answer(ARGSORT, "skipped_rows_follow", TIED, [9, 1, -1, 0, 0], [4, 3, 1, 0, 2], num_segments=2),
    answer(ARGSORT, "skipped_rows_stay", [9, 8, 7, 6, 5], (1, 3), [0, 2, 1, 3, 4]),
    answer(SORT, "nans_last", ODD, None, ([-INF, 1, INF, NAN, NAN], [3, 4, 1, 0, 2]), [1] * 5),
    answer(
        SORT, "by_id", FOUR, [1, 0, 1, 0], ([1, 2, 4, 8], [1, 3, 2, 0]), [8, 5, 7, 6], [5, 6, 7, 8]
    ),
    answer(TOPK, "tie", TIED, None, ([[7, 7]], [[1, 2]]), [0, -1, -1, 0, 0], -1, k=2),
    answer(TOPK, "nans", ODD, None, ([[NAN, NAN, INF]], [[0, 2, 1]]), k=3),
    answer(TOPK, "only_nans", [NAN] * 3, None, ([[NAN] * 2], [[0, 1]]), k=2, largest=False),
    answer(TOPK, "spare", [-INF], [1], ([[5, 5], [-INF, 5]], [[1, 1], [0, 1]]), k=2, fill_value=5),
    answer(TOPK, "spare_gradient", [3], None, ([[3, 0]], [[0, 1]]), [2], [[2, INF]], k=2),
    *(answer(RANK, name, TIED, None, ranks, method=name) for name, ranks in TIED_RANKS.items()),
    answer(RANK, "average", [3, 3, 1], None, [1.5, 1.5, 0], method="average", **WIDENED),
    answer(RANK, "dense_after_a_tie", TIED, None, [1, 0, 0, 0, 2], method="dense", descending=True),
    answer(RANK, "nans_and_zeros_tie", [NAN, 0.0, -NAN, -0.0], None, [2, 0, 2, 0], method="min"),
    answer(RANK, "tie_across_segments", [5, 5, 5], [0, 1, 1], [0, 1, 1], method="max"),
    answer(RANK, "skipped", FOUR, [0, -1, 0, -1], [1, 4, 0, 4]),
    answer(MEDIAN, "even", FOUR, None, [3], [0, 0, 0.5, 0.5]),
    answer(MEDIAN, "tie", TIED, None, [7], [0, 1, 0, 0, 0]),
    answer(MEDIAN, "empty", [3], [1], [-1, 3], [1], fill_value=-1),
    answer(MEDIAN, "nan", [1, NAN, 2, 5], (0, 3, 4), [NAN, 5], [0, 0, 0, 1]),
    answer(MEDIAN, "beside_infinity", [1, INF, 0], None, [1], [INF, 0, 0], INF),
    answer(MEDIAN, "infinities", [INF, INF, -INF, 1, -INF, INF], (0, 2, 4, 6), [INF, -INF, NAN]),
    answer(MEDIAN, "huge", [2.0**1023, 1.5 * 2**1023], None, [1.25 * 2**1023], given="float64"),
    answer(MEDIAN, "no_wrap", [127, 126], None, [126.5], given="int8", **WIDENED),
    answer(MEDIAN, "bools", [True, False], None, [0.5], given="bool", **WIDENED),
    answer(QUANTILE, "shared", [0, 8], None, [[2], [4], [8]], [1.25, 1.75], q=[0.25, 0.5, 1]),
    answer(QUANTILE, "infinite_end", [INF, 1], None, [[1], [INF], [INF]], q=[0, 0.25, 1]),
    answer(QUANTILE, "nan_at_the_far_end", [1, 2, NAN], None, [NAN], q=0),
    answer(
        QUANTILE, "wide", [-(2.0**1023), 2.0**1023], None, [-(2.0**1022)], q=0.25, given="float64"
    ),
    answer(QUANTILE, "exact", [BIG, 0], None, [BIG], q=0.5, method="higher", given="uint64"),
    answer(QUANTILE, "to_even", [*FOUR, 5, 6], (0, 4, 6), [4, 5], q=0.5, method="nearest"),
]
