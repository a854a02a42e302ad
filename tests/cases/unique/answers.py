"""Small inputs that other libraries have got wrong, and the rules for a given size."""

import numpy as np

from tests.cases.records import Answer
from tests.cases.unique.reference import CONSECUTIVE, SWITCHES, UNIQUE

NAN = np.nan
ALL = dict.fromkeys(SWITCHES, True)


def answer(operation, label, x, result, *derivative, **options):
    return Answer(operation, label, {"x": np.array(x, "float32"), **options}, result, *derivative)


X, INVERSE = [5, 5, 2, 9, 2], [1, 1, 0, 2, 0]
ROWS = [[1, 0], [0, 2], [1, -0.0], [0, 1], [0, 1]]

ANSWERS = [
    answer(UNIQUE, "nan", [4, NAN, 1, NAN, 4], ([1, 4, NAN], [1, 2, 2]), return_counts=True),
    answer(UNIQUE, "distinct_nan", [NAN, 4, NAN, 4], [4, NAN, NAN], [1, 1, 1, 0], equal_nan=False),
    answer(CONSECUTIVE, "distinct_nan", [NAN, NAN, 4, 4], [NAN, NAN, 4], equal_nan=False),
    answer(UNIQUE, "signed_zero", [-0.0, 0.0, 1, 0.0, 1], ([0, 1], [0, 2]), return_index=True),
    answer(UNIQUE, "first_takes_the_gradient", X, [2, 5, 9], [1, 0, 1, 1, 0]),
    answer(UNIQUE, "short", X, ([2], [2], INVERSE, [2]), [0, 0, 1, 0, 0], size=1, **ALL),
    answer(UNIQUE, "long", X, ([2, 5, 9, 0], [2, 0, 3, 5], INVERSE, [2, 2, 1, 0]), size=4, **ALL),
    answer(UNIQUE, "fill", X, [2, 5, 9, -1], [1, 0, 1, 1, 0], size=4, fill_value=-1),
    answer(UNIQUE, "rows", ROWS, ([[0, 1], [0, 2], [1, 0]], [2, 1, 2]), axis=0, return_counts=True),
    answer(UNIQUE, "empty_rows_are_equal", [[], []], ([[]], [0], [0, 0], [2]), axis=0, **ALL),
    answer(
        CONSECUTIVE, "runs", X, ([5, 2, 9, 2], [0, 2, 3, 4], [0, 0, 1, 2, 3], [2, 1, 1, 1]), **ALL
    ),
    answer(CONSECUTIVE, "nan", [NAN, -NAN, 0.0, -0.0, NAN], [NAN, 0, NAN], [1, 0, 1, 0, 1]),
    answer(CONSECUTIVE, "rows", ROWS, ROWS[:4], [[1, 1]] * 4 + [[0, 0]], axis=0),
]
