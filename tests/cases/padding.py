"""The cases for `to_padded` and `from_padded`."""

from itertools import product

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from shoal._ops.padding import op
from tests.cases.records import Answer, Derivative, Failure, Operation, Sample
from tests.cases.segment import inputs
from tests.cases.segment.failures import DATA, IDS
from tests.cases.segment.reference import members_of
from tests.cases.segment.samples import inferred, overhanging
from tests.cases.sort.inputs import keys
from tests.support.launches import HUGE, N, S, spec

ORDERS = ("offsets", "sorted", "unsorted", "grouped")
# Both the rows and the padding of the longest segment span several of a GPU's tiles.
PATTERNS = inputs.PATTERNS | {"tiles": lambda rng: [4095, 0, 0, 9000, 1, 4097, 3]}


def to_padded(data, max_length=None, fill_value=0, **segments):
    count, members = members_of(data, **segments)
    length = max(map(len, members.values()), default=0) if max_length is None else max_length
    padded = np.full((count, length, *data.shape[1:]), fill_value, data.dtype)
    mask = np.zeros((count, length), bool)
    for segment, rows in members.items():
        padded[segment, : len(rows)], mask[segment, : len(rows)] = data[rows[:length]], True
    return padded, mask


def from_padded(padded, num_rows=None, fill_value=0, **segments):
    if num_rows is None:
        by_ids = "segment_ids" in segments
        num_rows = len(segments["segment_ids"]) if by_ids else max(int(segments["offsets"][-1]), 0)
    data = np.full((num_rows, *padded.shape[2:]), fill_value, padded.dtype)
    for segment, rows in members_of(data, **segments | {"num_segments": len(padded)})[1].items():
        data[rows[: padded.shape[1]]] = padded[segment, : len(rows)]
    return data


def _pad_vjp(cotangent, data, fill_value=0, max_length=None, **segments):
    return from_padded(cotangent.astype(float), len(data), **segments)


def _pad_jvp(tangent, data, fill_value=0, **rest):
    return to_padded(tangent.astype(float), **rest)[0]


def _unpad_vjp(cotangent, padded, fill_value=0, num_rows=None, **segments):
    segments["num_segments"] = len(padded)
    return to_padded(cotangent.astype(float), padded.shape[1], **segments)[0]


def _unpad_jvp(tangent, padded, fill_value=0, **rest):
    return from_padded(tangent.astype(float), **rest)


TO = Operation(
    "to_padded", to_padded, derivatives={"data": Derivative(_pad_vjp, _pad_jvp)}, keeps_bits=True
)
FROM = Operation(
    "from_padded",
    from_padded,
    derivatives={"padded": Derivative(_unpad_vjp, _unpad_jvp)},
    keeps_bits=True,
)
OPERATIONS = [TO, FROM]


def both(order, pattern, length=None, dtype="float32", row=(), tags="", ids="int64", **options):
    """A sample of each function. Without a `length`, each reads the sizes that it can."""
    edit = options.pop("edit", None)

    def arguments_of(rng, operation):
        count, longest, arguments = inputs.segments(rng, pattern, order, ids, PATTERNS)
        # One test of layouts negates its input, and a GPU does not keep the bits of a NaN in that.
        kind = "distinct" if "calculus" in tags or "layouts" in tags else "mixed"
        segments = arguments.get("num_segments", len(arguments.get("offsets", ())) - 1)
        if operation is TO:
            arguments = {"data": keys(rng, kind, (count, *row), dtype), **arguments}
        else:
            shape = segments, longest if length is None else length, *row
            arguments = {"padded": keys(rng, kind, shape, dtype), **arguments}
        if length is not None:
            arguments |= {"max_length": length} if operation is TO else {"num_rows": count}
        if edit:
            edit(rng, arguments)
        return arguments | options

    words = [order, pattern, f"L={length}", dtype, ids, "x".join(map(str, ("N", *row)))]
    words += [edit.__name__] if edit else []
    label = "-".join([*words, *(f"{name}={value}" for name, value in options.items())])
    return [
        Sample(each, label, dtype, lambda rng, f=each: arguments_of(rng, f), tuple(tags.split()))
        for each in OPERATIONS
    ]


def _samples():
    for pattern, order in product(PATTERNS, ("offsets", "unsorted")):
        yield from both(order, pattern, 40 if pattern == "skew" else None, fill_value=-1)
    for order in ORDERS:
        yield from both(order, "wild", row=(3,), tags="gradient")
        yield from both(order, "wild", 2, row=(2, 4), tags="gradient", fill_value=np.nan)
    for pattern in "no_rows", "no_segments", "all_dropped":
        yield from both("offsets", pattern, 2, tags="gradient", fill_value=3)
        yield from both("unsorted", pattern, 2, tags="gradient", fill_value=3)
    for row in (3,), (8,):
        yield from both("offsets", "tiles", 5000, row=row, tags="repeatable")
    yield from both("sorted", "tiles", 4500)
    yield from both("unsorted", "tiny", row=(9001,))  # A row spans several tiles.
    yield from both("offsets", "even", 0, tags="gradient", fill_value=5)
    yield from both("offsets", "even", 1)
    yield from both("offsets", "even", 50, ids="int32")
    yield from both("offsets", "wild", ids="uint8")
    yield from both("unsorted", "even", row=(0,), tags="gradient")
    yield from both("offsets", "even", 9, edit=overhanging, tags="gradient")
    yield from both("unsorted", "even", edit=inferred)
    for dtype, row in ("bool", ()), ("bfloat16", (8,)), ("int64", (3,)):
        yield from both("offsets", "tiles", 4100, dtype, row, fill_value=1)
    yield from both("offsets", "wild", 5, row=(8,), tags="gradient layouts streams")
    yield from both("unsorted", "wild", 5, tags="gradient layouts streams")
    yield from both("unsorted", "tiny", 2, "float64", (3,), "calculus", fill_value=2)


SAMPLES = list(_samples())

VALUES, SHUFFLED = np.float32([1, 2, 4, 8]), np.array([2, 0, -1, 2])
PADDED, OFFSETS = np.float32([[1, 2], [4, 8]]), np.array([0, 2, 3])
ANSWERS = [
    Answer(
        TO,
        "ids_in_any_order",
        {"data": VALUES, "segment_ids": SHUFFLED, "fill_value": -1},
        ([[2, -1], [-1, -1], [1, 8]], np.array([[1, 0], [0, 0], [1, 1]], bool)),
        [5, 1, 0, 6],
        [[1, 2], [3, 4], [5, 6]],
    ),
    Answer(
        TO,
        "a_long_segment_keeps_its_first_rows",
        {"data": VALUES, "offsets": np.array([0, 3, 4]), "max_length": 2},
        ([[1, 2], [8, 0]], np.array([[1, 1], [1, 0]], bool)),
        [1, 1, 0, 1],
    ),
    Answer(
        FROM,
        "skipped_and_cut_rows_are_filled",
        {"padded": PADDED, "segment_ids": np.array([1, 2, 1, 0, 1]), "fill_value": -1},
        [4, -1, 8, 1, -1],
        [[4, 0], [1, 3]],
        [1, 2, 3, 4, 5],
    ),
    Answer(FROM, "the_last_offset", {"padded": PADDED, "offsets": OFFSETS + 1}, [0, 1, 2, 4]),
]


def failure(operation, label, error, *words, **changes):
    given = {"data": DATA} if operation is TO else {"padded": PADDED}
    ids = {} if "offsets" in changes else {"segment_ids": IDS, "num_segments": 2}
    return Failure(operation, label, given | ids | changes, error, words)


FAILURES = [
    *(failure(each, "neither", Invalid, "offsets", segment_ids=None) for each in OPERATIONS),
    *(failure(each, "no_fill", Unsupported, "fill_value", fill_value=None) for each in OPERATIONS),
    failure(TO, "few_ids", Invalid, "segment_ids", "2", "3", segment_ids=IDS[:2]),
    failure(TO, "negative_length", Invalid, "max_length is -1", max_length=-1),
    failure(TO, "float_length", Unsupported, "max_length is 2.0", max_length=2.0),
    failure(TO, "absurd_length", Invalid, "max_length", "no memory", max_length=2**50),
    failure(TO, "overflowing_length", Invalid, "max_length", "no memory", max_length=2**62 - 1),
    failure(TO, "wide_fill", Invalid, "fill_value", data=DATA.astype("int8"), fill_value=128),
    failure(FROM, "one_axis", Invalid, "padded", "(4,)", padded=VALUES),
    failure(FROM, "float_ids", Unsupported, "segment_ids", "float64", segment_ids=IDS * 1.0),
    failure(FROM, "other_segments", Invalid, "num_segments is 3", "has 2", num_segments=3),
    failure(FROM, "other_rows", Invalid, "num_rows is 5", "3 ids", num_rows=5),
    failure(FROM, "few_offsets", Invalid, "offsets has 2", "need 3", offsets=OFFSETS[:2]),
    failure(FROM, "absurd_offset", Invalid, "num_rows", "no memory", offsets=OFFSETS << 50),
]

PROBLEMS = {
    "pad": (op.PAD, op.Pad("offsets", S, 200, 0, True), spec("float32", N), spec("int64", S + 1)),
    "pad_rows": (op.PAD, op.Pad("unsorted", S, 200), spec("float16", N, 24), spec("int32", N)),
    "unpad": (op.UNPAD, op.Unpad("offsets", HUGE), spec("int8", S, N, 3), spec("int64", S + 1)),
}
