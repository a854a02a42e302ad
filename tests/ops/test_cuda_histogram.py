"""The GPU's histograms with each way of finding bins and of keeping counts."""

import numpy as np
import pytest

import shoal
from shoal._ops.histogram.cuda import tuning
from shoal._ops.histogram.op import HISTOGRAM, Dimension, Histogram
from shoal._runtime.devices import DEVICES
from tests.support.launches import h100, spec

pytestmark = pytest.mark.backends("emulator", "cuda")


def beside(edges, dtype):
    on = edges.astype(dtype)
    ends = np.array([np.nan, np.inf, -np.inf], dtype)
    return np.concatenate([on, np.nextafter(on, ends[1]), np.nextafter(on, ends[2]), ends])


@pytest.mark.parametrize("trees", [0, tuning.TREE_SHARE])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("bins", "ends"),
    [
        (1000, (-0.3, 0.7)),
        (40_000, (0.1, 7)),
        (50_000, (0.1, 7)),
        (100, (1e6 + 0.01, 1e6 + 1)),
        (100, (1e15, 1e15 + 13)),
        (7, (-3e38, 3e38)),
        (7, (0, 1e-42)),
    ],
)
def test_values_beside_every_edge(backend, trees, dtype, bins, ends, retune):
    retune(tuning, TREE_SHARE=trees)
    edges = np.linspace(*ends, bins + 1)
    x = beside(edges[:: bins // 2000 + 1], dtype)
    expected = np.histogramdd(x.astype(float), [edges])[0]
    for given in (bins, backend.array(edges)):
        hist, _ = shoal.histogram(backend.array(x), given, np.array(ends))
        np.testing.assert_array_equal(backend.numpy(hist), expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("slices", "length", "bins"),
    [
        (1, 70_001, 3),
        (1, 70_001, 9000),
        (1, 70_001, 10**5),
        (3, 20_000, 50),
        (901, 30, 7),
        (90, 3, 999),
    ],
)
def test_each_way_of_dividing_slices_among_blocks(backend, weighted, slices, length, bins):
    rng = np.random.default_rng(bins)
    x = (rng.zipf(1.3, (slices, length)) * 7919 % (bins + 2) - 0.5).astype("float32")
    weights = rng.integers(-9, 9, x.shape).astype("float32") if weighted else np.ones(x.shape)
    expected = [
        np.histogram(a, bins, (0, bins), weights=w)[0] for a, w in zip(x, weights, strict=True)
    ]
    given = backend.arrays({"x": x, "weights": weights if weighted else None})
    for deterministic in {False, weighted}:
        with shoal.options(deterministic=deterministic):
            hist, _ = shoal.histogram(**given, bins=bins, range=(0, bins), axis=1)
        np.testing.assert_array_equal(backend.numpy(hist), expected)


@pytest.mark.parametrize(
    ("length", "bins", "passes"),
    [(2**26, 2**21, 1), (2**26, 2**24, 5), (2**20, 2**24, 1), (2**30, 2**28, 1)],
)
def test_only_a_well_filled_histogram_a_few_times_the_cache_takes_passes(length, bins, passes):
    params, ids = Histogram((Dimension(bins),), integers=True), spec("int32", length)
    *_, atomics = HISTOGRAM.candidates(h100(), params, (ids, None, None))
    assert len(atomics.launches) == passes


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("slices", "ordered"), [(1, 0), (1, 40_000), (2, 0), (2, 80_000)])
def test_a_histogram_counted_in_passes(backend, weighted, slices, ordered, retune):
    rng, bins, props = np.random.default_rng(slices), 60_001, DEVICES[backend.device].props
    retune(tuning, PASS_CACHE_SHARE=3 * slices * bins / props.cache_bytes)
    every = np.tile(np.arange(-1, bins + 1), (slices, 1))
    ids = rng.permuted(np.hstack([every, rng.zipf(1.3, (slices, 9000)) * 7919 % bins]), axis=1)
    ids[:, :ordered].sort()
    weights = rng.integers(-9, 9, ids.shape).astype("float32") if weighted else np.ones(ids.shape)
    expected = [np.bincount(a + 1, w)[1:] for a, w in zip(ids, weights, strict=True)]
    given = backend.arrays({"x": np.float32(ids + 0.5), "weights": weights if weighted else None})
    hist, _ = shoal.histogram(**given, bins=bins, range=(0, bins), axis=1)
    np.testing.assert_array_equal(backend.numpy(hist), np.array(expected)[:, :-1])
    first = given["weights"][0] if weighted else None
    counts = shoal.bincount(backend.array(ids[0], "int32"), first, minlength=bins)
    np.testing.assert_array_equal(backend.numpy(counts), expected[0])


@pytest.mark.parametrize("bins", [60_001, 140_000])
@pytest.mark.parametrize("order", ["random", "skewed", "sorted"])
def test_a_partitioned_histogram(backend, bins, order, retune):
    retune(tuning, MIN_PARTITIONED_SAMPLES=8, MIN_BUCKETS=8, PARTITION_SHAPE=(64, 16, 2))
    rng = np.random.default_rng(bins)
    ids = rng.integers(-900, bins + 900, 70_001)
    if order == "skewed":  # One bucket is shared among blocks.
        ids[5000:25_000] = 7
    if order == "sorted":  # The atomics take over.
        ids.sort()
    expected = np.bincount(ids[ids >= 0])
    hist, _ = shoal.histogram(backend.array(ids + 0.5, "float32"), bins, (0, bins))
    np.testing.assert_array_equal(backend.numpy(hist), expected[:bins])
    counts = shoal.bincount(backend.array(ids, "int32"), minlength=bins)
    np.testing.assert_array_equal(backend.numpy(counts), expected)
