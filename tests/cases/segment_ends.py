"""The cases for `segment_first` and `segment_last`."""

from functools import partial
from itertools import product

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from shoal._ops.segment_ends import op
from tests.cases.records import Answer, Derivative, Failure, Operation, Sample
from tests.cases.scan.samples import with_nan
from tests.cases.segment import inputs
from tests.cases.segment.failures import DATA, IDS
from tests.cases.segment.reference import members_of
from tests.cases.segment.samples import inferred, overhanging
from tests.cases.sort.inputs import keys
from tests.support.checks import is_float
from tests.support.launches import HUGE, N, S, spec

# A GPU's block has fewer slots than this has segments.
PATTERNS = inputs.PATTERNS | {"crowd": lambda rng: [*rng.integers(0, 4, 6000), 3000]}


@np.errstate(invalid="ignore")
def end_elements(end, data, skip_nan=False, fill_value=None, **segments):
    """The index of each result in the data, with the row N if there is none."""
    count, members = members_of(data, **segments)
    found = np.full((count, *data.shape[1:]), len(data))
    for segment, rows in members.items():
        rows = np.array(rows)[::-1] if end else np.array(rows)
        is_kept = (data[rows] == data[rows]) | (not skip_nan)
        found[segment] = np.where(is_kept.any(0), rows[is_kept.argmax(0)], len(data))
    return (found, *np.indices(data.shape[1:], sparse=True))


def padded(array, fill_value=0):
    return np.concatenate([array, np.full((1, *array.shape[1:]), fill_value, array.dtype)])


def take_end(end, data, fill_value=None, skip_nan=False, **segments):
    if fill_value is None:
        fill_value = np.nan if skip_nan and is_float(data.dtype) else 0
    return padded(data, fill_value)[end_elements(end, data, skip_nan, **segments)]


def vjp(end, cotangent, data, **arguments):
    gradient = padded(np.zeros(data.shape))
    gradient[end_elements(end, data, **arguments)] = cotangent
    return gradient[:-1]


def jvp(end, tangent, **arguments):
    return padded(tangent.astype(float))[end_elements(end, **arguments)]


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


def few_valid(rng, arguments):
    """The valid values lie further from the ends than one thread of a GPU searches."""
    data = arguments["data"]
    data[rng.random(data.shape) > 0.002] = np.nan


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

    skipping = {"edit": with_nan, "skip_nan": True}
    for order, row in product(("offsets", "sorted", "unsorted", "grouped"), ((), (19,))):
        yield from both(order, "wild", row=row, tags="gradient", **skipping)
        yield from both(order, "skew", row=row, edit=few_valid, skip_nan=True, fill_value=-1)
    for pattern, row in product(("no_rows", "no_segments", "crowd"), ((), (2,))):
        yield from both("unsorted", pattern, row=row, tags="streams", **skipping)
    yield from both("offsets", "even", "bfloat16", (8,), **skipping)
    yield from both("offsets", "even", "int64", (3,), skip_nan=True)
    yield from both("unsorted", "tiny", "float64", (3,), "calculus", fill_value=2, **skipping)


SAMPLES = list(_samples())

_ARGUMENTS = {"data": np.float32([1, 2, 4, 8]), "segment_ids": np.array([2, 0, 2, -1])}
_HOLES = {
    "data": np.float32([[np.nan, 1], [2, 4], [np.nan, 8], [np.nan, np.nan]]),
    "offsets": np.array([0, 3, 4]),
    "skip_nan": True,
}
ANSWERS = [
    Answer(
        FIRST, "any_order", _ARGUMENTS | {"fill_value": -1}, [2, -1, 1], [3, 1, 0, 0], [1, 2, 3]
    ),
    Answer(LAST, "any_order", _ARGUMENTS | {"fill_value": -1}, [2, -1, 4], [0, 1, 3, 0], [1, 2, 3]),
    Answer(FIRST, "skip_nan", _HOLES, [[2, 1], [np.nan] * 2], [[0, 1], [1, 0], [0, 0], [0, 0]]),
    Answer(LAST, "skip_nan", _HOLES, [[2, 8], [np.nan] * 2], [[0, 0], [1, 0], [0, 1], [0, 0]]),
]
FAILURES = [
    Failure(operation, label, {"data": DATA, "segment_ids": IDS} | changes, error, words)
    for operation in OPERATIONS
    for label, changes, error, words in [
        ("neither", {"segment_ids": None}, Invalid, ("segment_ids", "offsets")),
        ("few_ids", {"segment_ids": IDS[:2]}, Invalid, ("segment_ids", "2", "3")),
        ("text_fill", {"fill_value": "0"}, Unsupported, ("fill_value",)),
        ("skip_nan", {"skip_nan": "no"}, Unsupported, ("skip_nan", "'no'")),
        ("absurd", {"num_segments": 2**50}, Invalid, ("num_segments", "no memory")),
    ]
]
PROBLEMS = {
    "first": (op.FIND_ENDS, op.FindEnds("sorted", N, S, False), spec("int16", N)),
    "last": (op.FIND_ENDS, op.FindEnds("offsets", HUGE, S, True), spec("int64", S + 1)),
    "first_valid": (
        op.FIND_VALID_ENDS,
        op.FindEnds("sorted", N, S, False),
        spec("float32", N),
        spec("int64", N),
    ),
    "last_valid": (
        op.FIND_VALID_ENDS,
        op.FindEnds("offsets", HUGE, S, True),
        spec("float16", HUGE, 3),
        spec("int64", S + 1),
    ),
}
