"""Small inputs that other libraries have got wrong, and the rules of the order."""

import numpy as np

from tests.cases.records import Answer
from tests.cases.sort.reference import ARGSORT, KTHVALUE, SORT, TOPK

INF, NAN = np.inf, np.nan


def answer(operation, label, x, result, *derivative, **options):
    dtype = "int64" if operation is ARGSORT else "float32"
    arguments = {"x": np.array(x, "float32"), **options}
    return Answer(operation, label, arguments, result, *derivative, dtype=dtype)


ODD, TIED = [NAN, INF, -NAN, -INF, 1], [2, 7, 7, 7, 1]

ANSWERS = [
    answer(ARGSORT, "signed_zero", [0.0, -0.0, 0.0, -1.0], [3, 0, 1, 2]),
    answer(ARGSORT, "signed_zero_descending", [-0.0, 0.0, -0.0, 1], [3, 0, 1, 2], descending=True),
    answer(SORT, "nans_last", ODD, ([-INF, 1, INF, NAN, NAN], [3, 4, 1, 0, 2]), [1] * 5),
    answer(ARGSORT, "nans_first", ODD, [0, 2, 1, 4, 3], descending=True),
    answer(SORT, "stable_descending", TIED, ([7, 7, 7, 2, 1], [1, 2, 3, 0, 4]), descending=True),
    answer(TOPK, "tie", TIED, ([7, 7], [1, 2]), [0, -1, -1, 0, 0], -1, k=2),
    answer(TOPK, "least", TIED, ([1, 2, 7], [4, 0, 1]), [1, 1, 0, 0, 1], k=3, largest=False),
    answer(TOPK, "nans", ODD, ([NAN, NAN, INF], [0, 2, 1]), k=3),
    answer(TOPK, "loser_of_infinite_gradient", TIED, ([7], [1]), [0, INF, 0, 0, 0], INF, k=1),
    answer(TOPK, "only_the_least_value", [-INF] * 5, ([-INF] * 2, [0, 1]), k=2),
    answer(TOPK, "only_nans", [NAN] * 5, ([NAN] * 2, [0, 1]), k=2, largest=False),
    answer(KTHVALUE, "tie", TIED, (7, 2), [0, 0, 1, 0, 0], k=4),
    answer(KTHVALUE, "counts_from_one", TIED, (1, 4), k=1),
    answer(KTHVALUE, "nan", ODD, (NAN, 2), k=5),
]
