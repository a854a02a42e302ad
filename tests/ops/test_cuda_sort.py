"""The GPU's sorts, selections, `unique` and `group` on both sides of their thresholds."""

from unittest.mock import Mock

import numpy as np
import pytest

import shoal
from shoal._core import dtypes
from shoal._core.dtypes import INT32, INT64
from shoal._ops.grouping.op import GROUP, Group
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.op import SORT as PRIMITIVE, Sort
from shoal._ops.unique.cuda import tuning as unique_tuning
from shoal._ops.unique.op import UNIQUE as DISTINCT, Unique
from shoal._runtime.devices import DEVICES
from tests.cases.sort.inputs import keys
from tests.cases.sort.reference import ARGSORT, KTHVALUE, SORT, TOPK
from tests.cases.unique.reference import CONSECUTIVE, SWITCHES, UNIQUE
from tests.support.checks import assert_matches, bits
from tests.support.launches import h100, launches, spec, steps

pytestmark = pytest.mark.backends("emulator", "cuda")
EVERYTHING = dict.fromkeys(SWITCHES, True)


def check(backend, function, x, **options):
    assert_matches(backend, function(x=backend.array(x), **options), function, {"x": x, **options})


def mixed_slices(rng, length, dtype, kinds=("bits", "close", "specials")):
    """Return a batch of slices that need different radix passes."""
    return np.stack([keys(rng, kind, [length], dtype) for kind in kinds])


def chosen(backend, dtype, length, k=None):
    params, props = Sort(False, INT64, k=k), DEVICES[backend.device].props
    return launches(props, PRIMITIVE, params, spec(dtype, 3, length))


@pytest.fixture
def many_sms(backend):
    """Give the emulator enough multiprocessors to spread small problems over several blocks."""
    if backend.name == "emulator":
        gpu = DEVICES[backend.device]
        gpu.props = gpu.props._replace(multiprocessors=40)


@pytest.fixture(params=["fused", "unfused"])
def onesweep(request, retune, many_sms):
    """Send slices of a few thousand keys to Onesweep, in tiles of 512."""
    tiles = ((256, 2),) if request.param == "fused" else ()
    retune(tuning, BLOCK_SHAPES=(), COUNTING_LENGTH=0, SWEEP_ITEMS=2, FUSED_TILES=tiles)


@pytest.fixture
def long_slices(retune):
    """Send slices of a few thousand keys to the kernels that serve the longest ones."""
    retune(tuning, BLOCK_SHAPES=(), SWEEP_ITEMS=2, FUSED_TILES=(), BLOCK_SELECT_K=0)
    retune(tuning, SELECT_UNSPLIT_LENGTH=512, SELECT_PART_LENGTH=256, GROUPED_LENGTH=0)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
@pytest.mark.parametrize(
    "shape", [(1, 65, 129), (2, 3, 1400), (2, 700, 5), (300, 3, 5), (3, 1, 7), (3, 9, 2, 1, 33)]
)
def test_an_axis_is_moved_in_tiles_of_any_shape(backend, shape, dtype):
    check(backend, SORT, keys(np.random.default_rng(0), "bits", shape, dtype), axis=1)


def test_lengths_around_each_change_of_kernel(backend):
    thresholds = steps(lambda length: chosen(backend, "float32", length), 1, 20_000)
    assert len(thresholds) > len(tuning.BLOCK_SHAPES)
    rng = np.random.default_rng(0)
    for length in (size + more for size in thresholds for more in (-1, 0)):
        check(backend, SORT, mixed_slices(rng, length, "float32"), descending=length % 2 == 0)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("length", [16, 33, 511, 1024])
def test_ties_in_the_leading_bits(backend, dtype, length):
    """Short runs of ties need a few odd-even rounds, and long ones need the network again."""
    rng, size = np.random.default_rng(length), np.dtype(dtype).itemsize
    for run in (2, 6, 40):
        pool = bits(keys(rng, "bits", [length // run + 1], dtype))
        noise = rng.integers(0, 8, (5, length)) << rng.integers(0, 8 * size - 27, (5, length))
        check(backend, SORT, (rng.choice(pool, (5, length)) ^ noise.astype(f"u{size}")).view(dtype))


@pytest.mark.parametrize("length", [100, 1024, 1025])
@pytest.mark.parametrize("k", [3, 4, 15, 16, 31, 32])
def test_k_around_each_top_k_network(backend, length, k):
    rng = np.random.default_rng(k)
    for kind in ("distinct", "close", "bits"):
        x = keys(rng, kind, (3, length), "float32")
        check(backend, TOPK, x, k=k)
        check(backend, KTHVALUE, x, k=k)


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "int64"])
@pytest.mark.parametrize("length", [1535, 1536, 1537])
def test_onesweep_around_a_whole_number_of_tiles(backend, onesweep, dtype, length):
    rng = np.random.default_rng(length)
    x = mixed_slices(rng, length, dtype, ("bits", "close", "constant", "specials", "ties"))
    check(backend, SORT, x, descending=length % 2 == 0)
    check(backend, ARGSORT, x)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_the_largest_tiles(backend, retune, dtype):
    retune(tuning, SWEEP_LARGE_COUNT=0, FUSED_TILES=())
    x = keys(np.random.default_rng(0), "bits", [tuning.SWEEP_LARGE_LENGTH + 1], dtype)
    check(backend, SORT, x)


@pytest.mark.parametrize("dtype", ["float16", "float32", "uint64"])
@pytest.mark.parametrize("k", [1, 2, 23, 24, 1025, 2999, 3000])
def test_selection_from_split_slices(backend, long_slices, dtype, k):
    rng = np.random.default_rng(k)
    x = mixed_slices(rng, 3000, dtype, ("bits", "close", "constant", "specials", "descending"))
    check(backend, TOPK, x, k=k, largest=k % 2 == 0)
    check(backend, KTHVALUE, x, k=k)


@pytest.mark.parametrize("k", [1, 60, 200])
def test_selection_around_each_change_of_kernel(backend, k, retune):
    retune(tuning, BLOCK_SELECT_K=0)
    thresholds = steps(lambda length: chosen(backend, "float32", length, k), 1024, 30_000)
    assert thresholds
    rng = np.random.default_rng(k)
    for length in (size + more for size in thresholds for more in (-1, 0)):
        x = mixed_slices(rng, length, "float32")
        x[0, -1] = np.nan  # in the last group, which is not whole
        check(backend, TOPK, x, k=k)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
@pytest.mark.parametrize("k", [1, 50, tuning.BLOCK_SELECT_K])
@pytest.mark.parametrize(
    "length", [1025, tuning.BLOCK_SELECT_UNCUT_LENGTH, tuning.BLOCK_SELECT_UNCUT_LENGTH + 1]
)
def test_block_select_from_slices_and_from_pieces(backend, many_sms, dtype, k, length):
    assert len(chosen(backend, dtype, length, k)) == 1 + (length > tuning.BLOCK_SELECT_UNCUT_LENGTH)
    rng = np.random.default_rng(k)
    x = mixed_slices(rng, length, dtype, ("bits", "constant", "specials", "descending"))
    check(backend, TOPK, x, k=k, largest=length % 2 == 0)
    check(backend, KTHVALUE, x, k=k)


def check_group(backend, ids, limit):
    """Check the clamped ids, the sorted ids and the order that a `Groups` holds."""
    clamped = np.array([min(max(each, -1), limit) for each in ids.tolist()], "int64")
    bins = np.where(clamped < 0, limit, clamped)
    grouped, _ = shoal.group(backend.array(ids), limit)._flatten()
    expected = clamped, np.sort(bins), np.argsort(bins, kind="stable")
    np.testing.assert_array_equal(backend.numpy(grouped), expected)


def stray_ids(rng, length, limit, dtype):
    """Return a mix of uniform ids, one frequent id, and a few from the dtype's whole range."""
    most = min(limit, np.iinfo(dtype).max)
    ids = np.where(rng.random(length) < 0.7, rng.integers(0, most + 1, length), most // 2)
    strays = keys(rng, "mixed", [length], dtype)
    return np.where(rng.random(length) < 0.1, strays, ids.astype(dtype))


@pytest.mark.parametrize("dtype", ["int8", "int64"])
@pytest.mark.parametrize(
    ("length", "limit"), [(1, 0), (33, 1), (1281, 1023), (1280, 1024), (9001, 300), (99, 50_000)]
)
def test_counting_sort_of_few_ids(backend, many_sms, dtype, length, limit):
    check_group(backend, stray_ids(np.random.default_rng(length), length, limit, dtype), limit)


def test_ids_around_the_limits_of_the_counting_sort(backend):
    props, rng = DEVICES[backend.device].props, np.random.default_rng(0)

    def counted(length, limit):
        return len(launches(props, GROUP, Group(limit), spec("int64", length))) == 1

    (length,) = steps(lambda length: counted(length, 500), 1, 2**20)
    (limit,) = steps(lambda limit: counted(500, limit), 1, 2**20)
    for sizes in (length - 1, 500), (length, 500), (500, limit - 1), (500, limit):
        check_group(backend, stray_ids(rng, *sizes, "int64"), sizes[1])


@pytest.mark.parametrize("limit", [0, 255, 256, 2**16 - 1, 2**16, 2**24, 2**40])
def test_id_limits_around_each_extra_radix_pass(backend, onesweep, limit):
    check_group(backend, stray_ids(np.random.default_rng(0), 1537, limit, "int64"), limit)
    check_group(backend, np.full(513, 7, "int64"), limit)


@pytest.mark.parametrize(
    ("primitive", "params", "x", "count"),
    [
        (PRIMITIVE, Sort(False, INT64), spec("float32", 1, 4000), 1),
        (PRIMITIVE, Sort(False, INT64), spec("int64", 1, 10**6), 2),
        (PRIMITIVE, Sort(True, INT64, k=8), spec("float32", 8000, 256), 1),
        (PRIMITIVE, Sort(True, INT64, k=50), spec("float32", 1, 4000), 1),
        (PRIMITIVE, Sort(True, INT64, k=50), spec("float32", 1, 10**6), 2),
        (GROUP, Group(12_000), spec("int64", 70_000), 1),
        (GROUP, Group(10**6), spec("int64", 10**6), 2),
        (DISTINCT, Unique(False, False, 4000, INT64, True, padded=False), spec("int64", 4000), 2),
    ],
)
def test_small_inputs_take_few_launches_and_clear_nothing(primitive, params, x, count):
    (algorithm,), queue = primitive.candidates(h100(), params, [x]), Mock()
    algorithm.run(queue, 0, 0, *[0] * len(primitive.infer(params, x)))
    assert [call[0] for call in queue.method_calls] == ["launch"] * count


def test_64_bit_counters(backend, long_slices, retune):
    retune(dtypes, INT32_COUNTER_LIMIT=-1)
    x = mixed_slices(np.random.default_rng(0), 3000, "float32")
    check(backend, SORT, x, index_dtype="int32")
    check(backend, TOPK, x, k=5)
    check(backend, KTHVALUE, x, k=1500)
    check(backend, UNIQUE, x, **EVERYTHING)


@pytest.mark.parametrize("dtype", ["int8", "float32", "int64"])
@pytest.mark.parametrize("spread", ["constant", "specials", "few", "distinct", "late_distinct"])
def test_hash_table_holds_or_gives_up(backend, retune, dtype, spread):
    retune(unique_tuning, MIN_HASH_LENGTH=1000, CACHE_ENTRIES=16)
    rng, length = np.random.default_rng(0), 13_001
    x = keys(rng, spread if spread in ("constant", "specials") else "bits", [length], dtype)
    if spread == "few":
        x = rng.choice(x[:700], length)
    if spread == "late_distinct":  # a sample finds repeats, and then the table fills
        x[: length // 2] = 0
    check(backend, UNIQUE, x, **EVERYTHING)
    check(backend, UNIQUE, x)
    for size in (5, 2000):
        check(backend, UNIQUE, x, **EVERYTHING, size=size, fill_value=7)


@pytest.mark.parametrize("length", [8191, 8192, 8193, 280_000])
def test_runs_across_tiles(backend, length):
    rng = np.random.default_rng(length)
    x = np.repeat(keys(rng, "specials", [length], "float32"), rng.zipf(1.5, length).clip(0, 9))
    x[length // 3 : length // 2] = 5
    check(backend, CONSECUTIVE, x[:length], **EVERYTHING)


def test_rows_sorted_by_long_columns(backend, onesweep):
    x = keys(np.random.default_rng(0), "ties", (3000, 3), "int64")
    check(backend, UNIQUE, x, axis=0, **EVERYTHING)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("shape", [(2**16, 1024), (2**13, 2**13), (2**11, 2**15), (1, 2**26)])
def test_workspace_is_about_one_copy_of_keys_and_indices(dtype, shape):
    x = spec(dtype, *shape)
    (algorithm,) = PRIMITIVE.candidates(h100(), Sort(False, INT32), [x])
    assert algorithm.workspace_bytes <= 1.1 * (x.nbytes + 4 * 2**26)
