"""Small searches, with the positions on the left side and on the right."""

import numpy as np

from tests.cases.records import Answer
from tests.cases.search.reference import SEARCHSORTED
from tests.cases.segment.answers import INF, NAN

ENDS = np.array([-(2**63), 2**63 - 1])


def f32(*values):
    return np.array(values, "float32")


def answers(label, table, values, left, right, **options):
    for side, positions in [("left", left), ("right", right)]:
        arguments = {"sorted_seq": table, "values": values, "side": side, **options}
        yield Answer(SEARCHSORTED, f"{label}-{side}", arguments, positions, dtype="int64")


ANSWERS = [
    *answers("duplicates", f32(1, 2, 2, 2, 5), f32(0, 2, 3, 5), [0, 1, 4, 4], [0, 4, 4, 5]),
    *answers("signed_zero", f32(-1, 0.0, -0.0, 0.0), f32(-0.0, 0.0), [1, 1], [4, 4]),
    *answers("nan", f32(-INF, 1, INF, -NAN, NAN), f32(-INF, INF, NAN), [0, 2, 3], [1, 3, 5]),
    *answers("mixed_types", np.array([2**24 + 1], "int32"), f32(2**24), [0], [0]),
    *answers("python_float", f32(0.1, 0.5), 0.1, 0, 1),
    *answers("python_float_above", f32(0.7, 0.8), 0.7, 0, 1),
    *answers("numpy_float", f32(0.7, 0.8), np.float64(0.7), 1, 1),
    *answers("python_float_table", [0.7, 0.8], f32(0.7, 0.8), [0, 1], [1, 2]),
    *answers("beyond_float32", f32(1, INF), [1e300, -1e300], [1, 0], [1, 0]),
    *answers("fraction", np.array([0, 1]), [0.5, -0.5], [1, 0], [1, 0]),
    *answers("other_sign", 2**60 + 3 * np.arange(8, dtype="uint64"), 2**60 + 12, 4, 5),
    *answers("beyond_64_bits", ENDS, [-(2**63) - 1, 2**63 - 1, 2**70 + 1], [0, 1, 2], [0, 2, 2]),
    *answers("table_beyond_64_bits", [-(2**63) - 1, 0.5, 2**63], ENDS, [1, 2], [1, 2]),
    *answers("python_list", f32(0.1, 0.5), [0.5, 1e300], [1, 2], [2, 2]),
    *answers("python_int", np.array([2**53, 2**53 + 1, 2**53 + 2]), 2**53 + 1, 1, 2),
    *answers("sorter", f32(30, 10, 20), f32(20, 35), [1, 3], [2, 3], sorter=np.array([1, 2, 0])),
]
