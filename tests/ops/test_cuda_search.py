"""The GPU's searches through a shared tree and through each depth of index."""

import numpy as np
import pytest

import shoal
from shoal._ops.search.cuda import tuning
from tests.support.memory import Guarded

pytestmark = pytest.mark.backends("emulator", "cuda")


@pytest.fixture(autouse=True)
def small_trees(retune):
    retune(tuning, MIN_QUERIES=1, MIN_SLICE_QUERIES=1, MAX_ELEMENTS_PER_QUERY=10**6)
    retune(tuning, MAX_TREE_BYTES=64)


def with_duplicates(rng, shape, dtype):
    extremes = [-np.inf, -0.0, 0.0, np.inf, np.nan] if "float" in dtype else [-(2**63), 2**63 - 1]
    values = rng.integers(-300, 300, shape).astype(dtype)
    return np.where(rng.random(shape) < 0.1, rng.choice(np.array(extremes, dtype), shape), values)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("length", [1, 2, 8, 9, 16, 17, 127, 128, 129, 1024, 1025, 9001])
def test_lengths_beside_each_level(backend, side, dtype, length):
    rng = np.random.default_rng(length)
    seqs = np.sort(with_duplicates(rng, (2, length), dtype))
    queries = with_duplicates(rng, (2, 4500), dtype)
    expected = [np.searchsorted(*row, side) for row in zip(seqs, queries, strict=True)]
    result = shoal.searchsorted(backend.array(seqs), backend.array(queries), side)
    np.testing.assert_array_equal(backend.numpy(result), expected)


@pytest.mark.parametrize("length", [5, 3000])
def test_sorter(backend, length):
    seq, queries = (with_duplicates(np.random.default_rng(n), n, "float32") for n in (length, 900))
    arrays = backend.arrays({"sorted_seq": seq, "values": queries, "sorter": np.argsort(seq)})
    result = backend.numpy(shoal.searchsorted(**arrays))
    np.testing.assert_array_equal(result, np.searchsorted(np.sort(seq), queries))


@pytest.mark.parametrize("length", [7, 1001])
def test_an_unsorted_sequence_gives_positions_within_it(backend, length):
    seq, queries = (with_duplicates(np.random.default_rng(n), n, "float32") for n in (length, 900))
    result = backend.numpy(shoal.searchsorted(Guarded(backend, seq).array, backend.array(queries)))
    assert 0 <= result.min() <= result.max() <= length


@pytest.fixture
def partitioned(retune):
    retune(tuning, MIN_PARTITIONED_QUERIES=2, MIN_PARTITIONED_BYTES=1, MIN_BUCKETS=8)
    retune(tuning, MAX_PARTITIONED_ELEMENTS_PER_QUERY=10**6, MAX_TREE_BYTES=256, MAX_BUCKETS=64)
    retune(tuning, PARTITION_SHAPE=(64, 16, 1))


@pytest.mark.parametrize(
    ("side", "dtype", "index_dtype"),
    [("left", "float32", "int64"), ("right", "float32", "int32"), ("right", "int64", "int32")],
)
@pytest.mark.parametrize("length", [1, 512, 513, 40_001])
@pytest.mark.parametrize("order", ["random", "skewed", "sorted"])
def test_partitioned_queries(backend, partitioned, side, dtype, index_dtype, length, order):
    rng = np.random.default_rng(length)
    seq, queries = np.sort(with_duplicates(rng, length, dtype)), with_duplicates(rng, 9001, dtype)
    if order == "skewed":  # One bucket is shared among blocks.
        queries[2000:4500] = 7
    if order == "sorted":  # The tree search takes over.
        queries.sort()
    arrays = backend.array(seq), backend.array(queries)
    result = shoal.searchsorted(*arrays, side, index_dtype=index_dtype)
    np.testing.assert_array_equal(backend.numpy(result), np.searchsorted(seq, queries, side))


@pytest.mark.parametrize("side", ["left", "right"])
def test_partitioned_queries_with_a_sorter_and_beyond_the_dtype(backend, partitioned, side):
    rng = np.random.default_rng(0)
    seq = rng.integers(0, 9000, 5000).astype("uint64")
    queries = rng.integers(-900, 9900, 3001)
    arrays = backend.arrays({"sorted_seq": seq, "values": queries, "sorter": np.argsort(seq)})
    expected = np.searchsorted(np.sort(seq).astype("int64"), queries, side)
    np.testing.assert_array_equal(backend.numpy(shoal.searchsorted(**arrays, side=side)), expected)


def test_partitioned_queries_in_an_unsorted_sequence_stay_within_it(backend, partitioned):
    seq, queries = (with_duplicates(np.random.default_rng(n), n, "float32") for n in (9001, 900))
    arrays = Guarded(backend, seq).array, backend.array(queries)
    result = backend.numpy(shoal.searchsorted(*arrays))
    assert 0 <= result.min() <= result.max() <= len(seq)
