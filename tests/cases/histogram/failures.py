"""Arguments that histograms refuse."""

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.histogram.reference import BINCOUNT, DIGITIZE, HISTOGRAM, HISTOGRAM2D, HISTOGRAMDD
from tests.cases.records import Failure
from tests.cases.search.answers import f32
from tests.cases.segment.answers import INF, NAN

X, POINTS, IDS = np.ones(4, "float32"), np.ones((4, 2), "float32"), np.array([1, 2])


def _failures(operation, **arguments):
    return lambda label, error, *words, **changes: Failure(
        operation, label, arguments | changes, error, words
    )


line = _failures(HISTOGRAM, x=X)
points = _failures(HISTOGRAMDD, sample=POINTS)
plane = _failures(HISTOGRAM2D, x=X, y=X)
bin_of = _failures(DIGITIZE, x=X, bins=X)
ids = _failures(BINCOUNT, x=IDS)

FAILURES = [
    line("falling_edges", Invalid, "bins", "1.0 after 2.0", "position 2", bins=[0, 2, 1]),
    line("nan_edge", Invalid, "bins", "nan", "increase", bins=[0, NAN, 1]),
    line("one_edge", Invalid, "bins", "(1,)", bins=[0]),
    line("table_of_edges", Invalid, "bins", "(4, 2)", bins=POINTS),
    line("no_bins", Invalid, "bins", "0", bins=0),
    line("fraction_of_bins", Unsupported, "bins", "2.5", bins=2.5),
    line("unknown_rule", Invalid, "bins", "'best'", "sturges", bins="best"),
    line("weighted_rule", Unsupported, "bins", "'auto'", "weights", bins="auto", weights=X),
    line("rule_without_range", Invalid, "x", "nan", "pass range", x=f32(0, NAN), bins="fd"),
    line("flow", Unsupported, "flow", "'no'", flow="no"),
    line("flow_density", Invalid, "density", "flow", "width", flow=True, density=True),
    line(
        "squares_density", Invalid, "density", "return_squares", return_squares=True, density=True
    ),
    line("absurd_flow", Invalid, "bins", str(2**31), bins=2**31 - 2, range=(0, 1), flow=True),
    plane("ragged", Invalid, "y", "(3,)", "(4,)", y=X[1:]),
    plane("named_rule", Unsupported, "bins[0]", "'auto'", bins="auto"),
    bin_of("zigzag", Invalid, "bins", "3.0 after 1.0", "monotonic", bins=[2, 1, 3, 0.0]),
    bin_of("nan_edge", Invalid, "bins", "nan", "monotonic", bins=[0, NAN]),
    bin_of("table_of_edges", Invalid, "bins", "(4, 2)", bins=POINTS),
    bin_of("right", Unsupported, "right", "'left'", right="left"),
    line("absurd_bins", Invalid, "bins", str(10**12), bins=10**12),
    line("absurd_batch", Invalid, "bins", f"4 x {2**30}", x=POINTS, bins=2**30, axis=1),
    line("infinite_range", Invalid, "range", "inf", "finite", range=(0, INF)),
    line("nan_range", Invalid, "range", "nan", "finite", range=(NAN, 1)),
    line("infinite_width", Invalid, "range", "width", range=(-1e308, 1e308)),
    line("falling_range", Invalid, "range", "(1.0, 0.0)", range=(1, 0)),
    line(
        "no_width_without_range",
        Invalid,
        "range of x",
        "10 bins",
        "no width",
        x=np.array([1, 1 + 2e-16] * 10),
    ),
    line("one_float32", Invalid, "range", "float32", "no width", range=(1, 1 + 1e-9)),
    line("few_integers_without_range", Invalid, "range of x", "int64", "no width", x=IDS + 2**60),
    line("one_value_without_range", Invalid, "range of x", "no width", x=X * 1e20),
    line("range_of_no_type", Invalid, "range", "holds", x=IDS, range=(0.5, 2**60 + 1)),
    line("falling_times", Invalid, "bins", f"{2**60} after", bins=[2**60 + 1, 2**60]),
    line("long_range", Unsupported, "range", "(0, 1, 2)", range=(0, 1, 2)),
    line("nan_without_range", Invalid, "x", "nan", "pass range", x=f32(0, NAN)),
    line("flat_weights", Invalid, "weights", "(4,)", "(4, 2)", x=POINTS, weights=X),
    line("complex_samples", Unsupported, "x", "complex64", x=X * 1j),
    line("axis", Invalid, "axis", "1", "(4,)", axis=1),
    line("density", Unsupported, "density", "'no'", density="no"),
    points("falling_edges", Invalid, "bins[1]", "increase", bins=[3, [1, 0]]),
    points("no_width", Invalid, "range[1]", "no width", range=[(0, 1), (2**60, 2**60 + 256)]),
    points("few_bins", Invalid, "bins", "1 entries", "2 dimensions", bins=[3]),
    points("absurd_bins", Invalid, "bins", "100000 x 100000", bins=100_000),
    points("flat_range", Unsupported, "range[0]", range=(0, 1)),
    points("infinite_range", Invalid, "range[1]", "finite", range=[None, (-INF, 0)]),
    points("inf_without_range", Invalid, "sample[1]", "inf", "pass range", sample=[X, X * INF]),
    points("wide_weights", Invalid, "weights", "(4, 2)", "(4,)", weights=POINTS),
    points("ragged", Invalid, "sample[1]", "(3,)", "(4,)", sample=[X, X[1:]]),
    points("rank_3", Invalid, "sample", "(1, 4, 2)", sample=POINTS[None]),
    points("no_dimensions", Invalid, "sample", "0 dimensions", sample=POINTS[:, :0]),
    points("33_dimensions", Invalid, "sample", "33", "32", sample=np.ones((4, 33)), bins=1),
    ids("wrong_weights", Invalid, "weights", "(2, 0)", weights=np.ones((2, 0))),
    ids("floats", Unsupported, "x", "float32", x=X),
    ids("rank_2", Invalid, "x", "(1, 2)", x=IDS[None]),
    ids("huge_value", Invalid, "x", str(2**40), "pass length", x=np.array([1, 2**40])),
    ids("huge_unsigned", Invalid, "x", str(2**63), "pass length", x=np.array([2**63], "uint64")),
    ids("negative_minlength", Invalid, "minlength", "-1", minlength=-1),
    ids("absurd_minlength", Invalid, "minlength", str(2**31), minlength=2**31),
    ids("absurd_length", Invalid, "length", str(2**40), length=2**40),
]
