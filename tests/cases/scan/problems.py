"""Calls of the scan primitives on specs alone, for the tests that compile and check guards."""

from shoal._ops.scan.op import RECURRENCE, SCAN, Recurrence, Scan
from tests.support.launches import HUGE, N, S, spec

OFFSETS = spec("int64", S + 1)


def scan(op, order, data, ids, skip_nan=False):
    params = Scan(op, order, S, False, False, data.dtype, skip_nan)
    return SCAN, params, data, ids


def recurrence(dtype, *operands, **switches):
    specs = [name and spec(name, N) for name in operands]
    return (
        RECURRENCE,
        Recurrence("offsets", S, False, True, True, **switches),
        spec(dtype, N),
        OFFSETS,
        *specs,
    )


PROBLEMS = {
    "cumsum": scan("sum", "offsets", spec("bfloat16", HUGE), OFFSETS),
    "cumprod": scan("prod", "unsorted", spec("float64", N, 40), spec("int32", N)),
    "cummax": scan("max", "grouped", spec("int8", N, 3), spec("int32", 3, N)),
    "cumprod_gradient": recurrence("float32", "float32", None, "float32", "int32"),
    "cummax_gradient": recurrence("float16", None, "bool", None, None),
    "nancummin": scan("min", "offsets", spec("float32", N), OFFSETS, skip_nan=True),
    "nancumsum_gradient": recurrence(
        "float16", "float16", None, None, None, skip_nan=True, is_sum=True
    ),
}
