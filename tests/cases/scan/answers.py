"""Small inputs that show the rules of the scans, and products at the ends of a dtype's range."""

import numpy as np

from tests.cases.records import Answer
from tests.cases.scan.reference import SCANS

INF, NAN = np.inf, np.nan
BIG, SMALL = 2.0**100, 2.0**-100


def answer(op, label, data, ids, result, *derivative, **options):
    """`ids` is a list of ids, a tuple of offsets, or None for one segment."""
    ids = (0, len(data)) if ids is None else ids
    segments = {"offsets" if isinstance(ids, tuple) else "segment_ids": np.array(ids, "int64")}
    arguments = {"data": np.float32(data), **segments, **options}
    return Answer(SCANS[op], label, arguments, result, *derivative)


FOUR, MIXED = [1, 2, 4, 8], [0, 1, 0, 0]
HOLES, SKIP = [NAN, 2, NAN, 3], {"skip_nan": True}

ANSWERS = [
    answer("sum", "in_place", FOUR, MIXED, [1, 2, 5, 13], [3, 1, 2, 1]),
    answer("sum", "reverse", FOUR, MIXED, [13, 2, 12, 8], [1, 1, 2, 3], reverse=True),
    answer("sum", "exclusive", FOUR, MIXED, [0, 0, 1, 5], [2, 0, 1, 0], exclusive=True),
    answer("sum", "skipped", [1, NAN, 4], [0, -1, 0], [1, 0, 5], [2, 0, 1], [1, NAN, 1]),
    answer("sum", "after_a_large_segment", [BIG, 1, 2], (0, 1, 3), [BIG, 1, 3]),
    answer("sum", "after_nan", [INF, -INF, 1, 2], (0, 2, 4), [INF, NAN, 1, 3]),
    answer("prod", "one_zero", [2, 0, 3], None, [2, 0, 0], [1, 8, 0]),
    answer("prod", "two_zeros", [2, 0, 3, 0], None, [2, 0, 0, 0], [1, 8, 0, 0]),
    answer("prod", "exclusive", [2, 3, NAN], None, [1, 2, 6], [4, 2, 0], exclusive=True),
    answer("prod", "skipped", [NAN, 2, 3, INF], (1, 3), [0, 2, 6, 0], [0, 4, 2, 0]),
    answer("prod", "overflow", [BIG, BIG, SMALL, 0], None, [BIG, INF, BIG, 0]),
    answer(
        "prod",
        "underflow",
        [SMALL, SMALL, BIG, BIG],
        None,
        [SMALL, 0, SMALL, 1],
        [BIG, BIG, SMALL, SMALL],
        [0, 0, 0, 1],
    ),
    answer("max", "tie", [1, 3, 3, 2], None, [1, 3, 3, 3], [1, 3, 0, 0]),
    answer("max", "reverse_tie", [1, 3, 3, 2], None, [3, 3, 3, 2], [0, 0, 3, 1], reverse=True),
    answer("max", "nan", [1, NAN, INF, NAN], None, [1, NAN, NAN, NAN], [1, 3, 0, 0]),
    answer("max", "only_the_identity", [-INF, -INF], None, [-INF, -INF], [2, 0]),
    answer("max", "infinite_gradient", [1, 2], None, [1, 2], [1, INF], [1, INF]),
    answer("max", "exclusive", [1, 3, 2], None, [-INF, 1, 3], [1, 1, 0], exclusive=True),
    answer("min", "exclusive", [3, 1, 2], [0, 0, -1], [INF, 3, 0], [1, 0, 0], exclusive=True),
    answer("sum", "skip_nan", HOLES, None, [0, 2, 2, 5], [0, 3, 0, 1], **SKIP),
    answer("sum", "skip_only_data", [INF, -INF, 1], None, [INF, NAN, NAN], [3, 2, 1], **SKIP),
    answer("sum", "nan_upstream", [1, NAN], None, [1, 1], [NAN, 0], [1, NAN], **SKIP),
    answer("prod", "skip_nan", HOLES, None, [1, 2, 2, 6], [0, 5, 0, 2], **SKIP),
    answer("max", "skip_nan", HOLES, None, [NAN, 2, 2, 3], [0, 2, 0, 1], **SKIP),
    answer("max", "skip_to_infinity", [NAN, -INF, NAN], None, [NAN, -INF, -INF], [0, 2, 0], **SKIP),
    answer("min", "skip_nan", HOLES, None, [NAN, NAN, 2, 2], [0, 2, 0, 0], exclusive=True, **SKIP),
]
