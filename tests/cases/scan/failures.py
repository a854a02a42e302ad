"""Arguments that the scans refuse."""

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.records import Failure
from tests.cases.scan.reference import SCANS
from tests.cases.segment.failures import DATA, IDS


def failures(ops, label, error, *words, **changes):
    arguments = {"data": DATA, "segment_ids": IDS, "num_segments": 2, **changes}
    return (Failure(SCANS[op], label, arguments, error, words) for op in ops)


FAILURES = [
    *failures(SCANS, "neither", Invalid, "segment_ids", "offsets", segment_ids=None),
    *failures(SCANS, "few_ids", Invalid, "segment_ids", "2", "3", segment_ids=IDS[:2]),
    *failures(["sum"], "both", Invalid, "segment_ids", "offsets", offsets=np.array([0, 2, 3])),
    *failures(["sum"], "float_ids", Unsupported, "segment_ids", "float64", segment_ids=IDS * 1.0),
    *failures(["max"], "scalar_data", Invalid, "data", "()", data=np.array(1.0)),
    *failures(["min"], "complex", Unsupported, "data", "complex64", data=DATA.astype("complex64")),
    *failures(["sum"], "negative_size", Invalid, "num_segments", "-1", num_segments=-1),
    *failures(["sum", "max"], "reverse", Unsupported, "reverse", "'no'", reverse="no"),
    *failures(["prod", "min"], "exclusive", Unsupported, "exclusive", "'no'", exclusive="no"),
    *failures(["sum", "min"], "skip_nan", Unsupported, "skip_nan", "'no'", skip_nan="no"),
    *failures(["sum", "prod"], "integer_result", Unsupported, "dtype", "int32", dtype="int32"),
]
