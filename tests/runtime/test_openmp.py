"""Calls on tensors, which borrow PyTorch's OpenMP team."""

import ctypes
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import shoal
from shoal._runtime.cpu import openmp, queue, threads
from shoal._runtime.program import Program
from tests.support.processes import python

pytestmark = pytest.mark.backends("cpu")


@pytest.fixture
def runtime():
    """A copy of the runtime whose team is not resting, and has three threads."""
    openmp.load_runtime()
    if not any(openmp._runtime):
        pytest.skip("PyTorch has no OpenMP team that this process may use")
    before, copy = torch.get_num_threads(), type(openmp._runtime)(*openmp._runtime[:-1])
    torch.set_num_threads(3)
    yield copy
    torch.set_num_threads(before)


def as_kernel(function):
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(lambda first, _: function(first) or 0)


def in_team(runtime, function, parts=3, team=3):
    """Return `function()` for each part, in order."""
    results, runtime[-1] = {}, 1
    kernel = as_kernel(lambda part: results.update({part: function()}))
    helpers = threads.POOL, threads.WORKERS, ctypes.addressof(runtime), team, parts
    threads.parallel(*helpers, ctypes.cast(kernel, ctypes.c_void_p).value, parts, parts, 0, 0)
    return [results[part] for part in range(parts)]


@pytest.mark.parametrize(("parts", "team"), [(2, 3), (3, 3), (9, 3), (7, 7)])
def test_each_thread_of_the_team_keeps_its_part(runtime, parts, team):
    first, second = (in_team(runtime, threading.get_ident, parts, team)[:3] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)
    assert first[0] == threading.get_ident()


def test_the_team_borrows_the_callers_floating_point_environment(runtime):
    least = 5e-324
    in_team(runtime, int)  # threads inherit the environment in which they start
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush subnormals")
    try:
        flushed = in_team(runtime, lambda: least + least == 0)
    finally:
        torch.set_flush_denormal(False)
    assert flushed == [True] * 3
    assert (torch.full((1 << 18,), least, dtype=torch.float64) * 2).view(torch.int64).all()


def test_a_team_that_is_late_rests(runtime):
    start_team = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)
    real = start_team(runtime[0])
    late = start_team(lambda *args: time.sleep(0.1) or real(*args))
    runtime[0] = ctypes.cast(late, ctypes.c_void_p).value
    start = time.monotonic_ns()
    assert in_team(runtime, lambda: 1) == [1] * 3
    assert start + 10**8 < runtime[-1] <= time.monotonic_ns() + 10**9


@pytest.mark.parametrize(("allowed", "parts"), [(1, 1), (2, 1), (3, 3), (8, 3)])
def test_a_team_with_more_threads_than_allowed_is_not_used(allowed, parts):
    program, found = Program([]), ctypes.c_int64()
    with shoal.options(threads=allowed):
        (own := queue.Queue(program)).borrow_team(lambda: 3)
        count = own.count_parts(100, queue.MIN_SHARES * queue.BYTES_PER_TEAM_THREAD)
    program.store(ctypes.addressof(found), count)
    program.finish().run()
    assert found.value == parts


def test_calls_from_several_threads(runtime):
    table, index = torch.arange(64).expand(512, 64), torch.randint(64, (512, 512))

    def call(shift):
        with shoal.options(threads=3):
            return shoal.gather(table + shift, 1, index) - shift

    with ThreadPoolExecutor(3) as callers:
        assert all(result.equal(index) for result in callers.map(call, range(9)))
    assert torch.get_num_threads() == 3


def test_forks_before_and_after_the_import():
    """GNU OpenMP would hang in a child that used a team of its parent."""
    script = """
        import os, signal, numpy as np, torch
        torch.set_num_threads(2)
        table = torch.from_numpy(np.arange(64))
        index = torch.from_numpy(np.arange(1 << 18) % 64)

        def call():
            import shoal
            with shoal.options(threads=2):
                return np.array_equal(shoal.gather(table, 0, index), index)

        def in_child(function):
            if not os.fork():
                signal.alarm(120)
                os._exit(0 if function() else 1)
            return os.wait()[1]

        index.neg()
        print(in_child(call), call(), in_child(lambda: call() and index.neg().sum() < 0), call())
    """
    assert python(script) == "0 True 0 True"
