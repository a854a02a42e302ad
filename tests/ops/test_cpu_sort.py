"""Each CPU algorithm for sorting, selection and `unique`, on both sides of its thresholds."""

import functools
import importlib

import ml_dtypes
import numpy as np
import pytest

import shoal
from shoal._ops.sort.cpu import algorithms, tuning
from shoal._ops.unique.cpu import tuning as unique_tuning
from shoal._runtime.cpu import queue

pytestmark = pytest.mark.backends("cpu")

# One dtype of each width, and of each key encoding.
DTYPES = pytest.mark.parametrize("dtype", ["uint8", ml_dtypes.bfloat16, "float32", "int64"])
WIDE = pytest.mark.parametrize("dtype", ["float32", "int64"])
RADIX, HASHED = 5000, 1000


@pytest.fixture(autouse=True)
def small_thresholds(retune):
    """Lower the thresholds, so that short inputs reach every algorithm and every thread."""
    retune(queue, BYTES_PER_THREAD=1)
    retune(tuning, MIN_RADIX_LENGTH=RADIX, MIN_INTEGER_RADIX_LENGTH=RADIX)
    retune(unique_tuning, MIN_HASHED_ELEMENTS=HASHED, MIN_TABLE_ELEMENTS=HASHED)


def patterns(dtype, length):
    """Return one slice for each pattern that some kernel treats specially."""
    rng, dtype = np.random.default_rng(length), np.dtype(dtype)
    bits = rng.integers(0, 256, (length, dtype.itemsize), np.uint8).view(dtype)[:, 0]
    small = rng.integers(0, 100, length).astype(dtype)
    rising = bits[np.argsort(ranks(bits), kind="stable")]
    if dtype.kind in "iu":
        extremes = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
    else:
        extremes = np.array([-np.inf, np.inf, np.nan, -np.nan, 0.0, -0.0], dtype)
    special = rng.choice(extremes, length)
    # Keys that differ only in bits that a key-index pair drops.
    near = rng.choice(bits[:5], length)
    near.view(np.uint8)[:: dtype.itemsize] = rng.integers(0, 256, length)
    return np.stack(
        [
            *(bits, small, special, near, rising, rising[::-1], np.roll(rising, 1)),
            np.sort(small)[::-1],
            np.full(length, bits[0]),
            rng.choice(bits[:3], length),
            np.where(rng.random(length) < 0.01, special, small),
        ]
    )


def ranks(x):
    """Return integers that compare as the elements of `x` do."""
    with np.errstate(invalid="ignore"):
        exact = x if x.dtype.kind in "iu" else x.astype(np.float64)
    return np.unique(exact, return_inverse=True)[1].reshape(x.shape)


def assert_selected(result, x, expected):
    np.testing.assert_array_equal(result.indices, expected)
    assert result.values.tobytes() == np.take_along_axis(x, expected, -1).tobytes()


def check_sorts(x, ks=(), index_dtype="int32"):
    keys = ranks(x)
    rising, falling = (np.argsort(sign * keys, kind="stable") for sign in (1, -1))
    for descending, order in enumerate((rising, falling)):
        assert_selected(shoal.sort(x, descending=descending, index_dtype=index_dtype), x, order)
        for k in ks:
            result = shoal.topk(x, k, largest=descending, index_dtype=index_dtype)
            assert_selected(result, x, order[..., :k])
    np.testing.assert_array_equal(shoal.argsort(x, index_dtype=index_dtype), rising)
    for k in ks:
        result = shoal.kthvalue(x, k, index_dtype=index_dtype)
        np.testing.assert_array_equal(result.indices, rising[..., k - 1])


def some_ranks(length):
    """Return the extreme ranks, the median, and both sides of each threshold on `k`."""
    most = length // (tuning.MIN_BLOCKS_PER_RANK * tuning.BLOCK_LANES)
    edges = tuning.MAX_SELECTION_SORT_RANKS, tuning.MAX_SELECTION_SORT_RANKS + 1, most, most + 1
    return {k for k in (1, *edges, length // 2, length - 1, length) if 1 <= k <= length}


@DTYPES
@pytest.mark.parametrize("length", [1, 2, 3, 24, 25, 32, 33, 64, 65, 129, 191, 192, 512, 513, 9001])
def test_slices_sorted_by_one_thread(dtype, length):
    with shoal.options(threads=3):
        check_sorts(patterns(dtype, length), some_ranks(length))


@DTYPES
@pytest.mark.parametrize(("length", "count"), [(RADIX - 1, 2), (RADIX, 1), (30_011, 7)])
def test_slices_sorted_by_all_threads(dtype, length, count):
    with shoal.options(threads=count):
        for x in patterns(dtype, length):
            check_sorts(x, some_ranks(length))


@DTYPES
@pytest.mark.parametrize(
    "length", [2, 24, 25, tuning.MAX_SHORT_LENGTH, tuning.MAX_SHORT_LENGTH + 1]
)
def test_groups_of_short_slices(dtype, length):
    most = min(tuning.MAX_SELECTED_BYTES // np.dtype(dtype).itemsize, length // 3)
    with shoal.options(threads=3):
        check_sorts(np.tile(patterns(dtype, length), (7, 1)), {1, max(most, 1), most + 1})


@DTYPES
@pytest.mark.parametrize(
    ("before", "length", "after"),
    [
        ((), 3, (77,)),
        ((7,), 40, (11,)),
        ((11,), 300, (1, 3)),
        ((), 1001, (5, 11)),
        ((), RADIX, (2,)),
    ],
)
def test_columns_match_rows(dtype, before, length, after, retune):
    retune(tuning, RADIX_SLICES_CAP=1)
    rows = np.resize(patterns(dtype, length), (*before, *after, length))
    x, axis = np.moveaxis(rows, -1, len(before)).copy(), len(before)
    with shoal.options(threads=3):
        for function, *k in [shoal.sort], [shoal.topk, 2], [shoal.topk, 0], [shoal.kthvalue, 3]:
            for found, wanted in zip(function(x, *k, axis), function(rows, *k), strict=True):
                wanted = np.moveaxis(wanted, -1, axis) if wanted.ndim == x.ndim else wanted
                assert (found.shape, found.tobytes()) == (wanted.shape, wanted.tobytes())
        order = np.moveaxis(shoal.argsort(rows), -1, axis)
        np.testing.assert_array_equal(shoal.argsort(x, axis), order)


@pytest.mark.parametrize("shape", [(2, 0, 3), (2, 200, 0), (0, 200, 3), (2, 5, 0)])
def test_empty_columns(shape):
    assert [each.shape for each in shoal.sort(np.zeros(shape, np.float32), 1)] == [shape] * 2


@WIDE
def test_batched_radix_sort_keeps_its_pairs_in_the_output(dtype):
    length = RADIX * tuning.RADIX_SLICES_CAP
    check_sorts(patterns(dtype, length), [length // 3], "int64")


@WIDE
@pytest.mark.parametrize("length", [300, RADIX])
def test_wide_indices_leave_a_pair_few_key_bits(dtype, length, monkeypatch):
    monkeypatch.setattr(algorithms, "index_bits", lambda length: 50)
    for x in patterns(dtype, length):
        check_sorts(x, some_ranks(length))


@pytest.mark.parametrize("length", [100, RADIX])
def test_key_range_that_grows_when_low_bits_are_dropped(length):
    check_sorts(np.resize(np.array([2**63 - 5, -2, 7]), length))


def test_a_processor_that_cannot_permute_a_vector(monkeypatch, tmp_path, fresh_kernels):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("shoal._runtime.cpu.lib.lanes.has_feature", lambda name: False)
    check_sorts(patterns("float32", 2000), [700])


@pytest.mark.parametrize("register_pairs", [4, 8])
def test_the_network_on_each_width_of_register(
    register_pairs, monkeypatch, tmp_path, fresh_kernels
):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    bitonic = importlib.import_module("shoal._ops.sort.cpu.kernels.bitonic")
    monkeypatch.setattr(bitonic, "REGISTER_PAIRS", register_pairs)
    for length in 32, 500:
        check_sorts(patterns("float32", length))


def check_unique(x, consecutive, size=None):
    count, keys = len(x), ranks(x).reshape(len(x), -1)
    if consecutive:
        keys = np.cumsum(np.r_[True, (keys[1:] != keys[:-1]).any(1)])[:, None]
    _, first, inverse, counts = np.unique(keys, True, True, True, axis=0)
    values = x[first]
    if size is not None:
        spare = np.ones(size, int)
        values = np.concatenate([values, np.full((size, *x.shape[1:]), 7, x.dtype)])[:size]
        first, counts = np.r_[first, count * spare][:size], np.r_[counts, 0 * spare][:size]
    function = shoal.unique_consecutive if consecutive else shoal.unique
    function = functools.partial(function, x, axis=0, size=size, fill_value=7)
    result = function(return_index=True, return_inverse=True, return_counts=True)
    assert result[0].tobytes() == function().tobytes() == values.tobytes()
    for found, expected in zip(result[1:], (first, inverse.ravel(), counts), strict=True):
        np.testing.assert_array_equal(found, expected)


@DTYPES
@pytest.mark.parametrize("consecutive", [False, True])
@pytest.mark.parametrize(
    ("length", "count"),
    [(1, 1), (64, 2), (65, 2), (HASHED - 1, 100), (HASHED, 1), (RADIX + 1, 3)],
)
def test_distinct_elements(dtype, consecutive, length, count):
    with shoal.options(threads=count):
        for x in patterns(dtype, length):
            for size in None, 0, 50:
                check_unique(x, consecutive, size)


@WIDE
@pytest.mark.parametrize("distinct", [2, 24, 25, 64, 65, RADIX - 1, RADIX])
def test_each_sort_of_the_hash_tables_entries(dtype, distinct):
    x = (np.random.default_rng(0).permutation(8 * RADIX) % distinct << 16).astype(dtype)
    with shoal.options(threads=1):
        check_unique(x, False)


@WIDE
@pytest.mark.parametrize("distinct", [400, 600, 3000])
def test_tables_that_fill_although_the_sample_repeats(dtype, distinct):
    x = np.zeros(4 * HASHED, dtype)
    x[-distinct:] = np.arange(distinct) << 12  # too far apart for a slot each
    x[:: unique_tuning.MIN_SAMPLE_STEP] = 0
    with shoal.options(threads=2):
        check_unique(x, False)


@pytest.mark.parametrize(("dtype", "low"), [("int64", -(2**63)), ("uint64", 2**64 - 2001)])
@pytest.mark.parametrize("span", [2, 600, 1000, 2000, 2001])
def test_direct_address_tables(dtype, low, span):
    """The key ranges allow three tables, then two, then one, and then none."""
    offsets = np.random.default_rng(0).integers(0, span, 4 * HASHED)
    offsets[:2] = span - 1, 0
    with shoal.options(threads=3):
        for size in None, 50:
            check_unique(offsets.astype(dtype) + np.array(low, dtype), False, size)


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
def test_integers_sorted_without_their_positions(dtype):
    for x in patterns(dtype, unique_tuning.MIN_DIGIT_SORT_ELEMENTS + 1):
        found, expected = (each.unique(x, return_counts=True) for each in (shoal, np))
        np.testing.assert_array_equal(found, expected)


def test_a_slot_keeps_the_bits_of_the_first_zero():
    x = np.resize(np.array([1e-7, -0.0, 0.0, -1e-7], np.float16), 4 * HASHED)
    with shoal.options(threads=3):
        check_unique(x, False)


@WIDE
@pytest.mark.parametrize("consecutive", [False, True])
@pytest.mark.parametrize(("length", "width"), [(20, 2), (RADIX, 3), (300, 10)])
def test_distinct_rows(dtype, consecutive, length, width):
    with shoal.options(threads=3):
        for x in patterns(dtype, length * width):
            check_unique(x.reshape(length, width), consecutive)
            check_unique(np.tile(x.reshape(length, width), (2, 1)), consecutive, 50)


def test_padding_that_is_longer_than_one_copy():
    with shoal.options(threads=3):
        check_unique(np.int16([3, 1, 3]), False, 100_003)


@pytest.mark.parametrize(("shape", "counts"), [((0,), [0, 0]), ((0, 3), [0, 0]), ((5, 0), [5, 0])])
def test_empty_inputs(shape, counts):
    _, found = shoal.unique(np.zeros(shape, np.float32), axis=0, size=2, return_counts=True)
    assert found.tolist() == counts
