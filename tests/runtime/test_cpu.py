"""The CPU back end's thread pool, kernel cache and 16-bit floats."""

import ctypes
import mmap
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import shoal
from shoal._ops.segment.cpu import reductions
from shoal._runtime.cpu import pages, queue, threads
from tests.cases.segment import inputs
from tests.cases.segment.reference import OPS, operation
from tests.support.checks import assert_matches
from tests.support.processes import SMALL_CALL, python

pytestmark = pytest.mark.backends("cpu")

HALVES = pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
LARGE_CALL = """
    import numpy as np, shoal
    def call():
        with shoal.options(threads=2):
            sums = shoal.segment_sum(np.ones((1 << 16, 16)), np.arange(1 << 16) >> 15)
        return bool((sums == 1 << 15).all())
"""


def skewed_problem(width, rows=100_000, segments=5000):
    """Return sorted ids with dropped rows, short and empty segments, and one of many chunks."""
    rng = np.random.default_rng(0)
    ids = np.where(rng.random(rows) < 0.7, 77, rng.integers(-3, segments + 3, rows))
    return rng.uniform(0.999, 1.001, (rows, width)), np.sort(ids), segments


@pytest.mark.parametrize("width", [1, 3, 20, 33])
@pytest.mark.parametrize("name", ["segment_sum", "segment_prod", "unsorted_segment_sum"])
def test_same_bits_for_any_number_of_threads(name, width, monkeypatch):
    monkeypatch.setattr(queue, "BYTES_PER_THREAD", 1)
    problem, results = skewed_problem(width), set()
    for count in (1, 2, 3, 7, 500):
        with shoal.options(threads=count, deterministic=True):
            results.add(getattr(shoal, name)(*problem).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("width", [1, 2, 17])
@pytest.mark.parametrize("by_offsets", [False, True])
def test_first_maximum_survives_every_placement_of_chunks(by_offsets, width):
    chunk = max(reductions.MIN_CHUNK_ELEMENTS // width, reductions.MIN_CHUNK_ROWS)
    offsets = np.array([chunk + 1, 2 * chunk - 1, 2 * chunk, 2 * chunk, 5 * chunk, 5 * chunk + 1])
    data = np.full((7 * chunk, width), -np.inf, np.float32)
    data[[3 * chunk, 4 * chunk]] = 1
    ids = np.searchsorted(offsets, np.arange(len(data)), side="right") - 1
    given = {"offsets": offsets} if by_offsets else {"segment_ids": ids, "num_segments": 5}
    values, indices = shoal.segment_max(data, **given, return_indices=True)
    assert values.T.tolist() == [[-np.inf, -np.inf, 0, 1, -np.inf]] * width
    rows = [chunk + 1, 2 * chunk - 1, len(data), 3 * chunk, 5 * chunk]
    assert indices.T.tolist() == [rows] * width


@pytest.mark.parametrize("width", [1, 3, 16, 19])
@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("owned", [False, True])
def test_narrow_rows_meet_in_order_however_they_are_shared(backend, owned, op, width, retune):
    retune(queue, BYTES_PER_THREAD=1)
    retune(reductions, MIN_PART_ROWS=100, MIN_PREFETCHED_BYTES=0 if owned else 1 << 20)
    rng = np.random.default_rng(width)
    ids = rng.choice([-1, 0, 2, 3, 4, 9], 4001, p=[0.1, 0.6, 0.001, 0.1, 0.1, 0.099])
    data = inputs.values(rng, op, (len(ids), width), "float32", len(ids))
    options = {"return_indices": True, "fill_value": 7} if op in ("max", "min") else {}
    if options:
        data[ids == 3] = -np.inf if op == "max" else np.inf
        data[ids == 4] = inputs.with_specials(rng, data[ids == 4])
    function = operation(op, "unsorted")
    arguments = {"data": data, "segment_ids": ids, "num_segments": 6, **options}
    assert_matches(backend, function(**arguments), function, arguments)


@pytest.mark.parametrize("by_offsets", [False, True])
@pytest.mark.parametrize("longest", [3, 70])
def test_scalars_that_share_a_vector_keep_their_order(by_offsets, longest):
    """Runs end in every lane, and tie on zeros of both signs, on the identity and on NaNs."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(0, longest + 1, 1000)
    offsets, ids = np.r_[0, sizes.cumsum()], np.arange(len(sizes)).repeat(sizes)
    given = {"offsets": offsets} if by_offsets else {"segment_ids": ids, "num_segments": len(sizes)}
    choices = np.array([-np.inf, -1, 0.0, -0.0, np.nan, -np.nan], np.float32)
    data = rng.choice(choices, len(ids), p=[0.7, 0.2, 0.04, 0.04, 0.01, 0.01])
    runs = np.split(data, offsets[1:-1])
    rows = np.where(
        sizes, offsets[:-1] + [run.argmax() if len(run) else 0 for run in runs], len(data)
    )
    values, indices = shoal.segment_max(data, **given, return_indices=True)
    np.testing.assert_array_equal(indices, rows)
    assert values.tobytes() == np.append(data, np.float32(0))[rows].tobytes()
    sums = shoal.segment_sum(data, **given)
    np.testing.assert_array_equal(sums, [run.sum() for run in runs])


def test_a_processor_without_masks(monkeypatch, tmp_path, fresh_kernels):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("shoal._runtime.cpu.lib.masked.has_feature", lambda name: False)
    for width in range(17, 33):
        data = np.random.default_rng(width).integers(0, 99, (4, width), np.uint8)
        sums = shoal.unsorted_segment_sum(data, [1, 0, 1, 0], 2, dtype="uint8")
        np.testing.assert_array_equal(sums, [data[1] + data[3], data[0] + data[2]])


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="the system has no huge pages"
)
def test_huge_pages_are_asked_for_inside_an_array_alone():
    memory = mmap.mmap(-1, 2 * pages.MIN_HUGE_BYTES, mmap.MAP_PRIVATE)
    start = np.frombuffer(memory, np.uint8).ctypes.data
    pages.prefer_huge_pages(start + 1, pages.MIN_HUGE_BYTES)
    span = f"{start + mmap.PAGESIZE:x}-{start + pages.MIN_HUGE_BYTES:x}"
    _, mapping = Path("/proc/self/smaps").read_text().split(span)
    assert "hg" in mapping.split("VmFlags:")[1].splitlines()[0].split()


def test_calls_from_several_threads():
    data, ids, segments = skewed_problem(16)
    expected = shoal.segment_sum(data, ids, segments)

    def call(power):
        with shoal.options(threads=3):
            return shoal.segment_sum(data * 2**power, ids, segments) / 2**power

    with ThreadPoolExecutor(4) as callers:
        for result in callers.map(call, range(16)):
            np.testing.assert_array_equal(result, expected)


def in_parts(kernel, size, parts):
    """Run a Python function as a kernel on the thread pool."""
    function = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(lambda *span: kernel(*span) or 0)
    address = ctypes.cast(function, ctypes.c_void_p).value
    return threads.parallel(threads.POOL, threads.WORKERS, 0, 1, parts, address, size, parts, 0, 0)


@pytest.mark.parametrize("size", [101, 2**62 + 1])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_ranges_partition_the_work_among_at_most_the_threads_allowed(count, size):
    calls = []
    in_parts(lambda *span: calls.append((span, threading.get_ident())), size, count)
    firsts, lasts = zip(*sorted(span for span, _ in calls), strict=True)
    assert (*firsts, size) == (0, *lasts)
    assert len({thread for _, thread in calls}) <= count == len(calls)


def test_the_least_positive_result_is_kept():
    for _ in range(200):
        assert in_parts(lambda first, _: [0, 9, -1, 4, 7][first], 5, 5) == 4


def on_two_threads(pooled):
    """Run a function on a thread of the pool, while this one holds the other part."""
    both, caller = threading.Barrier(2), threading.get_ident()

    def kernel(first, last):
        both.wait(60)
        if threading.get_ident() != caller:
            pooled()

    in_parts(kernel, 2, 2)


def test_an_interrupt_waits_for_the_threads_that_use_the_buffers(request):
    """Whenever the interrupt arrives, the output holds the result of a whole number of calls."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    table, updates = np.zeros((512, 512), int), np.ones((512, 2048), int)
    index = np.arange(updates.size).reshape(updates.shape) % 512

    def add(calls):
        for _ in range(calls):
            shoal.scatter_add(table, 1, index, updates, out=table)

    with shoal.options(threads=2):
        add(1)
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            add(10**6)
    assert table.min() == table.max() > 0


def test_the_pool_keeps_or_flushes_subnormals_as_its_caller_does():
    least, flushed = 5e-324, []
    for flushes in False, True, False:
        if not torch.set_flush_denormal(flushes):
            pytest.skip("this processor cannot flush them")
        try:
            on_two_threads(lambda: flushed.append(least + least == 0))
        finally:
            torch.set_flush_denormal(False)
    assert flushed == [False, True, False]


def test_forked_child_starts_its_own_pool():
    fork = """
        import os
        assert call()
        if not os.fork():
            os._exit(0 if call() and len(os.listdir("/proc/self/task")) > 1 else 1)
        print(os.wait()[1], call())
    """
    assert python(LARGE_CALL, fork) == "0 True"


def test_call_while_the_interpreter_exits():
    at_exit = "import atexit; call(); atexit.register(lambda: print(call()))"
    assert python(LARGE_CALL, at_exit) == "True"


def test_only_a_missing_or_damaged_cache_entry_imports_numba(tmp_path):
    assert python(SMALL_CALL, SHOAL_CACHE_DIR=tmp_path) == "True"
    assert python(SMALL_CALL, SHOAL_CACHE_DIR=tmp_path) == "False"
    for entry in tmp_path.iterdir():
        entry.write_bytes(entry.read_bytes()[:-100])
    assert python(SMALL_CALL, SHOAL_CACHE_DIR=tmp_path) == "True"
    assert python(SMALL_CALL, SHOAL_CACHE_DIR=tmp_path) == "False"


def test_unwritable_cache(tmp_path):
    (tmp_path / "file").touch()
    assert python(SMALL_CALL, SHOAL_CACHE_DIR=tmp_path / "file" / "cache") == "True"


def test_kernels_compile_while_numbas_own_compiler_is_disabled(tmp_path):
    assert python(SMALL_CALL, SHOAL_CACHE_DIR=tmp_path, NUMBA_DISABLE_JIT=1) == "True"


def every(half):
    return np.arange(1 << 16, dtype=np.uint16).view(half)


@HALVES
@pytest.mark.parametrize("width", [1, 32])
def test_every_half_keeps_its_bits(half, width):
    data = every(half).reshape(-1, width)
    assert shoal.segment_max(data, np.arange(len(data))).tobytes() == data.tobytes()


@HALVES
@pytest.mark.parametrize("width", [1, 32])
@pytest.mark.parametrize("op", ["sum", "prod"])
def test_every_half_is_widened_exactly_and_rounded_to_nearest_even(half, op, width):
    left = every(half).reshape(-1, width)
    ids = np.arange(len(left)).repeat(2)
    # Neighbors sum to exact ties, and halving makes ties among the subnormals.
    others = np.roll(left, 1), np.full_like(left, 0.5), np.random.default_rng(0).permutation(left)
    for right in others:
        pairs = np.stack([left, right], axis=1)
        result = getattr(shoal, f"segment_{op}")(pairs.reshape(-1, width), ids)
        with np.errstate(all="ignore"):
            expected = getattr(pairs.astype(np.float32), op)(axis=1).astype(half)
            np.testing.assert_array_equal(result.astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize(
    ("half", "total", "rows", "mean"),
    [(np.float16, 21856, 8195, "0x1.554p+1"), (ml_dtypes.bfloat16, 16512, 65791, "0x1.02p-2")],
)
def test_a_mean_is_rounded_to_a_half_once(half, total, rows, mean):
    """Each quotient is so near a tie that a float32 would land on it, and round the wrong way."""
    data = np.zeros(rows, half)
    data[0] = total
    assert float(shoal.segment_mean(data, np.zeros(rows, int))[0]) == float.fromhex(mean)
