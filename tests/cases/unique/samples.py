"""Samples that cover each value of each dimension. Most share a few sizes, and so kernels."""

import dataclasses
from itertools import compress, product

import numpy as np

from tests.cases.sort import samples as sorting
from tests.cases.sort.inputs import DTYPES, KINDS, specials
from tests.cases.sort.samples import LONG, MIDDLE, SHORT, TINY
from tests.cases.unique.reference import CONSECUTIVE, OPERATIONS, SWITCHES, UNIQUE


def sample(operation, kind, shape, dtype="float32", tags="", outputs=SWITCHES, **options):
    """Asks for all the `outputs` that are named."""
    plain = sorting.sample(operation, kind, shape, dtype, tags, **options)

    def build(rng):
        return plain.build(rng) | dict.fromkeys(outputs, True)

    label = "+".join([plain.label, *(name.removeprefix("return_") for name in outputs)])
    return dataclasses.replace(plain, label=label, build=build)


def repeating(plain):
    """The sample with runs of items that recur, and that often differ in one element alone."""

    def build(rng):
        arguments = plain.build(rng)
        x, axis = arguments["x"], arguments.get("axis")
        items = x.ravel() if axis is None else np.moveaxis(x, axis, 0)
        items[...] = items[rng.integers(0, 1 + len(items) // 4, len(items))]
        items[rng.random(items.shape) < 0.3 / items[0].size] = x.flat[0]
        items[...] = items[np.sort(rng.integers(0, len(items), len(items)))]
        return arguments

    return dataclasses.replace(plain, label=f"repeating-{plain.label}", build=build)


def _elements(operation):
    for kind, length in product(KINDS, (SHORT, MIDDLE)):
        yield sample(operation, kind, (length,), tags="gradient" * (length == SHORT))
    for wanted, size in product(product((False, True), repeat=3), (None, 40)):
        outputs = tuple(compress(SWITCHES, wanted))
        yield repeating(
            sample(operation, "mixed", (SHORT,), "float32", "gradient", outputs, size=size)
        )
    for shape in [(), (1,), (0,), (3, 0), (4, 9), (2, 1, 3, 1, 1, 2, 1, 3)]:
        yield sample(operation, "ties", shape, tags="gradient")
    yield sample(operation, "mixed", (SHORT,), index_dtype="int32", size=50)
    yield sample(operation, "mixed", (SHORT,), index_dtype="int32")


def _sizes(operation):
    for size in (0, 1, SHORT - 1, SHORT, SHORT + 1, 3000):
        yield sample(operation, "distinct", (SHORT,), tags="gradient", size=size, fill_value=-2.7)
    for size in (0, 3):
        yield sample(operation, "ties", (MIDDLE,), size=size)
        yield sample(operation, "ties", (0,), tags="gradient", size=size, fill_value=np.inf)
    for fill in (np.nan, -0.0):
        yield sample(operation, "ties", (SHORT,), size=40, fill_value=fill)


def _slices(operation):
    for axis in range(-3, 3):
        yield repeating(sample(operation, "ties", (7, 6, 5), tags="gradient", axis=axis))
    for shape in [(SHORT,), (SHORT, 1), (SHORT, 2), (SHORT, 40), (MIDDLE, 3)]:
        yield repeating(sample(operation, "specials", shape, axis=0))
    yield repeating(sample(operation, "ties", (2, 1, 1, SHORT, 1, 1, 2, 1), axis=3))
    for size in (0, 3, 50):
        options = {"axis": 1, "size": size, "fill_value": 9}
        yield repeating(sample(operation, "ties", (3, SHORT), tags="gradient", **options))
    for shape, size in product([(SHORT, 0), (0, 3), (0, 0), (1, 3)], (None, 2)):
        yield sample(operation, "ties", shape, tags="gradient", axis=0, size=size, fill_value=1)
    yield sample(operation, "ties", (SHORT, 0), outputs=(), axis=0)


def _types():
    for dtype, operation in product(DTYPES, OPERATIONS):
        fill = -0.5 if "float" in dtype else specials(dtype)[-1].item()
        yield repeating(sample(operation, "specials", (SHORT,), dtype, size=40, fill_value=fill))
    for dtype in ("int32", "int64", "uint8", "float16"):
        yield repeating(sample(UNIQUE, "specials", (SHORT, 3), dtype, axis=0))


def _tagged(operation):
    yield sample(operation, "ties", (9, 4), tags="layouts")
    yield repeating(sample(operation, "ties", (SHORT, 2), tags="layouts", axis=0))
    yield repeating(sample(operation, "ties", (SHORT, 3), tags="streams", axis=0, size=20))
    yield repeating(sample(operation, "mixed", (MIDDLE,), tags="streams repeatable", size=900))
    yield repeating(sample(operation, "mixed", (LONG,), tags="streams", size=LONG))


SAMPLES = [
    *(
        row
        for rows, operation in product((_elements, _sizes, _slices, _tagged), OPERATIONS)
        for row in rows(operation)
    ),
    *_types(),
    sample(UNIQUE, "distinct", (2, 3), "float64", "calculus", (), size=8, fill_value=1),
    sample(CONSECUTIVE, "distinct", (2, TINY), "float64", "calculus", axis=1, size=3),
]
