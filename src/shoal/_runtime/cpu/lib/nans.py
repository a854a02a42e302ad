"""The test for a missing value, which `skip_nan` leaves out."""

from typing import Any

from numba import types

from shoal._runtime.cpu.lib.lanes import LanesType
from shoal._runtime.cpu.lib.pointers import intrinsic


@intrinsic
def is_missing(typing: Any, value: Any) -> Any:
    """Return whether a scalar, or each lane, is NaN. Among int64s, NumPy's NaT takes its place."""
    is_vector = isinstance(value, LanesType)
    scalar = value.scalar if is_vector else value
    flags = LanesType(types.boolean, value.count) if is_vector else types.boolean

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(scalar, types.Float):
            return builder.fcmp_unordered("uno", args[0], args[0])
        if scalar == types.int64:
            return builder.icmp_signed("==", args[0], args[0].type(scalar.minval))
        return context.get_value_type(flags)(None)

    return flags(value), emit
