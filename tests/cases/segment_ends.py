"""The cases for `segment_first` and `segment_last`."""

from functools import partial
from itertools import product

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from shoal._ops.segment_ends import op
from tests.cases.records import Answer, Derivative, Failure, Operation, Sample
from tests.cases.segment import inputs
from tests.cases.segment.failures import DATA, IDS
from tests.cases.segment.reference import members_of
from tests.cases.segment.samples import inferred, overhanging
from tests.cases.sort.inputs import keys
from tests.support.launches import HUGE, N, S, spec

# A GPU's block has fewer slots than this has segments.
PATTERNS = inputs.PATTERNS | {"crowd": lambda rng: [*rng.integers(0, 4, 6000), 3000]}


def take_end(end, data, fill_value=0, **segments):
    count, members = members_of(data, **segments)
    result = np.full((count, *data.shape[1:]), fill_value, data.dtype)
    for segment, rows in members.items():
        result[segment] = data[rows[end]]
    return result


def vjp(end, cotangent, data, **segments):
    gradient = np.zeros(data.shape)
    for segment, rows in members_of(data, **segments)[1].items():
        gradient[rows[end]] = cotangent[segment]
    return gradient


def jvp(end, tangent, data, fill_value=0, **segments):
    return take_end(end, tangent.astype(float), **segments)


OPERATIONS = FIRST, LAST = [
    Operation(
        name,
        partial(take_end, end),
        derivatives={"data": Derivative(partial(vjp, end), partial(jvp, end))},
        keeps_bits=True,
    )
    for name, end in (("segment_first", 0), ("segment_last", -1))
]


def both(order, pattern, dtype="float32", row=(), tags="", ids="int64", edit=None, **options):
    def build(rng):
        count, _, arguments = inputs.segments(rng, pattern, order, ids, PATTERNS)
        # One test of layouts negates its input, and a GPU does not keep the bits of a NaN in that.
        kind = "distinct" if "calculus" in tags or "layouts" in tags else "mixed"
        arguments = {"data": keys(rng, kind, (count, *row), dtype), **arguments, **options}
        if edit:
            edit(rng, arguments)
        return arguments

    words = [order, pattern, dtype, ids, "x".join(map(str, ("N", *row)))]
    words += [edit.__name__] if edit else []
    label = "-".join([*words, *(f"{name}={value}" for name, value in options.items())])
    return [Sample(each, label, dtype, build, tuple(tags.split())) for each in OPERATIONS]


def _samples():
    for pattern, order in product(PATTERNS, ("offsets", "unsorted")):
        yield from both(order, pattern, fill_value=-1)
    for order in "offsets", "sorted", "grouped":
        yield from both(order, "wild", row=(3,), tags="gradient", fill_value=np.nan)
    yield from both("sorted", "crowd", tags="repeatable")
    yield from both("unsorted", "no_rows", tags="gradient")
    yield from both("unsorted", "wild", ids="uint8")
    yield from both("unsorted", "even", row=(0,), tags="gradient")
    yield from both("unsorted", "even", edit=inferred)
    yield from both("offsets", "even", edit=overhanging, tags="gradient")
    for dtype, row in ("bool", ()), ("bfloat16", (8,)), ("int64", (3,)):
        yield from both("offsets", "even", dtype, row, fill_value=1)
    yield from both("unsorted", "wild", row=(2, 4), tags="gradient layouts streams")
    yield from both("unsorted", "tiny", "float64", (3,), "calculus", fill_value=2)


SAMPLES = list(_samples())

_ARGUMENTS = {"data": np.float32([1, 2, 4, 8]), "segment_ids": np.array([2, 0, 2, -1])}
ANSWERS = [
    Answer(
        FIRST, "any_order", _ARGUMENTS | {"fill_value": -1}, [2, -1, 1], [3, 1, 0, 0], [1, 2, 3]
    ),
    Answer(LAST, "any_order", _ARGUMENTS | {"fill_value": -1}, [2, -1, 4], [0, 1, 3, 0], [1, 2, 3]),
]
FAILURES = [
    Failure(operation, label, {"data": DATA, "segment_ids": IDS} | changes, error, words)
    for operation in OPERATIONS
    for label, changes, error, words in [
        ("neither", {"segment_ids": None}, Invalid, ("segment_ids", "offsets")),
        ("few_ids", {"segment_ids": IDS[:2]}, Invalid, ("segment_ids", "2", "3")),
        ("no_fill", {"fill_value": None}, Unsupported, ("fill_value",)),
        ("absurd", {"num_segments": 2**50}, Invalid, ("num_segments", "no memory")),
    ]
]
PROBLEMS = {
    "first": (op.FIND_ENDS, op.FindEnds("sorted", N, S, False), spec("int16", N)),
    "last": (op.FIND_ENDS, op.FindEnds("offsets", HUGE, S, True), spec("int64", S + 1)),
}
