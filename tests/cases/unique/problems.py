"""Calls on specs alone, for the tests that compile with NVRTC and check guards."""

from shoal._core.dtypes import INT64
from shoal._ops.unique.op import UNIQUE, Unique
from tests.support.launches import N, S, spec

PROBLEMS = {
    "distinct_nan": (UNIQUE, Unique(True, False, S, INT64, equal_nan=False), spec("float16", N)),
}
