"""The cases for `segment_count`, and for the conversions among lengths, offsets and ids."""

from itertools import product

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from shoal._core.dtypes import INT32, INT64
from shoal._ops.grouping.op import EXPAND_OFFSETS, ExpandOffsets
from shoal._ops.lengths import op
from tests.cases.records import Answer, Failure, Operation, Sample
from tests.cases.segment import inputs
from tests.cases.segment.failures import DATA, IDS
from tests.cases.segment.reference import members_of
from tests.cases.segment.samples import inferred, overhanging
from tests.support.launches import N, S, spec

# These have several parts to scan, on a GPU and on the CPU.
PATTERNS = inputs.PATTERNS | {"many": lambda rng: rng.integers(0, 3, 70_000) // 2}


@np.errstate(invalid="ignore")
def segment_count(data, skip_nan=False, **segments):
    count, members = members_of(data, **segments)
    counts = np.zeros((count, *data.shape[1:]), "int64")
    for segment, rows in members.items():
        counts[segment] = np.sum((data[rows] == data[rows]) | (not skip_nan), 0)
    return counts


def lengths_to_offsets(lengths):
    return np.cumsum([0, *lengths.tolist()])


def offsets_to_lengths(offsets):
    return np.diff(np.array([max(offset, 0) for offset in offsets.tolist()], "int64"))


def offsets_to_ids(offsets, num_rows=None):
    rows = np.arange(max(int(offsets[-1]), 0) if num_rows is None else num_rows)
    return np.searchsorted(offsets.tolist(), rows, "right") - 1


def lengths_to_ids(lengths, num_rows=None):
    return offsets_to_ids(lengths_to_offsets(lengths), num_rows)


def ids_to_lengths(segment_ids, **rest):
    return segment_count(segment_ids, segment_ids=segment_ids, **rest)


def ids_to_offsets(**arguments):
    return lengths_to_offsets(ids_to_lengths(**arguments))


OPERATIONS = [
    Operation(reference.__name__, reference)
    for reference in (
        *(segment_count, lengths_to_offsets, offsets_to_lengths, offsets_to_ids),
        *(lengths_to_ids, ids_to_lengths, ids_to_offsets),
    )
]
COUNT, ACCUMULATE, SUBTRACT, EXPAND, REPEAT, TALLY, LOCATE = OPERATIONS


def sample(
    operation, order, pattern, ids="int64", tags="", row=(), spare=None, edit=None, **options
):
    """With `spare`, `num_rows` is given, and is that many more than the segments hold."""

    def build(rng):
        if order == "lengths":
            lengths = np.array(PATTERNS[pattern](rng), ids)
            count, arguments = int(lengths.sum()), {"lengths": lengths}
        else:
            count, _, arguments = inputs.segments(rng, pattern, order, ids, PATTERNS)
        if operation is COUNT:
            arguments = {"data": np.full((count, *row), np.nan, "float32"), **arguments, **options}
        if spare is not None:
            arguments["num_rows"] = count + spare
        if edit:
            edit(rng, arguments)
        return arguments

    words = [order, pattern, ids, "x".join(map(str, ("N", *row))), f"spare={spare}"]
    label = "-".join(words + list(options) + ([edit.__name__] if edit else []))
    return Sample(operation, label, ids, build, tuple(tags.split()))


def some_valid(rng, arguments):
    data = arguments["data"]
    data[rng.random(data.shape) < 0.6] = np.inf


def _samples():
    forms = {ACCUMULATE: "lengths", REPEAT: "lengths", SUBTRACT: "offsets", EXPAND: "offsets"}
    forms |= {TALLY: "unsorted", LOCATE: "unsorted"}
    for (operation, order), pattern in product(forms.items(), PATTERNS):
        yield sample(operation, order, pattern, tags="repeatable" * (pattern == "many"))
    for operation, order in forms.items():
        yield sample(operation, order, "even", "int8" if order != "offsets" else "uint8")
        spare = 2 if operation in (EXPAND, REPEAT) else None
        yield sample(operation, order, "skew", "int32", "layouts streams", spare=spare)
    yield sample(REPEAT, "lengths", "skew", spare=-800)
    yield sample(EXPAND, "offsets", "skew", spare=-800)
    yield sample(EXPAND, "offsets", "even", spare=0, edit=overhanging)
    yield sample(ACCUMULATE, "lengths", "singles", "int8")  # The sum does not fit their dtype.
    for operation in TALLY, LOCATE:
        yield sample(operation, "unsorted", "wild", "uint64")
        yield sample(operation, "sorted", "even", edit=inferred)
        yield sample(operation, "grouped", "wild")
    for order, row in product(("offsets", "sorted", "unsorted", "grouped"), ((), (2, 3))):
        yield sample(COUNT, order, "wild", row=row)
    for pattern, order in product(inputs.UNUSUAL, ("offsets", "unsorted")):
        yield sample(COUNT, order, pattern, row=(2,))
    yield sample(COUNT, "unsorted", "even", row=(0,))
    yield sample(COUNT, "offsets", "even", edit=overhanging)
    yield sample(COUNT, "unsorted", "skew", tags="layouts streams", row=(20,))
    skipping = {"edit": some_valid, "skip_nan": True}
    for order, row in product(("offsets", "sorted", "unsorted", "grouped"), ((), (2, 3))):
        yield sample(COUNT, order, "wild", row=row, **skipping)
    for pattern in "no_rows", "no_segments", "gaps":
        yield sample(COUNT, "unsorted", pattern, **skipping)
    yield sample(COUNT, "unsorted", "skew", tags="repeatable streams", row=(20,), **skipping)


SAMPLES = list(_samples())


def answer(operation, label, result, **arguments):
    arrays = {name: np.array(x) if type(x) is list else x for name, x in arguments.items()}
    return Answer(operation, label, arrays, result, dtype="int64")


ANSWERS = [
    answer(COUNT, "columns", [[1, 1], [0, 0], [2, 2]], data=np.ones((3, 2)), segment_ids=[2, 0, 2]),
    answer(
        COUNT, "skip_nan", [[1, 0]], data=[[1, np.nan], [np.nan] * 2], offsets=[0, 2], skip_nan=True
    ),
    answer(COUNT, "skip_nan_of_integers", [2], data=[-(2**63), 1], offsets=[0, 2], skip_nan=True),
    answer(ACCUMULATE, "no_wrap", [0, 100, 200, 300], lengths=np.int8([100, 100, 100])),
    answer(ACCUMULATE, "large", [0, 2**40, 2**61 + 2**40], lengths=[2**40, 2**61]),
    answer(SUBTRACT, "large", [0, 5, 2**63 - 6], offsets=[-(2**63), -4, 5, 2**63 - 1]),
    answer(EXPAND, "skipped_rows", [-1, 0, 2, 2, 3], offsets=[1, 2, 2, 4], num_rows=5),
    answer(REPEAT, "cut", [0, 0, 2], lengths=[2, 0, 3], num_rows=3),
    answer(TALLY, "skipped_rows", [1, 2], segment_ids=[1, -1, 0, 2, 1], num_segments=2),
    answer(LOCATE, "skipped_rows", [0, 1, 3], segment_ids=[-1, 0, 1, 1, 2], num_segments=2),
]


def failure(operation, label, error, *words, **arguments):
    return Failure(operation, label, arguments, error, words)


def _failures():
    names = {ACCUMULATE: "lengths", REPEAT: "lengths", SUBTRACT: "offsets", EXPAND: "offsets"}
    for operation, name in (names | {TALLY: "segment_ids", LOCATE: "segment_ids"}).items():
        yield failure(operation, "floats", Unsupported, name, "float64", **{name: IDS * 1.0})
        yield failure(operation, "two_axes", Invalid, name, "one axis", **{name: IDS[None]})
    for operation in SUBTRACT, EXPAND:
        yield failure(operation, "empty", Invalid, "offsets is empty", offsets=IDS[:0])
    yield failure(EXPAND, "negative_size", Invalid, "num_rows is -1", offsets=IDS, num_rows=-1)
    yield failure(EXPAND, "absurd", Invalid, "num_rows", "no memory", offsets=np.array([0, 2**50]))
    yield failure(REPEAT, "absurd", Invalid, "num_rows", "no memory", lengths=np.array([2**50]))
    yield failure(TALLY, "absurd", Invalid, "no memory", segment_ids=IDS, num_segments=2**50)
    yield failure(COUNT, "few_ids", Invalid, "segment_ids", "2", data=DATA, segment_ids=IDS[:2])
    yield failure(
        COUNT, "skip_nan", Unsupported, "skip_nan", data=DATA, segment_ids=IDS, skip_nan="no"
    )


FAILURES = list(_failures())

OFFSETS = spec("int64", S + 1)
PROBLEMS = {
    "lengths": (op.LENGTHS, op.Lengths("offsets", N, S, INT64, (3,)), OFFSETS),
    "longest": (op.LONGEST, op.Longest("grouped", N, S), spec("int32", 3, N)),
    "accumulate": (op.ACCUMULATE, op.Accumulate(INT32), spec("int8", N)),
    "expand": (EXPAND_OFFSETS, ExpandOffsets(N, INT64), OFFSETS),
}
