"""Measure workloads, in this process or in several.

Preparing a workload can take far longer than timing it, because the baselines compile. So worker
processes prepare theirs at the same time, and one that is ready stops the others while it times.
"""

import contextlib
import multiprocessing
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from multiprocessing.process import BaseProcess
from multiprocessing.synchronize import Lock
from typing import NamedTuple

import cloudpickle
import psutil

from benchmarks.harness.comparison import Comparison
from benchmarks.harness.machine import Machine, versions
from benchmarks.harness.workload import Measurement, Result, Target, Workload

# Workers share the device's memory, so workloads that fail are tried with this many times fewer.
_RETRY_DIVISOR = 4
_worker_machine: Machine
_has_stopped_others = threading.Lock()


class Measured(NamedTuple):
    result: Result
    versions: list[str]  # These are the libraries that the measuring process had imported.
    jobs: int


def measure_all(
    workloads: Sequence[Workload], machine: Machine, peers: Sequence[str], jobs: int
) -> Iterator[Measured]:
    """Yield one result for each workload, as soon as it is ready."""
    left = {workload.name: workload for workload in workloads}
    # The other kinds of workload time themselves, and compile little.
    while jobs > 1 and (shared := [w for w in left.values() if isinstance(w, Comparison)]):
        machine.release_memory()
        for result, imported in _in_workers(shared, machine, peers, jobs):
            if not result.may_be_retried:
                del left[result.name]
                yield Measured(result, imported, jobs)
        jobs //= _RETRY_DIVISOR
    for workload in left.values():
        yield Measured(_measure(workload, machine, peers), versions(), 1)


def _measure(workload: Workload, machine: Machine, peers: Sequence[str]) -> Result:
    try:
        result = workload.measure(machine, peers)
        machine.release_memory()
    except (RuntimeError, MemoryError, ImportError) as error:
        result = Result(workload.name, Target(), Measurement(note=f"not run: {error}"))
    return result


def _in_workers(
    workloads: Sequence[Workload], machine: Machine, peers: Sequence[str], jobs: int
) -> Iterator[tuple[Result, list[str]]]:
    _ = machine.bandwidth  # It is cached before the workers get their copies of the machine.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (machine, context.Lock()))
    measure = partial(_measure_in_worker, peers=peers)
    try:
        for future in as_completed([pool.submit(measure, cloudpickle.dumps(w)) for w in workloads]):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(machine: Machine, lock: Lock) -> None:
    global _worker_machine
    parent = multiprocessing.parent_process()
    assert parent is not None
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()
    alone = partial(_alone, machine, lock, psutil.Process(parent.pid))
    _worker_machine = replace(machine, alone=alone)
    vars(_worker_machine)["bandwidth"] = machine.bandwidth  # All floors use the one reported.


def _exit_after(parent: BaseProcess) -> None:
    """Free the device's memory if the run is killed, but leave no other worker stopped."""
    parent.join()
    with _has_stopped_others:
        os._exit(1)


def _measure_in_worker(pickled: bytes, peers: Sequence[str]) -> tuple[Result, list[str]]:
    return _measure(cloudpickle.loads(pickled), _worker_machine, peers), versions()


@contextlib.contextmanager
def _alone(machine: Machine, lock: Lock, parent: psutil.Process) -> Iterator[None]:
    """Stop the other workers and their compilers, and wait for the kernels that they launched."""
    with lock, _has_stopped_others, contextlib.ExitStack() as stopped:
        for process in parent.children(recursive=True):
            if process.pid != os.getpid():
                stopped.callback(_resume, process)
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
        machine.wait_until_idle()
        yield


def _resume(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process.resume()
