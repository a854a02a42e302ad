"""Arguments that `unique` and `unique_consecutive` refuse."""

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.sort.failures import X, failures, shared_failures
from tests.cases.unique.reference import OPERATIONS as BOTH, SWITCHES


def fill(value, dtype, error):
    changes = {"x": X.astype(dtype), "size": 2, "fill_value": value}
    return failures(BOTH, f"fill_{dtype}_{value}", error, "fill_value", **changes)


FAILURES = [
    *shared_failures(BOTH),
    *failures(BOTH, "axis_of_a_scalar", Invalid, "axis", "()", "None", x=np.array(1.0), axis=0),
    *failures(BOTH, "negative_size", Invalid, "size", "-1", size=-1),
    *failures(BOTH, "float_size", Unsupported, "size", "2.0", size=2.0),
    *failures(BOTH, "bool_size", Unsupported, "size", "True", size=True),
    *failures(BOTH, "absurd_size", Invalid, "size", size=2**64),
    *failures(BOTH, "absurd_result", Invalid, "size", str(2**61), size=2**61),
    *(row for name in SWITCHES for row in failures(BOTH, name, Unsupported, name, **{name: "no"})),
    *fill(128, "int8", Invalid),
    *fill(-1, "uint8", Invalid),
    *fill(np.nan, "int32", Invalid),
    *fill(2, "bool", Invalid),
    *fill(None, "float32", Unsupported),
]
