"""Measure workloads, in this process or in several.

Preparing a workload can take far longer than timing it, because the baselines compile. So worker
processes prepare theirs at the same time, and one that is ready stops the others while it times.
"""

import contextlib
import datetime
import multiprocessing
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from multiprocessing.process import BaseProcess
from multiprocessing.synchronize import Lock

import cloudpickle
import psutil

from benchmarks.harness.comparison import Comparison
from benchmarks.harness.machine import Machine, versions
from benchmarks.harness.records import Record
from benchmarks.harness.workload import Measurement, Result, Target, Workload

# Workers share the device's memory, so workloads that fail are tried with this many times fewer.
_RETRY_DIVISOR = 4
_worker_machine: Machine
_has_stopped_others = threading.Lock()


def measure_all(
    workloads: Sequence[Workload], machine: Machine, peers: Sequence[str], jobs: int
) -> Iterator[Record]:
    """Yield one record for each workload, as soon as it is ready."""
    hardware = machine.hardware()
    left = {workload.name: workload for workload in workloads}
    # The other kinds of workload time themselves, and compile little.
    while jobs > 1 and (shared := [w for w in left.values() if isinstance(w, Comparison)]):
        machine.release_memory()
        for record in _in_workers(shared, machine, peers, hardware, jobs):
            if not record.result.has_errors:
                del left[record.result.name]
                yield record
        jobs //= _RETRY_DIVISOR
    for workload in left.values():
        yield _measure(workload, machine, peers, hardware, 1)


def _measure(
    workload: Workload, machine: Machine, peers: Sequence[str], hardware: str, jobs: int
) -> Record:
    try:
        result = workload.measure(machine, peers)
        machine.release_memory()
    except (RuntimeError, MemoryError, ImportError) as error:
        result = Result(workload.name, Target(), Measurement(note=f"not run: {error}"))
    return Record(result, machine.device, hardware, versions(), str(datetime.date.today()), jobs)


def _in_workers(
    workloads: Sequence[Workload], machine: Machine, peers: Sequence[str], hardware: str, jobs: int
) -> Iterator[Record]:
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (machine, context.Lock()))
    measure = partial(_measure_in_worker, peers=peers, hardware=hardware, jobs=jobs)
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


def _measure_in_worker(pickled: bytes, peers: Sequence[str], hardware: str, jobs: int) -> Record:
    return _measure(cloudpickle.loads(pickled), _worker_machine, peers, hardware, jobs)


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
