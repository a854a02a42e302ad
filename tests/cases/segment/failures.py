"""Arguments that the segment reductions refuse."""

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.records import Failure
from tests.cases.segment.groups import GROUP
from tests.cases.segment.reference import BY_NAME

DATA, IDS = np.ones((3, 4), "float32"), np.array([0, 0, 1])


def failures(functions, label, error, *words, among=BY_NAME, **changes):
    """A failure for each function whose name has one of the words in `functions`."""
    arguments = {"data": DATA, "segment_ids": IDS, "num_segments": 2, **changes}
    for name, operation in among.items():
        parts = {"all", *name.split("_"), *(() if "unsorted" in name else ("sorted",))}
        if parts.intersection(functions.split()):
            yield Failure(operation, label, arguments, error, words)


def offsets(label, error, *words, values, **changes):
    changes = {"segment_ids": None, "num_segments": None, "offsets": np.array(values), **changes}
    return failures("sorted", label, error, "offsets", *words, **changes)


def inferred(largest, dtype):
    changes = {"segment_ids": np.array([0, 0, largest], dtype), "num_segments": None}
    return failures("sum", f"infer_{largest}", Invalid, "num_segments", str(largest), **changes)


def fill(value, dtype, error):
    changes = {"data": DATA.astype(dtype), "fill_value": value}
    return failures("max", f"fill_{dtype}_{value!s:.8}", error, "fill_value", **changes)


def grouping(label, error, *words, **changes):
    return Failure(GROUP, label, {"segment_ids": IDS, "num_segments": 2, **changes}, error, words)


FAILURES = [
    *failures("all", "float_ids", Unsupported, "segment_ids", "float64", segment_ids=IDS * 1.0),
    *failures("sum", "bool_ids", Unsupported, "segment_ids", "bool", segment_ids=IDS > 0),
    *failures("all", "few_ids", Invalid, "segment_ids", "2", "3", segment_ids=IDS[:2]),
    *failures("sum", "2d_ids", Invalid, "segment_ids", "(3, 1)", segment_ids=IDS[:, None]),
    *failures("sum", "scalar_ids", Invalid, "segment_ids", "()", segment_ids=0),
    *failures("sum", "ragged_ids", Invalid, "segment_ids", segment_ids=[[0], [0, 1]]),
    *failures("unsorted", "no_ids", Unsupported, "segment_ids", segment_ids=None),
    *failures("sum", "scalar_data", Invalid, "data", "()", data=np.array(1.0)),
    *failures("sum", "rank_9", Invalid, "data", "8", data=np.ones((3, *[1] * 8))),
    *failures("prod", "complex", Unsupported, "data", "complex64", data=DATA.astype("complex64")),
    *failures("sum", "text", Unsupported, "data", "str", data="abc"),
    *failures("sum prod", "integer_dtype", Unsupported, "dtype", "int64", "float32", dtype="int64"),
    *failures("sum", "bool_dtype", Unsupported, "dtype", "bool", data=IDS, dtype=bool),
    *failures("sum", "unknown_dtype", Unsupported, "dtype", "complex64", dtype="complex64"),
    *failures("all", "negative_size", Invalid, "num_segments", "-1", num_segments=-1),
    *failures("sum", "float_size", Unsupported, "num_segments", "2.0", num_segments=2.0),
    *failures("sum", "bool_size", Unsupported, "num_segments", "True", num_segments=True),
    *failures("sum", "absurd_size", Invalid, "num_segments", num_segments=2**64),
    *failures("sum", "absurd_result", Invalid, "num_segments", num_segments=2**61),
    *inferred(2**31 - 1, "int32"),
    *inferred(2**40, "int64"),
    *inferred(2**64 - 1, "uint64"),
    *failures("sorted", "neither", Invalid, "segment_ids", "offsets", segment_ids=None),
    *offsets("both", Invalid, "segment_ids", values=[0, 2, 3], segment_ids=IDS),
    *offsets("float_offsets", Unsupported, "float64", values=[0.0, 3.0]),
    *offsets("2d_offsets", Invalid, "(1, 2)", values=[[0, 3]]),
    *offsets("no_boundary", Invalid, values=IDS[:0]),
    *offsets("few_boundaries", Invalid, "2", "6", values=[0, 3], num_segments=5),
    *failures("unsorted", "switch", Unsupported, "deterministic", "'no'", deterministic="no"),
    *failures("max", "array_switch", Unsupported, "return_indices", return_indices=IDS),
    *failures("max min", "index_type", Unsupported, "index_dtype", "int16", index_dtype="int16"),
    *fill(128, "int8", Invalid),
    *fill(-1, "uint8", Invalid),
    *fill(0.5, "int32", Invalid),
    *fill(-np.inf, "int64", Invalid),
    *fill(2, "bool", Invalid),
    *fill(10**400, "float32", Invalid),
    *failures("sum", "float_rows", Unsupported, "rows", "float64", rows=IDS * 1.0),
    *failures("sum", "2d_rows", Invalid, "rows", "(3, 1)", rows=IDS[:, None]),
    *failures("sum max", "few_rows", Invalid, "segment_ids", "3", "rows has 2", rows=IDS[:2]),
    *failures("sum max", "few_weights", Invalid, "weights", "(2,)", "(3,)", weights=DATA[:2, 0]),
    *failures("sum", "wrong_heads", Invalid, "weights", "(3, 2)", "(3, 4)", weights=DATA[:, :2]),
    *failures("sum", "deep_weights", Invalid, "weights", "(3, 4, 1)", weights=DATA[..., None]),
    *failures("sum", "scalar_weights", Invalid, "weights", "()", weights=2.0),
    *failures("sum", "weights_of_data", Invalid, "(3,)", data=DATA[:2], rows=IDS, weights=[1, 1]),
    *failures("sum", "fractions", Unsupported, "weights", data=IDS, weights=DATA[:, 0]),
    *failures("max", "signs", Unsupported, "weights", data=IDS.astype("uint64"), weights=IDS),
    grouping("float_ids", Unsupported, "segment_ids", "float64", segment_ids=IDS * 1.0),
    grouping("2d_ids", Invalid, "segment_ids", "(3, 1)", segment_ids=IDS[:, None]),
    grouping("negative_size", Invalid, "num_segments", "-1", num_segments=-1),
    grouping("infer", Invalid, str(2**40), segment_ids=IDS * 2**40, num_segments=None),
]
