"""The GPU's sort of long slices by buckets, and the slices that it leaves to the radix passes."""

import numpy as np
import pytest

from shoal._core.dtypes import INT32
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.op import SORT as PRIMITIVE, Sort
from shoal._runtime.cuda.queue import Queue
from tests.cases.sort.inputs import KINDS, keys, specials
from tests.cases.sort.reference import ARGSORT, SORT, TOPK
from tests.cases.unique.reference import SWITCHES, UNIQUE
from tests.support.checks import assert_matches
from tests.support.launches import h100, spec

pytestmark = pytest.mark.backends("emulator", "cuda")
LENGTH, CAPACITY = 5001, 1280


def check(backend, function, x, **options):
    assert_matches(backend, function(x=backend.array(x), **options), function, {"x": x, **options})


@pytest.fixture(params=[1, 2], ids=["one_pass", "two_passes"])
def passes(request, retune):
    """Send slices of a few thousand keys to buckets that take this many passes."""
    lengths = dict.fromkeys((4, 8), {1: CAPACITY // 4, 2: 7}[request.param])
    retune(tuning, BLOCK_SHAPES=(), FUSED_TILES=(), SWEEP_ITEMS=4, BUCKETS_COUNT={4: 0, 8: 0})
    retune(tuning, BUCKET_THREADS=256, BUCKET_ITEMS={4: 5, 8: 5}, BUCKET_BIN_VECTORS=1)
    retune(tuning, BUCKET_LENGTH=lengths, MAX_BUCKET_LENGTH=lengths)
    return request.param


@pytest.fixture
def only_buckets(passes, monkeypatch):
    """Drop the passes over the keys' bytes, so that a slice which needs them comes out wrong."""
    launch = Queue.launch

    def launch_unless_radix(queue, each, *args):
        if each.kernel.name != "sort_pass":
            launch(queue, each, *args)

    monkeypatch.setattr(Queue, "launch", launch_unless_radix)


def spread(rng, dtype, length=LENGTH):
    """Return normal floats, or integers from the dtype's whole range."""
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=length).astype(dtype)
    return keys(rng, "bits", [length], dtype)


def with_strays(rng, x):
    """Replace one value in fifty with an extreme, a zero or a NaN."""
    return np.where(rng.random(len(x)) < 0.02, rng.choice(specials(x.dtype.name), len(x)), x)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint64"])
@pytest.mark.parametrize("descending", [False, True])
def test_spread_slices_need_only_the_passes_over_buckets(backend, only_buckets, dtype, descending):
    rng = np.random.default_rng(0)
    x = spread(rng, dtype)
    if x.dtype.kind == "f":
        skewed, zeros = np.exp(4 * x), np.where(abs(x) < 0.005, 0 * x, x)
    else:
        skewed, zeros = (
            x >> rng.integers(0, 6, LENGTH).astype(dtype),
            x // 4 + np.iinfo(dtype).max // 2,
        )
    repeated = rng.choice(x[:2000], LENGTH), rng.choice(x[:100], LENGTH)
    x = np.stack([x, np.sort(x), skewed, zeros, *repeated, with_strays(rng, x)])
    check(backend, SORT, x, descending=descending)


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_a_common_prefix_with_outliers_needs_only_buckets(backend, only_buckets, dtype):
    rng = np.random.default_rng(0)
    x = (2**50 + rng.integers(0, 2**40, LENGTH)).astype(dtype)
    check(backend, SORT, with_strays(rng, x))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("loop_length", [0, 2 * LENGTH])
def test_each_slice_takes_buckets_or_radix_passes(backend, retune, passes, dtype, loop_length):
    retune(tuning, SWEEP_LOOP_LENGTH=dict.fromkeys((4, 8), loop_length))
    rng = np.random.default_rng(0)
    x = spread(rng, dtype)
    # One value fills less than a tile, a little more, and so much that a sample shows it.
    copies = CAPACITY // 2, CAPACITY + 1, LENGTH // 2
    frequent = [rng.permutation(np.where(np.arange(LENGTH) < n, x[0], x)) for n in copies]
    x = np.stack([x, *frequent, *(keys(rng, kind, [LENGTH], dtype) for kind in KINDS)])
    check(backend, SORT, x, index_dtype="int32")
    check(backend, ARGSORT, x, descending=True)


def test_buckets_carry_the_payloads_of_other_operations(backend, passes):
    rng = np.random.default_rng(0)
    x = with_strays(rng, rng.choice(spread(rng, "float32"), LENGTH))
    check(backend, TOPK, x, k=LENGTH - 99)
    check(backend, UNIQUE, x)
    rows = np.stack([rng.choice(spread(rng, "float32", n), LENGTH) for n in (2000, 100)], 1)
    check(backend, UNIQUE, rows, axis=0, **dict.fromkeys(SWITCHES, True))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_the_largest_tiles_with_and_without_buckets(backend, retune, dtype):
    retune(tuning, SWEEP_LARGE_COUNT=0, FUSED_TILES=(), BUCKETS_COUNT={4: 0, 8: 0})
    rng, length = np.random.default_rng(0), tuning.SWEEP_LARGE_LENGTH + 1
    x = spread(rng, dtype, length)
    check(backend, SORT, np.stack([x, np.where(np.arange(length) < 20_000, x[0], x)]))


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_buckets_are_tried_only_for_large_inputs_whose_counters_fit(arch, dtype):
    def tries(length):
        (algorithm,) = PRIMITIVE.candidates(h100(arch), Sort(False, INT32), [spec(dtype, length)])
        return "buckets" in algorithm.name

    assert not tries(2**19)
    assert not tries(2**28)
    assert tries(2**26) == (arch != "sm_75")
