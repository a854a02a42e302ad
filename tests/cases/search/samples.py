"""Samples that cover each value of each dimension. Most share a few kernel variants."""

from itertools import cycle, product

from tests.cases.records import Sample
from tests.cases.search import inputs
from tests.cases.search.reference import SEARCHSORTED
from tests.cases.sort.inputs import DTYPES

SIDES = ("left", "right")
LARGE = 70_001  # entries: more than any GPU's shared memory holds


def sample(kind, table, shape, dtype="float32", of=None, sorter=None, tags="", **options):
    """`of` is the type of the queries, if it is not that of the table."""

    def build(rng):
        return inputs.arguments(rng, kind, table, shape, dtype, of, sorter) | options

    words = [kind, dtype, of, sorter, *("x".join(map(str, s)) or "scalar" for s in (table, shape))]
    label = "-".join([*filter(None, words), *map(str, options.values())])
    return Sample(SEARCHSORTED, label, of if of == "bfloat16" else dtype, build, (*tags.split(),))


def _sizes():
    for length, side in zip((1, 2, 3, 31, 32, 33, 1023, 1024, 5000), cycle(SIDES)):
        yield sample("mixed", (length,), (1501,), side=side)
    for kind, side in product(("specials", "ties", "constant"), SIDES):
        yield sample(kind, (300,), (700,), side=side)
    for kind, side in zip(("mixed", "clustered", "ties", "close"), cycle(SIDES)):
        yield sample(kind, (LARGE,), (LARGE,), side=side)
    yield sample("mixed", (LARGE,), (5,), side="right")


def _shapes():
    for shape in [(), (0,), (3, 0, 2), (7, 5), (2, 1, 3, 1, 2, 2, 1, 2)]:
        yield sample("mixed", (50,), shape)
    yield from (sample("mixed", (0,), (9,), side=side) for side in SIDES)
    for table, shape in [
        ((5, 40), (5, 300)),
        ((5, 40), (5,)),
        ((2, 3, 17), (2, 3, 4, 5)),
        ((700, 3), (700, 2)),
        ((2, LARGE), (2, 900)),
        ((0, 4), (0, 3)),
        ((3, 0), (3, 2)),
        ((3, 4), (3, 0)),
    ]:
        yield sample("mixed", table, shape)
    yield sample("ties", (5, 40), (5, 300), side="right")


def _types():
    for dtype, side in zip(DTYPES, cycle(SIDES)):
        yield sample("mixed", (300,), (900,), dtype, side=side)
    for table, queries in [
        ("int32", "float32"),
        ("float32", "float64"),
        ("uint64", "int64"),
        ("int64", "float64"),
        ("int8", "uint8"),
        ("float16", "bfloat16"),
    ]:
        yield sample("mixed", (300,), (900,), table, queries)
    yield sample("mixed", (300,), (900,), index_dtype="int32", tags="streams")


SAMPLES = [
    *_sizes(),
    *_shapes(),
    *_types(),
    *(sample("mixed", (200,), (500,), sorter="int64", side=side) for side in SIDES),
    sample("mixed", (LARGE,), (3000,), sorter="int64", tags="streams"),
    sample("ties", (4, 200), (4, 90), sorter="uint8"),
    sample("mixed", (0,), (3,), sorter="int64"),
    sample("distinct", (3, 20), (3, 30), "float64", sorter="int64", tags="layouts"),
]
