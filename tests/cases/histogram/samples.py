"""Samples that cover each value of each dimension. Most share a few kernel variants."""

import numpy as np

from tests.cases.histogram import inputs
from tests.cases.histogram.inputs import BINNINGS
from tests.cases.histogram.reference import (
    BINCOUNT,
    DENSITY,
    DIGITIZE,
    HISTOGRAM,
    HISTOGRAM2D,
    HISTOGRAMDD,
)
from tests.cases.records import Sample
from tests.cases.sort.inputs import DTYPES

LONG = 70_001  # samples: enough for several blocks
FIRST_TRY = 1024  # the bins that bincount counts in before it knows the length


def _sample(operation, words, dtype, build, shape, weights=None, tags="", **options):
    """`weights` is their type, and `shape` their shape. The `options` are passed on."""

    def arguments(rng):
        first, *others = build(rng).items()
        weighted = [("weights", inputs.weights(rng, shape, weights))] if weights else []
        return dict([first, *weighted, *others]) | options

    words = [*words, dtype, "x".join(map(str, shape)), *[f"by_{weights}"] * bool(weights)]
    label = "-".join([*words, *(f"{name}={value}" for name, value in options.items())])
    if options.get("density"):
        operation, tags = DENSITY[operation], f"{tags} rounded"
    return Sample(operation, label, weights or dtype, arguments, tuple(tags.split()))


def _bins(binning):
    return binning.bins if binning.range else binning.edges


def line(name, shape=(3500,), dtype="float32", spread="edges", **options):
    """For `histogram`."""
    binning = BINNINGS[name]

    def build(rng):
        x = inputs.values(rng, binning, shape, dtype, spread)
        return {"x": x, "bins": _bins(binning), "range": binning.range}

    return _sample(HISTOGRAM, [name, spread], dtype, build, shape, **options)


def points(names, count=3500, dtype="float32", spread="edges", columns=False, **options):
    """For `histogramdd`. A name that ends in "?" has no range. Columns may have a type each."""
    names, dtypes = names.split(), dtype.split()
    binnings = [BINNINGS[name.rstrip("?")] for name in names]

    def build(rng):
        sample = [
            inputs.values(rng, binning, [count], dtypes[at % len(dtypes)], spread)
            for at, binning in enumerate(binnings)
        ]
        ranges = [None if "?" in n else b.range for n, b in zip(names, binnings, strict=True)]
        sample = sample if columns else np.stack(sample, 1)
        return {"sample": sample, "bins": list(map(_bins, binnings)), "range": ranges}

    shown = names if len(names) < 4 else [f"{len(names)}d"]
    words = [*shown, spread, *["columns"] * columns, *dtypes[1:]]
    return _sample(HISTOGRAMDD, words, dtypes[0], build, (count,), **options)


def plane(names, count=3500, dtype="float32", spread="edges", **options):
    """For `histogram2d`."""
    columns = points(names, count, dtype, spread, columns=True)

    def build(rng):
        arguments = columns.build(rng)
        return dict(zip("xy", arguments.pop("sample"), strict=True)) | arguments

    return _sample(HISTOGRAM2D, [*names.split(), spread], dtype, build, (count,), **options)


def bin_of(name, step, shape=(700,), dtype="float32", edge="float64", **options):
    """For `digitize`, with edges that decrease if `step` is -1."""

    def build(rng):
        x = inputs.values(rng, BINNINGS[name], shape, dtype)
        return {"x": x, "bins": BINNINGS[name].edges[::step].astype(edge)}

    return _sample(DIGITIZE, [name, f"step={step}", edge], dtype, build, shape, **options)


def ids(top, count=3500, dtype="int64", spread="uniform", **options):
    """For `bincount`."""

    def build(rng):
        return {"x": inputs.ids(rng, count, top, dtype, spread)}

    return _sample(BINCOUNT, [f"to_{top}", spread], dtype, build, (count,), **options)


def _lines():
    for name in BINNINGS:
        if "many" in name:
            yield line(name, (310_000,))
            yield line(name, (LONG,), spread="same")
        elif name not in ("two", "sevenths", "whole", "subnormal", "past_2_63", "crowded", "times"):
            yield line(name)
    for name in ("fine", "far", "crowded", "dates", "huge", "subnormal", "infinite"):
        yield line(name, dtype="float64")
    for dtype in DTYPES:
        yield line("whole" if "int" in dtype else "sevenths", dtype=dtype)
    yield line("past_2_53", dtype="int64")
    yield line("past_2_63", dtype="uint64")
    yield from (line(name, dtype="int64") for name in ("unequal", "infinite", "crowded"))
    yield line("times", dtype="int64", tags="streams")
    yield line("dates", dtype="uint64", density=True)
    yield line("fine", (LONG,), spread="same")
    yield line("fine", (LONG,))
    yield from (line("tenths", shape) for shape in [(), (0,), (5, 7, 9)])


def _automatic():
    for name, dtype in [("sevenths", "float32"), ("far", "float64"), ("past_2_53", "int64")]:
        yield line(name, dtype=dtype, spread="finite", range=None)
    yield line("tenths", spread="same", range=None)
    yield line("tenths", (0,), range=None)
    yield line("tenths", (6, 50), spread="finite", range=None, axis=0)
    yield points("sevenths? tenths far?", spread="finite")
    yield points("sevenths? unequal", spread="finite", columns=True)
    yield points("tenths? tenths?", spread="finite", bins=4, range=None)
    yield points("tenths? tenths?", 0)


def _batches():
    for shape, axis in [((3, 5000), 1), ((900, 3), -1), ((4, 50, 3), 1), ((0, 5), 1), ((0, 5), 0)]:
        yield line("sevenths", shape, axis=axis)
    yield line("many", (2, 900), axis=1)
    yield line("unequal", (40, 6), axis=0)
    yield line("sevenths", (4, 50, 3), axis=1, weights="float32", tags="gradient streams")
    yield line("sevenths", (4, 200), axis=1, weights="float32", tags="gradient", density=True)


def _points():
    for names in ("sevenths", "tenths sevenths", "fine fine", "sevenths far tenths"):
        yield points(names)
    yield points("tenths sevenths", columns=True)
    yield points("unequal", columns=True)
    yield points("unequal geometric")
    yield points("infinite tenths repeated")
    yield points("far far empty", dtype="float64")
    yield points("fine fine", LONG, spread="same", tags="streams")
    yield points("tenths sevenths", 0)
    yield points("one two one pair " * 8, 600, spread="inside")
    yield points("two one " * 16, 600, spread="finite", columns=True)
    yield points("times whole dates", dtype="int64")
    yield points("past_2_53 tenths whole", dtype="int64 float32 int8", columns=True)


def _weighted():
    for dtype in ("float32", "float64", "bfloat16"):
        yield line("fine", weights=dtype, tags="gradient")
    yield from (line("tenths", weights=dtype) for dtype in ("float16", "int32", "bool"))
    yield line("unequal", weights="float32", tags="gradient streams")
    yield line("many", (LONG,), weights="float32")
    yield line("many", (LONG,), spread="same", weights="float32")
    yield line("tenths", (0,), weights="float32", tags="gradient")
    yield line("unequal", density=True)
    yield line("tenths", (0,), density=True)
    yield points("tenths sevenths", weights="float32", tags="gradient streams", density=True)
    yield points("fine fine", weights="float32", tags="gradient")
    yield points("unequal geometric", density=True)
    yield ids(99, spread="wild", weights="float32", length=100, tags="gradient streams")
    yield ids(FIRST_TRY + 5, spread="negative", weights="float32", tags="gradient")
    yield ids(9, weights="float64", tags="gradient")
    yield ids(200_000, LONG, spread="same", weights="float32")
    yield ids(200_000, LONG, weights="uint8")
    yield ids(0, 0, weights="float32")


def _ids():
    for top in (0, FIRST_TRY - 1, FIRST_TRY, 200_000):
        yield ids(top, spread="negative")
    yield from (ids(99, minlength=least) for least in (99, 100, 101, 2 * FIRST_TRY))
    yield from (ids(99, spread="wild", length=length) for length in (0, 50, 200_000))
    yield ids(99, minlength=500, length=7)
    yield from (ids(top, LONG, spread="same") for top in (7, 200_000))
    yield from (ids(0, 0, **options) for options in ({}, {"minlength": 3}, {"length": 3}))
    yield ids(126, dtype="int8", spread="wild", length=300)
    yield ids(2**16 - 1, dtype="uint16")
    yield ids(999, LONG, "int32", "wild", length=1000, tags="streams")
    yield ids(99, dtype="uint64", spread="wild", length=100)


def _flow_and_squares():
    for name in ("one", "fine", "far", "unequal", "infinite", "repeated"):
        yield line(name, flow=True)
    yield from (line(name, dtype="int64", flow=True) for name in ("times", "unequal"))
    yield line("sevenths", (900, 3), axis=-1, flow=True)
    yield line("tenths", (0,), flow=True, return_squares=True)
    yield points("infinite tenths repeated", flow=True)
    yield points("past_2_53 tenths", dtype="int64 float32", columns=True, flow=True)
    both = {"weights": "float32", "flow": True, "return_squares": True}
    yield line("fine", (LONG,), tags="gradient streams", **both)
    yield line("many", (LONG,), **both)
    yield line("sevenths", (4, 50, 3), axis=1, **both)
    yield line("tenths", (0,), **both)
    yield line("tenths", weights="int32", return_squares=True)
    yield plane("tenths sevenths", tags="gradient", **both)
    yield ids(9, weights="float32", return_squares=True, tags="gradient")
    yield ids(FIRST_TRY + 5, spread="negative", weights="float32", return_squares=True)
    yield ids(9, return_squares=True)


def _planes():
    yield plane("tenths sevenths", tags="streams")
    yield plane("tenths? tenths?", spread="finite", bins=4, range=None)
    yield plane("unequal unequal", bins=[-3, 0, 0.5, 2], range=None)


def _bins_of_values():
    for step in (1, -1):
        yield bin_of("repeated", step, right=True)
        yield bin_of("geometric", step, (7, 300), tags="streams")
        yield bin_of("dates", step, dtype="int64", edge="int64")
    yield bin_of("tenths", -1, edge="bfloat16", index_dtype="int32")
    yield bin_of("tenths", -1, (0, 3))
    yield bin_of("unequal", -1, (6, 20), "float64", tags="layouts")


_DOUBLE = {"dtype": "float64", "spread": "finite", "weights": "float64"}
SAMPLES = [
    *_lines(),
    *_automatic(),
    *_batches(),
    *_points(),
    *_weighted(),
    *_ids(),
    *_flow_and_squares(),
    *_planes(),
    *_bins_of_values(),
    line("unequal", (6, 20), axis=0, tags="layouts", **_DOUBLE),
    points("tenths sevenths", 120, tags="layouts", **_DOUBLE),
    line("two", (2, 5), axis=1, tags="calculus", bins=[-1, 0.25, 1], density=True, **_DOUBLE),
    plane("two two", 8, tags="calculus", flow=True, return_squares=True, **_DOUBLE),
    points("two two", 8, tags="calculus", **_DOUBLE),
]
