"""Out-of-memory errors, and the growth of memory and kernels with sizes and calls."""

import gc
import sys
import tracemalloc
from itertools import cycle

import numpy as np
import pytest
import torch

import shoal
from shoal._runtime.cpu import jit
from shoal._runtime.devices import DEVICES
from tests.support.backends import Backend
from tests.support.jobs import JOBS, Jobs
from tests.support.launches import Unlaunched
from tests.support.processes import python

COUNT, SIZE = 3001, 300
ABSURD = 2**46  # elements: more bytes than a process can address


def out_of_memory(backend):
    if backend.framework == "numpy":
        return pytest.raises(MemoryError)
    if backend.framework == "cupy":
        return pytest.raises(backend.library.cuda.memory.OutOfMemoryError)
    if backend.name == "cuda":
        return pytest.raises(torch.OutOfMemoryError)
    return pytest.raises(RuntimeError, match="can't allocate memory")


def device_bytes(backend):
    if backend.name != "cuda":
        return 0
    if backend.framework == "cupy":
        return backend.library.get_default_memory_pool().used_bytes()
    return torch.cuda.memory_allocated()


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "name", ["segment_sum", "unsorted_segment_max", "unsorted_segment_sum", "unique", "sort"]
)
def test_out_of_memory_is_the_frameworks_error_and_the_next_call_works(backend, name):
    jobs = Jobs(backend, COUNT, SIZE)
    endless = backend.library.broadcast_to(backend.array([1], "float32"), (ABSURD,))
    with out_of_memory(backend) as caught:
        shoal.sort(endless) if name == "sort" else jobs.run(name, COUNT, ABSURD)
    assert not isinstance(caught.value, shoal.ShoalError)
    jobs.check(jobs.run(name, COUNT, SIZE), name, COUNT, SIZE)


@pytest.mark.backends("cpu")
def test_under_a_cap_of_2_gb():
    """An inferred size beyond the limit is refused. One within it raises `MemoryError`."""
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
        import numpy as np, shoal

        x, points = np.ones(2, "float32"), np.ones((2, 2), "float32")
        calls = [
            lambda size: shoal.segment_sum(np.ones((2, 4), "float32"), [0, size - 1]),
            lambda size: shoal.unsorted_segment_max(np.ones((2, 4), "float32"), [size - 1, 0]),
            lambda size: shoal.unsorted_segment_var(np.ones((2, 4), "float32"), [size - 1, 0]),
            lambda size: shoal.bincount([size - 1, 0]),
            lambda size: shoal.bincount([1, 0], minlength=size),
            lambda size: shoal.histogram(x, size)[0],
            lambda size: shoal.histogram(points, size // 2, axis=1)[0],
            lambda size: shoal.histogramdd(points, [2, size // 2])[0],
        ]
        for call in calls:
            outcomes = []
            for size in (2**31, 2**40, 2**31 - 2):
                try:
                    call(size)
                except (shoal.InvalidProblemError, MemoryError) as error:
                    outcomes.append(isinstance(error, MemoryError))
            print(outcomes, call(4).size > 0)
    """
    lines = python(script, OPENBLAS_NUM_THREADS=1).splitlines()
    assert lines == ["[False, False, True] True"] * 8


def check_growth(backend, calls):
    """Check that calls of changing sizes leak nothing once their programs are traced."""
    jobs, rng = Jobs(backend, 4000, 500), np.random.default_rng(0)
    loaded = DEVICES[backend.device].function if backend.is_gpu else jit._load

    def after(calls):
        sizes = rng.integers((2100, 260), (4000, 500), (calls, 2)).tolist()
        for name, (count, size) in zip(cycle(JOBS), sizes):
            jobs.run(name, count, size)
        del sizes
        gc.collect()
        return loaded.cache_info().currsize, device_bytes(backend), sys.getallocatedblocks()

    before = after(3000)
    kernels, memory, objects = np.subtract(after(calls), before)
    assert kernels == 0
    assert memory <= 0
    assert objects < 5000  # a rare size may still need a program of its own


@pytest.mark.frameworks
@pytest.mark.backends("cpu", "cuda")
def test_calls_of_changing_sizes_grow_nothing(backend):
    check_growth(backend, 4000)


@pytest.mark.large
@pytest.mark.exhaustive
@pytest.mark.backends("cpu", "cuda")
def test_100_000_calls_of_changing_sizes_grow_nothing(backend):
    check_growth(backend, 100_000)


@pytest.fixture(scope="module")
def large_jobs():
    return Jobs(Backend("cpu", "numpy"), 2_000_000, 100_000)


def peak_bytes(call):
    call()  # loads the kernels
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("device", ["cpu", "h100"])
def test_memory_and_launches_grow_no_faster_than_the_job(large_jobs, device, name, monkeypatch):
    """A larger job may keep a partial output per part, if those total less than its input.

    The mock H100 allocates results and workspace on the host, and launches nothing.
    """
    launched = (gpu := Unlaunched()).launched
    if device == "h100":
        monkeypatch.setitem(DEVICES, "cpu", gpu)
    usual = peak_bytes(lambda: large_jobs.run(name, 200_000, 10_000))
    usual_launches = len(launched)
    tenfold = peak_bytes(lambda: large_jobs.run(name, 2_000_000, 100_000))
    assert tenfold <= max(10.1 * usual, large_jobs.input_bytes(name, 2_000_000, 100_000))
    assert len(launched) - usual_launches <= 3 * usual_launches  # a small sort fuses its passes
