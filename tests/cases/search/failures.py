"""Arguments that a search refuses."""

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.records import Failure
from tests.cases.search.reference import SEARCHSORTED

TABLE, VALUES = np.ones(4, "float32"), np.ones((2, 5), "float32")


def failure(label, error, *words, **changes):
    arguments = {"sorted_seq": TABLE, "values": VALUES} | changes
    return Failure(SEARCHSORTED, label, arguments, error, words)


FAILURES = [
    failure("side", Invalid, "side", "'middle'", "'left'", side="middle"),
    failure("scalar_table", Invalid, "sorted_seq", "()", sorted_seq=np.array(1.0)),
    failure("other_rows", Invalid, "values", "(2, 5)", "(3, 4)", sorted_seq=np.ones((3, 4))),
    failure("complex", Unsupported, "values", "complex64", values=VALUES * 1j),
    failure("float_sorter", Unsupported, "sorter", "float32", sorter=TABLE),
    failure("short_sorter", Invalid, "sorter", "(3,)", "(4,)", sorter=np.arange(3)),
    failure("two_wild_lists", Invalid, "holds", sorted_seq=[0.5, 2**60 + 1], values=2**70 + 1),
    failure("index_dtype", Unsupported, "index_dtype", "int16", index_dtype="int16"),
]
