"""Arguments that the statistics refuse."""

from functools import partial

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.segment import failures as segment
from tests.cases.segment.failures import IDS
from tests.cases.statistics.reference import BY_NAME

failures = partial(segment.failures, among=BY_NAME)

FAILURES = [
    *failures("all", "skip_switch", Unsupported, "skip_nan", "'yes'", skip_nan="yes"),
    *failures("softmax var", "few_ids", Invalid, "segment_ids", "2", "3", segment_ids=IDS[:2]),
    *failures("var", "float_ids", Unsupported, "segment_ids", "float64", segment_ids=IDS * 1.0),
    *failures("var", "scalar_data", Invalid, "data", "()", data=np.array(1.0)),
    *failures("var", "negative_size", Invalid, "num_segments", "-1", num_segments=-1),
    *failures("var", "absurd_result", Invalid, "num_segments", num_segments=2**61),
    *failures("sorted", "neither", Invalid, "segment_ids", "offsets", segment_ids=None),
    *failures("unsorted", "switch", Unsupported, "deterministic", "'no'", deterministic="no"),
    *failures("var std", "negative_correction", Invalid, "correction", "-1", correction=-1),
    *failures("var", "float_correction", Unsupported, "correction", "0.5", correction=0.5),
    *failures("logsumexp var", "text_fill", Unsupported, "fill_value", fill_value="0"),
]
