"""Samples that cover each value of each dimension. Most share a few row lengths, and so kernels."""

from itertools import product

from tests.cases.records import Sample
from tests.cases.sort.inputs import DTYPES, KINDS, keys
from tests.cases.sort.reference import ARGSORT, KTHVALUE, SORT, TOPK

TINY, SHORT, MIDDLE, LONG = 5, 37, 3001, 20011


def sample(operation, kind, shape, dtype="float32", tags="", **options):
    """A sample of a function of `x` alone, to which `options` are passed on."""
    words = [kind, dtype, "x".join(map(str, shape)) or "scalar"]
    words += [f"{name}={value}" for name, value in options.items()]

    def build(rng):
        return {"x": keys(rng, kind, shape, dtype), **options}

    return Sample(operation, "-".join(words), dtype, build, tuple(tags.split()))


def every_function(kind, shape, tags="", k=3, **options):
    yield sample(SORT, kind, shape, tags=tags, **options)
    yield sample(ARGSORT, kind, shape, tags=tags.replace("gradient", ""), **options)
    yield sample(TOPK, kind, shape, tags=tags, k=k, **options)
    yield sample(KTHVALUE, kind, shape, tags=tags, k=k, **options)


def _keys():
    for kind, shape in product(KINDS, [(9, SHORT), (2, MIDDLE)]):
        yield from every_function(kind, shape, k=shape[-1] // 3)
        yield sample(SORT, kind, shape, descending=True)
        yield sample(TOPK, kind, shape, k=7, largest=False)
    yield sample(ARGSORT, "specials", (9, SHORT), descending=True)
    for dtype in DTYPES:
        yield sample(SORT, "mixed", (9, SHORT), dtype)
        yield sample(SORT, "mixed", (9, SHORT), dtype, descending=True)
        yield sample(TOPK, "mixed", (9, SHORT), dtype, k=20)
    for dtype in ("int8", "bfloat16", "float64"):  # the other widths, on longer rows
        yield sample(SORT, "mixed", (2, MIDDLE), dtype)
        yield sample(SORT, "mixed", (LONG,), dtype, descending=True)
        yield sample(TOPK, "mixed", (LONG,), dtype, k=50, largest=False)
        yield sample(KTHVALUE, "close", (2, MIDDLE), dtype, k=MIDDLE // 2)
    for dtype in ("float16", "bfloat16"):
        yield sample(TOPK, "ties", (9, SHORT), dtype, "gradient", k=20)


def _sizes():
    for shape in [(9, SHORT), (2, MIDDLE)]:
        for k in (0, 1, shape[-1] - 1, shape[-1]):
            yield sample(TOPK, "mixed", shape, tags="gradient", k=k)
        for k in (1, shape[-1]):
            yield sample(KTHVALUE, "mixed", shape, tags="gradient", k=k)
    yield from every_function("mixed", (SHORT,), "gradient")
    yield from every_function("mixed", (300, 1), "gradient", k=1)
    yield from every_function("mixed", (0, SHORT), "gradient")
    yield from every_function("mixed", (SHORT, 0), "gradient", axis=0)
    for shape in [(0,), (3, 0)]:
        yield sample(SORT, "ties", shape, tags="gradient")
        yield sample(ARGSORT, "ties", shape)
        yield sample(TOPK, "ties", shape, tags="gradient", k=0)


def _axes():
    for axis in range(-3, 3):
        yield from every_function("mixed", (5, 7, 6), "gradient", axis=axis)
    for axis in (0, 3, -1):
        yield from every_function("ties", (5, 1, 2, 6, 1, 1, 1, 5), "gradient", axis=axis)


SAMPLES = [
    *_keys(),
    *_sizes(),
    *_axes(),
    *every_function("ties", (4, SHORT), "layouts"),
    sample(SORT, "ties", (SHORT, 4), tags="layouts", axis=0),
    sample(TOPK, "ties", (2, SHORT, 3), tags="layouts", k=3, axis=1),
    *every_function("mixed", (9, SHORT), "gradient streams", index_dtype="int32"),
    sample(SORT, "mixed", (9, SHORT), index_dtype="int64"),
    sample(SORT, "mixed", (2, MIDDLE), tags="gradient streams repeatable"),
    sample(SORT, "mixed", (2, LONG), tags="streams", descending=True),
    sample(ARGSORT, "close", (LONG,), tags="repeatable"),
    sample(TOPK, "mixed", (2, LONG), tags="gradient streams repeatable", k=50),
    sample(TOPK, "close", (LONG,), k=LONG // 2, largest=False),
    sample(KTHVALUE, "mixed", (2, LONG), tags="streams", k=LONG // 2),
    sample(SORT, "distinct", (2, TINY), "float64", "calculus", descending=True),
    sample(TOPK, "distinct", (TINY, 2), "float64", "calculus", k=2, axis=0),
    sample(KTHVALUE, "distinct", (TINY,), "float64", "calculus", k=2),
]
