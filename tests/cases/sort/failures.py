"""Arguments that sorting and selection refuse."""

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.records import Failure
from tests.cases.sort.reference import ARGSORT, KTHVALUE, OPERATIONS, SORT, TOPK

X = np.ones((3, 4), "float32")
SELECTIONS = (TOPK, KTHVALUE)


def failures(operations, label, error, *words, **changes):
    for operation in operations:
        arguments = {"x": X, **({"k": 1} if operation in SELECTIONS else {}), **changes}
        yield Failure(operation, label, arguments, error, words)


def shared_failures(each):
    """Those of any functions that order `x` along an `axis`, and have an `index_dtype`."""
    yield from failures(each, "axis_past_the_end", Invalid, "axis", "2", "(3, 4)", axis=2)
    yield from failures(each, "axis_before_the_start", Invalid, "axis", "-3", "(3, 4)", axis=-3)
    yield from failures(each, "float_axis", Unsupported, "axis", "1.0", axis=1.0)
    yield from failures(each, "bool_axis", Unsupported, "axis", "True", axis=True)
    yield from failures(each, "two_axes", Unsupported, "axis", "(0, 1)", axis=(0, 1))
    yield from failures(each, "rank_9", Invalid, "x", "8", x=np.ones([1] * 9))
    yield from failures(each, "complex", Unsupported, "x", "complex64", x=X.astype("complex64"))
    yield from failures(each, "text", Unsupported, "x", "str", x="abc")
    yield from failures(each, "words", Unsupported, "x", "str", x=["b", "a"])
    yield from failures(each, "ragged", Invalid, "x", x=[[0], [0, 1]])
    for dtype in ("int16", "uint32", "float32"):
        yield from failures(each, dtype, Unsupported, "index_dtype", dtype, index_dtype=dtype)


FAILURES = [
    *shared_failures(OPERATIONS),
    *failures(OPERATIONS, "no_axis", Unsupported, "axis", "None", axis=None),
    *failures(OPERATIONS, "scalar", Invalid, "x", "()", x=np.array(1.0)),
    *failures(SELECTIONS, "k_past_the_row", Invalid, "k is 5", "4", k=5),
    *failures(SELECTIONS, "k_past_the_column", Invalid, "k is 4", "3", k=4, axis=0),
    *failures(SELECTIONS, "k_of_an_empty_row", Invalid, "k is 1", "0", x=X[:, :0]),
    *failures(SELECTIONS, "k_without_rows", Invalid, "k is 5", "4", x=X[:0], k=5),
    *failures(SELECTIONS, "negative_k", Invalid, "k is -1", k=-1),
    *failures(SELECTIONS, "absurd_k", Invalid, f"k is {2**64}", k=2**64),
    *failures(SELECTIONS, "float_k", Unsupported, "k is 2.0", k=2.0),
    *failures(SELECTIONS, "bool_k", Unsupported, "k is True", k=True),
    *failures(SELECTIONS, "no_k", Unsupported, "k is None", k=None),
    *failures([KTHVALUE], "zeroth", Invalid, "k is 0", "1", k=0),
    *failures([SORT, ARGSORT], "switch", Unsupported, "descending", "'no'", descending="no"),
    *failures([TOPK], "switch", Unsupported, "largest", "'no'", largest="no"),
    *failures([TOPK], "array_switch", Unsupported, "largest", largest=X),
]
