"""Calls on specs alone, for the tests that compile with NVRTC and check guards."""

from shoal._core.dtypes import INT64
from shoal._ops.histogram.op import DIGITIZE, HISTOGRAM, Digitize, Histogram, float_dimension
from tests.support.launches import N, S, spec

_EVERY_SUM = Histogram((float_dimension(S, 0, 1),), flow=True, is_complex=True, squares=True)
PROBLEMS = {
    "flow_and_squares": (HISTOGRAM, _EVERY_SUM, spec("float32", N), None, spec("float32", N, 2)),
    "digitize": (DIGITIZE, Digitize(False, INT64), spec("float32", N), spec("float32", S)),
}
