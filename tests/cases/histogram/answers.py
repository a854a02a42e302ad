"""Small inputs that other libraries have got wrong. Gradients are of the weights."""

import numpy as np

from tests.cases.histogram.inputs import T
from tests.cases.histogram.reference import BINCOUNT, DIGITIZE, HISTOGRAM, HISTOGRAMDD
from tests.cases.records import Answer
from tests.cases.search.answers import f32
from tests.cases.segment.answers import INF, NAN

HALVES, TENTHS = np.array([0, 0.5, 1]), np.linspace(0, 1, 11)
TIMES, DATES = T + np.array([0, 99, 100, 199]), T + np.array([0, 100, 200])
LIMITS = np.linspace(*f32(0.7, 0.9).tolist(), 3)


def _answer(operation, label, arguments, *expected):
    weights = arguments.get("weights")
    whole = weights is None or weights.dtype.kind == "i"
    dtype = "int64" if whole else f"float{max(8 * weights.itemsize, 32)}"
    return Answer(operation, label, arguments, *expected, dtype=dtype)


def histogram(label, x, edges, hist, *gradient, **options):
    """In equal bins, which have these `edges`."""
    arguments = {"x": x, "bins": len(edges) - 1, "range": (0, 1)} | options
    return _answer(HISTOGRAM, label, arguments, (hist, edges), *gradient)


def bincount(label, x, *expected, **options):
    return _answer(BINCOUNT, label, {"x": np.array(x, "int64"), **options}, *expected)


def digitize(label, x, bins, indices, **options):
    return _answer(DIGITIZE, label, {"x": x, "bins": bins, **options}, indices)


ANSWERS = [
    histogram("beside_an_edge", np.array([0.3]), TENTHS, np.eye(10)[2]),
    histogram("beside_an_edge_float32", f32(0.3), TENTHS, np.eye(10)[3]),
    histogram("last_bin_is_closed", f32(-0.0, 0.5, 1), HALVES, [1, 2]),
    histogram("dropped", f32(NAN, -INF, INF, -1e-45, 1.0000001), HALVES, [0, 0]),
    histogram("flow", f32(NAN, -INF, INF, -1e-45, 1.0000001, 1), HALVES, [2, 0, 1, 3], flow=True),
    histogram(
        "all_overflow", np.uint64([0, 1]), HALVES - 2, [0, 0, 0, 2], bins=HALVES - 2, flow=True
    ),
    histogram(
        "all_underflow", TIMES, HALVES * 1e19 + 1e19, [4, 0, 0, 0], range=(1e19, 2e19), flow=True
    ),
    histogram("empty_range", f32(0.5, 0.5), HALVES, [0, 2], range=None),
    histogram("on_a_limit", f32(0.7, 0.8, 0.9), LIMITS, [1, 2], range=(0.7, 0.9)),
    histogram(
        "on_listed_edges", f32(0.7, 0.9), np.array([0.7, 0.9, 1]), [1, 1], bins=[0.7, 0.9, 1]
    ),
    histogram(
        "beyond_float16", np.array([1, INF], "float16"), HALVES * 1e5, [1, 0], range=(0, 1e5)
    ),
    histogram("fractions", np.array([0, 1, 2]), HALVES + 0.5, [0, 1], range=(0.5, 1.5)),
    histogram("integer_edges", TIMES, DATES, [2, 2], bins=DATES),
    histogram("integer_list", TIMES, DATES, [2, 2], bins=DATES.tolist()),
    histogram("integer_limits", TIMES, DATES, [2, 2], range=(T, T + 200)),
    histogram("integer_range", TIMES, T + np.array([0, 100, 199]), [2, 2], range=None),
    histogram("integer_sum", f32(0, 0), HALVES, [2**60 - 1, 0], weights=np.array([2**60, -1])),
    histogram("narrow_count", np.ones(3001, "float16"), HALVES, [0, 3001]),
    histogram("narrow_sum", f32(*[0] * 600), HALVES, [600, 0], weights=np.ones(600, "bfloat16")),
    histogram("wide_sum", f32(0, 0, 0), HALVES, [1, 0], weights=f32(2**40, 1, -(2**40))),
    histogram("sums_are_apart", f32(0, 1), HALVES, [1e30, 1], weights=f32(1e30, 1)),
    histogram("nan_weight", f32(0, 1), HALVES, [NAN, 1], weights=f32(NAN, 1)),
    histogram("outlier", f32(0, 2, 1), HALVES, [4, 6], [3, 0, 7], [3, 7], weights=f32(4, NAN, 6)),
    _answer(
        HISTOGRAMDD,
        "one_coordinate_drops_a_point",
        {"sample": f32([0, 1], [1, NAN], [2, 0], [1, 1]), "bins": 2, "range": [(0, 1)] * 2},
        ([[0, 1], [0, 1]], HALVES, HALVES),
    ),
    _answer(
        HISTOGRAMDD,
        "one_axis_is_one_dimension",
        {"sample": f32(0, 1, 1), "bins": [[0, 0.5, 1]]},
        ([1, 2], HALVES),
    ),
    digitize("increasing", f32(NAN, -INF, 1, 2, 3), f32(1, 2), [2, 0, 1, 2, 2]),
    digitize("decreasing", f32(NAN, -INF, 1, 2, 3), f32(2, 1), [0, 2, 1, 0, 0]),
    digitize("decreasing_list", f32(NAN, 0.7, 2), [2, 0.7], [0, 2, 1], right=True),
    digitize("equal_edges_increase", f32(0, 1), f32(1, 1), [0, 2]),
    digitize("no_edges", f32(0, NAN), f32(), [0, 0]),
    bincount("dropped_id", [0, -1, 0], [10], [1, 0, 1], weights=f32(4, 5, 6), length=1),
    bincount("id_beyond_32_bits", [2**32 + 1], [0] * 4, length=4),
    bincount("only_negative", [-5, -1], []),
    bincount("nothing_to_do", [], [0, 0, 0], minlength=3),
]
