"""Small inputs at the ends of the range of floats."""

from functools import partial
from math import log

from tests.cases.segment import answers as segment
from tests.cases.segment.answers import INF, NAN
from tests.cases.statistics.reference import BY_NAME

answers = partial(segment.answers, among=BY_NAME)
rounded = partial(answers, exact=False)
LOG_2, FAR = log(2), 2**24

skipped = partial(answers, skip_nan=True, orders=["sorted"])

ANSWERS = [
    *skipped("skips", "softmax", [7, NAN, 7], [0] * 3, [0.5, NAN, 0.5], [-1, 0, 1], [0, NAN, 4]),
    *skipped("skips", "logsumexp", [NAN, 2, NAN], [0, 0, 1], [2, NAN], [0, 1, 0], [1, NAN]),
    *skipped("skips", "std", [1, NAN, 5, NAN], [0, 0, 0, 1], [2, NAN], [-0.5, 0, 0.5, 0], [1, NAN]),
    *skipped("skips_to_too_few", "std", [1, NAN], [0, 0], [NAN], [0, 0], correction=1),
    *answers("infinities", "logsumexp", [-INF, 2], [0, 1], [-INF, 2], [0, 1]),
    *answers("plus_infinity", "logsumexp", [INF, 2, INF], [0, 0, 0], [INF], [0.5, 0, 0.5]),
    *answers("nan_beside_infinity", "logsumexp", [INF, NAN, -INF, NAN], [0, 0, 1, 1], [NAN] * 2),
    *answers("nothing_to_do", "logsumexp", [], [], [0, 0, 0], []),
    *rounded("huge", "logsumexp", [1e3, 1e3, -3e38, 3e38], [0, 0, 1, 1], [1e3 + LOG_2, 3e38]),
    *answers("huge", "softmax", [3e38, -3e38, -3e38, -3e38], [0, 0, 1, 1], [1, 0, 0.5, 0.5]),
    *answers("masked", "softmax", [-INF, 7, 7], [0] * 3, [0, 0.5, 0.5], [0, -1, 1], [9, 0, 4]),
    *answers("all_masked", "softmax", [-INF, -INF], [0, 0], [0, 0], [0, 0], [1, 2]),
    *answers("plus_infinity", "softmax", [INF, 5, INF], [0, 0, 0], [0.5, 0, 0.5]),
    *answers("nan", "softmax", [-INF, NAN, 1, 1], [0, 0, 0, 1], [NAN, NAN, NAN, 1]),
    *answers("dropped", "softmax", [NAN, 3, INF], [-1, 0, 2**32], [0, 1, 0], [0] * 3, [INF, 1, 1]),
    *answers("underflow", "log_softmax", [0, -200], [0, 0], [0, -200], [-1, 1]),
    *answers("all_masked", "log_softmax", [-INF, -INF, 4], [0, 0, 1], [-INF, -INF, 0]),
    *answers("dropped", "log_softmax", [NAN, 3], [-1, 0], [0, 0], [0, 0], [INF, 1]),
    *rounded("huge", "log_softmax", [1e30, 1e30], [0, 0], [-LOG_2] * 2, [-1, 1], [0, 2]),
    *rounded("plus_infinity", "log_softmax", [INF, 5, INF], [0] * 3, [-LOG_2, -INF, -LOG_2]),
    *answers("far", "var", [FAR - 1, FAR], [0, 0], [0.25], [-0.5, 0.5]),
    *answers("constant", "var", [3e38] * 3 + [0.1] * 7, [0] * 3 + [1] * 7, [0, 0], [0] * 10),
    *answers("unbiased", "var", [1, 3, 9], [0, 0, 1], [2, 0, 0], [-2, 2, 0], correction=1),
    *answers("infinity", "var", [1, INF, -INF], [0, 0, 1], [NAN, NAN]),
    *answers("too_few", "var", [INF], [0], [0], correction=1),
    *answers("constant", "std", [0.1] * 3 + [1, 5], [0, 0, 0, 1, 1], [0, 2], [0, 0, 0, -0.5, 0.5]),
    *answers("wide_variance", "std", [-1024, 1024], [0, 0], [1024], [-0.5, 0.5], dtype="float16"),
]
