"""The CPU's histograms, at sizes that reach every way to guess a bin and to divide the work."""

import numpy as np
import pytest
import torch

import shoal
from shoal._ops.histogram import cpu
from shoal._ops.histogram.cpu.kernels.locate import BLOCK
from shoal._runtime.cpu import queue
from shoal._runtime.cpu.tuning import MIN_PREFETCHED_BYTES

pytestmark = pytest.mark.backends("cpu")

RANGES = [
    (0, 1),
    (-4, 4.1),
    (-1e300, 1e307),
    (1e9, 1e9 + 1e-2),
    (1e15, 1e15 + 4000),
    (-1e16 - 70000, -1e16),
    (0, 1e-310),
]
EDGES = {
    "equal": np.linspace(-3, 3, 101),
    "jittered": np.arange(100) + np.random.default_rng(0).random(100),
    "bent": np.linspace(1, 2, 200) ** 2,
    "clustered": np.geomspace(1e-30, 1e30, 77),
    "repeated": np.repeat([0.0, 1, 2, 7], 5),
    "unbounded": np.array([-np.inf, -1, 0, 5, np.inf]),
    "huge": np.array([-1.7e308, 0, 1, 1.7e308]),
    "point": np.array([2.0, 2, 2]),
}


@pytest.fixture(autouse=True)
def small_pieces(retune):
    retune(queue, BYTES_PER_THREAD=1)
    retune(cpu, MIN_PART_SAMPLES=100, MIN_MEASURED_SAMPLES=0, MIN_RANGE_BINS=10)
    with shoal.options(threads=3):
        yield


def around(edges):
    beside = (np.nextafter(edges, end) for end in (-np.inf, np.inf))
    return np.concatenate(
        [edges, *beside, edges[1:] / 2 + edges[:-1] / 2, [np.nan, np.inf, -np.inf]]
    )


def counted(x, edges):
    x = x[(x >= edges[0]) & (x <= edges[-1])]
    return np.bincount(np.searchsorted(edges[1:-1], x, "right"), minlength=len(edges) - 1)


@pytest.mark.parametrize("ends", RANGES)
def test_values_beside_equal_edges(ends):
    for bins in (1, 2, 3, 10, 499, 30000):
        edges = np.linspace(*ends, bins + 1)
        hist, found = shoal.histogram(x := around(edges), bins, ends)
        assert found.tobytes() == edges.tobytes()
        np.testing.assert_array_equal(hist, counted(x, edges))


@pytest.mark.parametrize("ends", RANGES)
def test_a_guess_is_not_trusted_near_an_edge(ends):
    """A block stops guessing at its first close call, so each value gets a block of its own."""
    for bins in (1, 7, 30000):
        edges = np.linspace(*ends, bins + 1)
        near = (
            edges[:: bins // 7 + 1, None]
            + (edges[1] - edges[0]) * np.outer([-1, 1], 0.25 ** np.arange(1, 27)).ravel()
        )
        values = np.concatenate([near.ravel(), around(edges[:: bins // 7 + 1])])
        x = np.full((len(values), BLOCK), np.inf)
        x[:, 0] = values
        with shoal.options(threads=1):
            hist, _ = shoal.histogram(x, bins, ends, flow=True)
        np.testing.assert_array_equal(
            hist[:-1], [(values < edges[0]).sum(), *counted(values, edges)]
        )


@pytest.mark.parametrize("edges", EDGES.values(), ids=EDGES)
def test_values_beside_explicit_edges(edges):
    x = around(edges)
    np.testing.assert_array_equal(shoal.histogram(x, edges)[0], counted(x, edges))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_dimensions_of_both_kinds(dtype):
    sample = np.random.default_rng(0).normal(0, 3, (3001, 3)).astype(dtype)
    bins, ranges = [7, [-5, -1, 0, 0.5, 9], 1], [(-4, 3), None, (-6, 6)]
    expected = np.histogramdd(sample.astype(float), bins, ranges)[0]
    for given in (sample, list(sample.T)):
        np.testing.assert_array_equal(shoal.histogramdd(given, bins, ranges)[0], expected)


@pytest.mark.parametrize(("slices", "length"), [(300, 3), (3, 2000), (2, 0)])
def test_slices_have_their_own_histograms(slices, length):
    x = np.random.default_rng(0).normal(size=(slices, length))
    hist, edges = shoal.histogram(x, 5, (-1, 1), axis=1)
    np.testing.assert_array_equal(hist, [counted(row, edges) for row in x])


@pytest.mark.parametrize("length", [20, 300, 9000])
def test_sums_do_not_depend_on_threads(length):
    rng = np.random.default_rng(0)
    ids, weights = rng.integers(-2, length + 2, 10001), rng.normal(size=10001)
    ids[3000:6000] = 7
    results = []
    for count in (1, 3, 50):
        with shoal.options(threads=count, deterministic=True):
            results.append(shoal.bincount(ids, weights, length=length))
    assert len({result.tobytes() for result in results}) == 1
    expected = np.bincount(ids + 2, weights, length + 2)[2 : length + 2]
    for result in (results[0], shoal.bincount(ids, weights, length=length)):
        np.testing.assert_allclose(result, expected, atol=1e-10)


def test_a_histogram_whose_bins_are_prefetched():
    length = MIN_PREFETCHED_BYTES // 8
    ids = np.random.default_rng(0).integers(-length, 2 * length, 5001)
    expected = np.bincount(ids + length, minlength=2 * length)[length : 2 * length]
    np.testing.assert_array_equal(shoal.bincount(ids, length=length), expected)


def test_the_maximum_is_found_in_any_part():
    for at in (0, 5000, 20000):
        ids = np.ones(20001, np.uint64)
        ids[at] = 5000
        np.testing.assert_array_equal(shoal.bincount(ids), np.bincount(ids.astype(int)))
        ids[at] = 2**63
        with pytest.raises(shoal.InvalidProblemError):
            shoal.bincount(ids)
    assert shoal.bincount(np.array([-3, -1])).size == 0


@pytest.mark.large
def test_counts_pass_32_bits():
    with shoal.options(threads=1):
        assert shoal.bincount(np.zeros(2**31 + 8, np.uint8)).tolist() == [2**31 + 8]


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
def test_one_program_of_bincount_serves_every_length(convert):
    for minlength in 0, 7, 1023, 1024:
        for greatest in -3, 0, 6, 1023, 1024, 5000, 5:
            ids = np.array([greatest, -1, greatest // 2, greatest])
            counts = shoal.bincount(convert(ids), minlength=minlength)
            assert counts.tolist() == np.bincount(ids[ids >= 0], minlength=minlength).tolist()
