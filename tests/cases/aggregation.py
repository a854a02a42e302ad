"""The problems of the aggregation primitives. `tests/compat` checks their values against PyG."""

from shoal._ops.aggregation.op import AGGREGATE, SPREAD, Aggregate
from tests.support.launches import N, S, spec

ROWS, GROUPED, TABLE = spec("float16", N, 6), spec("int32", 3, N), spec("float16", S, 6)
PROBLEMS = {
    "aggregate": (AGGREGATE, Aggregate(("mean", "var"), "grouped", S), ROWS, GROUPED),
    "shared_ties": (SPREAD, Aggregate(("max",), "grouped", S), TABLE, GROUPED, ROWS, TABLE),
}
