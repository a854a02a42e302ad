"""Arguments that sorting, ranking and selection inside segments refuse."""

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.records import Failure
from tests.cases.segment.failures import DATA, IDS
from tests.cases.segment_sort.reference import (
    ARGSORT,
    MEDIAN,
    OPERATIONS,
    QUANTILE,
    RANK,
    SORT,
    TOPK,
)

BYTES = DATA.astype("int8")


def failures(operations, label, error, *words, **changes):
    for operation in operations:
        required = {TOPK: {"k": 1}, QUANTILE: {"q": 0.5}}.get(operation, {})
        arguments = {"data": DATA, "segment_ids": IDS, "num_segments": 2, **required, **changes}
        yield Failure(operation, label, arguments, error, words)


FAILURES = [
    *failures(OPERATIONS, "neither", Invalid, "segment_ids", "offsets", segment_ids=None),
    *failures(OPERATIONS, "few_ids", Invalid, "segment_ids", "2", "3", segment_ids=IDS[:2]),
    *failures([SORT], "both", Invalid, "segment_ids", "offsets", offsets=np.array([0, 2, 3])),
    *failures([SORT], "float_ids", Unsupported, "segment_ids", "float64", segment_ids=IDS * 1.0),
    *failures([SORT], "scalar_data", Invalid, "data", "()", data=np.array(1.0)),
    *failures([MEDIAN], "complex", Unsupported, "data", "complex64", data=DATA.astype("complex64")),
    *failures([RANK], "negative_size", Invalid, "num_segments", "-1", num_segments=-1),
    *failures([TOPK, MEDIAN], "absurd_result", Invalid, "num_segments", num_segments=2**61),
    *failures([SORT, ARGSORT, RANK], "switch", Unsupported, "descending", "'no'", descending="no"),
    *failures([SORT, ARGSORT, TOPK], "int16", Unsupported, "index_dtype", index_dtype="int16"),
    *failures([TOPK], "switch", Unsupported, "largest", "'no'", largest="no"),
    *failures([TOPK], "negative_k", Invalid, "k is -1", k=-1),
    *failures([TOPK], "absurd_k", Invalid, "k is", k=2**58),
    *failures([TOPK], "k_beyond_memory", Invalid, "k is", "no memory", k=2**50),
    *failures([TOPK, MEDIAN], "size_beyond_memory", Invalid, "num_segments is", num_segments=2**50),
    *failures([TOPK], "float_k", Unsupported, "k is 2.0", k=2.0),
    *failures([TOPK], "no_k", Unsupported, "k is None", k=None),
    *failures([TOPK], "wide_fill", Invalid, "fill_value", data=BYTES, fill_value=128),
    *failures([TOPK, QUANTILE, MEDIAN], "text_fill", Unsupported, "fill_value", fill_value="0"),
    *failures([QUANTILE, MEDIAN], "skip_nan", Unsupported, "skip_nan", "'no'", skip_nan="no"),
    *failures([RANK], "unknown_method", Invalid, "method", "'first'", "'dense'", method="first"),
    *failures([QUANTILE], "unknown_method", Invalid, "method", "'mean'", "'hazen'", method="mean"),
    *failures([RANK, QUANTILE], "no_method", Invalid, "method", "None", method=None),
    *failures([QUANTILE], "percent", Invalid, "q", "50", "0 to 1", q=50),
    *failures([QUANTILE], "negative_q", Invalid, "q", "-0.1", q=[0.5, -0.1]),
    *failures([QUANTILE], "q_beyond_floats", Invalid, "q", "0 to 1", q=10**400),
    *failures([QUANTILE], "nan_q", Invalid, "q", "nan", q=np.nan),
    *failures([QUANTILE], "text_q", Unsupported, "q", "'half'", q="half"),
    *failures([QUANTILE], "nested_q", Unsupported, "q", "flat", q=[[0.5]]),
    *failures(
        [QUANTILE], "nan_fill", Invalid, "fill_value", data=BYTES, method="lower", fill_value=np.nan
    ),
]
