"""Arguments that gathers and scatters refuse."""

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.records import Failure
from tests.cases.scatter.reference import BY_OP

INPUT, UPDATES = np.ones((3, 4), "float32"), np.ones((5, 4), "float32")
INDEX, WIDE = np.zeros((5, 4), "int64"), np.zeros((5, 6), "int64")
ALL, SCATTERS = "gather add max", "add max"


def failures(ops, label, error, *words, **changes):
    for op in ops.split():
        arguments = {"input": INPUT, "axis": 0, "index": INDEX}
        arguments |= {} if op == "gather" else {"updates": UPDATES}
        arguments |= {} if op in ("gather", "add") else {"reduce": op}
        yield Failure(BY_OP[op], f"{op}-{label}", arguments | changes, error, words)


def typed(dtype):
    return {"input": INPUT.astype(dtype), "updates": UPDATES.astype(dtype)}


FAILURES = [
    *failures(ALL, "float_index", Unsupported, "index", "float64", index=INDEX * 1.0),
    *failures("gather", "bool_index", Unsupported, "index", "bool", index=INDEX > 0),
    *failures(ALL, "flat_index", Invalid, "index", "(5,)", "(3, 4)", index=INDEX[:, 0]),
    *failures("gather", "deep_index", Invalid, "index", "(1, 5, 4)", index=INDEX[None]),
    *failures("gather", "scalar_index", Invalid, "index", "()", index=0),
    *failures("gather", "wide_index", Invalid, "index", "(5, 6)", "(3, 4)", index=WIDE),
    *failures("add", "wide_index", Invalid, "(5, 6)", index=WIDE, updates=WIDE.astype("float32")),
    *failures(ALL, "axis_past_the_end", Invalid, "axis", "2", "(3, 4)", axis=2),
    *failures("gather", "axis_before_the_start", Invalid, "axis", "-3", axis=-3),
    *failures("gather", "float_axis", Unsupported, "axis", "1.0", axis=1.0),
    *failures("gather", "no_axis", Unsupported, "axis", "None", axis=None),
    *failures("gather add", "scalar_input", Invalid, "input", "()", input=np.array(1.0)),
    *failures("gather", "rank_9", Invalid, "input", "8", input=np.ones([1] * 9)),
    *failures(SCATTERS, "few_updates", Invalid, "updates", "(4, 4)", "(5, 4)", updates=UPDATES[1:]),
    *failures("add", "few_indices", Invalid, "index", "(5, 1)", "(5, 4)", index=INDEX[:, :1]),
    *failures("add", "scalar_updates", Invalid, "updates", "()", updates=1.0),
    *failures("add", "no_updates", Unsupported, "updates", updates=None),
    *failures(SCATTERS, "mixed_types", Unsupported, "updates", "float64", updates=INDEX * 1.0),
    *failures("add", "fractions", Unsupported, "updates", input=INDEX, updates=UPDATES.tolist()),
    *failures("add prod", "bool", Unsupported, "input", "bool", **typed("bool")),
    *failures("mean", "integers", Unsupported, "input", "int32", **typed("int32")),
    *failures("max", "unknown", Invalid, "reduce", "'median'", "amax", reduce="median"),
    *failures("max", "no_reduction", Invalid, "reduce", "None", reduce=None),
    *failures("max", "self_switch", Unsupported, "include_self", "'no'", include_self="no"),
    *failures(SCATTERS, "switch", Unsupported, "deterministic", "'no'", deterministic="no"),
    *failures("add", "list_out", Unsupported, "out", "list", out=INPUT.tolist()),
]
