"""The GPU's bucket sort of ids, at the edges of tiles, buckets and chunks."""

import numpy as np
import pytest

import shoal
from shoal._ops.grouping.cuda import id_sort
from shoal._ops.grouping.op import GROUP, Group
from shoal._ops.segment.cuda import tuning
from shoal._ops.sort.cuda import tuning as sort_tuning
from shoal._runtime.devices import DEVICES
from tests.cases.segment.reference import operation
from tests.support.checks import assert_matches
from tests.support.launches import launches, spec

pytestmark = pytest.mark.backends("emulator", "cuda")
CAPACITY = 64 * 8
PATTERNS = {
    "uniform": lambda rng, rows, count: rng.integers(-1, count + 2, rows),
    "zipf": lambda rng, rows, count: rng.zipf(1.3, rows) * 7919 % (count + 2) - 1,
    "sorted": lambda rng, rows, count: np.sort(rng.integers(0, count + 1, rows)),
    "few": lambda rng, rows, count: rng.integers(0, 5, rows),
    "equal": lambda rng, rows, count: np.full(rows, count // 2),
}


@pytest.fixture(autouse=True)
def _no_kernels_for_small_inputs(retune):
    retune(tuning, SINGLE_LAUNCH_ROWS=-1, SINGLE_LAUNCH_UNSORTED_ROWS=-1)
    retune(sort_tuning, COUNTING_LENGTH=0)


def check(backend, ids, count):
    props = DEVICES[backend.device].props
    kernels = launches(props, GROUP, Group(count), spec(ids.dtype.name, len(ids)))
    assert [kernel.name for kernel in kernels] == ["split_tiles", "sort_buckets"]
    clamped = np.clip(ids.astype("int64"), -1, count)
    keys = np.where(clamped < 0, count, clamped)
    order = np.argsort(keys, kind="stable")
    grouped = backend.numpy(shoal.group(backend.array(ids), count)._array)
    np.testing.assert_array_equal(grouped, [clamped, keys[order], order])


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("count", [0, 1, 63, 64, 4000, 8191])
def test_sizes_beside_each_tile_and_chunk(backend, pattern, count, retune):
    retune(id_sort, THREADS=64, ITEMS=8, MIN_TILE_LENGTH=64, MIN_CHUNK_LENGTH=200)
    retune(id_sort, MIN_SEGMENTS=0)
    rng = np.random.default_rng(count)
    for rows in 1, 65, CAPACITY, CAPACITY + 1, 2 * CAPACITY + 1, 66 * CAPACITY - 1:
        check(backend, PATTERNS[pattern](rng, rows, count), count)


def test_one_id_out_of_order_anywhere(backend):
    for position in 1, 32, 1023, 1024, 1025, 2999:
        ids = np.arange(3000) // 9 + 1
        ids[position] = ids[position - 1] - 1
        check(backend, ids, 400)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64"])
def test_full_blocks(backend, dtype):
    ids = PATTERNS["zipf"](np.random.default_rng(0), 45_000, 7000)
    check(backend, ids.astype(dtype), 7000)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_scalars_are_carried_along(backend, dtype):
    rng = np.random.default_rng(0)
    ids, data = PATTERNS["zipf"](rng, 45_000, 900), rng.integers(-9, 9, 45_000).astype(dtype)
    arguments = {"data": data, "segment_ids": ids, "num_segments": 900, "deterministic": True}
    function = operation("sum", "deterministic")
    assert_matches(backend, function(**backend.arrays(arguments)), function, arguments)


@pytest.mark.parametrize("dtype", ["int16", "int64"])
def test_gather_indices_are_carried_along(backend, dtype):
    rng = np.random.default_rng(0)
    ids, data = PATTERNS["zipf"](rng, 12_000, 900), rng.integers(-9, 9, (50, 8)).astype("float32")
    rows = rng.integers(-5, 55, len(ids)) + rng.choice([0, 0, 2**32, -(2**32)], len(ids))
    arguments = {"data": data, "segment_ids": ids, "num_segments": 900, "deterministic": True}
    arguments["rows"], function = rows.astype(dtype), operation("mean", "deterministic")
    assert_matches(backend, function(**backend.arrays(arguments)), function, arguments)


@pytest.mark.large
@pytest.mark.backends("cuda")
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("count", [1000, 2**20])
def test_more_tasks_than_blocks(backend, pattern, count):
    check(backend, PATTERNS[pattern](np.random.default_rng(0), 2**22 + 1, count), count)
