"""Calls from many threads at once, and from forked processes."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from shoal._runtime.cpu import queue
from tests.support.jobs import JOBS, Jobs
from tests.support.processes import python
from tests.support.streams import SideStream

CALLERS, COUNT, SIZE = 8, 3001, 300


@pytest.mark.frameworks
@pytest.mark.backends("cpu", "cuda")
def test_eight_threads_each_with_its_own_data_and_stream(backend, monkeypatch):
    """Pairs of threads have the same sizes, and so share an algorithm."""
    monkeypatch.setattr(queue, "BYTES_PER_THREAD", 1)
    jobs = [Jobs(backend, COUNT, SIZE, seed) for seed in range(CALLERS)]
    synchronize = torch.cuda.synchronize if backend.is_gpu else lambda: None
    streams = [
        SideStream(backend).current() if backend.is_gpu else contextlib.nullcontext() for _ in jobs
    ]
    start = threading.Barrier(CALLERS)

    def call(caller):
        names = ([*JOBS] * 4)[caller // 2 :]
        calls = [(name, COUNT - 4 * (caller // 2), SIZE) for name in names]
        start.wait(60)
        with streams[caller]:
            return [(jobs[caller].run(*each), *each) for each in calls]

    synchronize()
    with ThreadPoolExecutor(CALLERS) as pool:
        outcomes = list(pool.map(call, range(CALLERS)))
    synchronize()
    for own, results in zip(jobs, outcomes, strict=True):
        for result in results:
            own.check(*result)


@pytest.mark.backends("cpu")
def test_fork_while_another_thread_loads_a_kernel():
    script = """
        import os, signal, threading, time, shoal
        from shoal._runtime.cpu import jit

        loading, read = threading.Event(), jit.object_code
        def slowly(*args):
            loading.set()
            time.sleep(0.1)
            return read(*args)
        jit.object_code = slowly

        def call():
            return shoal.unsorted_segment_sum([1.0, 2.0, 4.0], [1, 0, 1]).tolist() == [2, 5]
        threading.Thread(target=call).start()
        assert loading.wait(60)
        if not os.fork():
            signal.alarm(120)
            os._exit(0 if call() else 1)
        print(os.wait()[1], call())
    """
    assert python(script) == "0 True"


@pytest.mark.backends("cuda")
def test_a_child_that_was_forked_from_a_user_of_the_gpu_is_told_to_spawn():
    script = """
        import os, signal, shoal
        from shoal.plans import PlanPreference, SortDescriptor, SortPlan

        def select(element):
            descriptor = SortDescriptor(batch=9, row_len=37, descending=False, element=element)
            return SortPlan.select(descriptor, PlanPreference(), device="cuda:0")
        select("float32")
        if not os.fork():
            signal.alarm(120)
            try:
                select("int32")
            except shoal.KernelError as error:
                print(error, flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
        select("int32")
    """
    assert "'spawn'" in python(script)
