"""A private pool of native threads that helps the calling thread run a kernel over a range.

Numba's parallel mode is not used: depending on its threading layer, it kills forked children or
aborts when two threads call it. The threads and locks here are CPython's, and need no GIL. A call
on tensors uses PyTorch's threads first, as `openmp.py` explains.
"""

import ctypes
import os

from shoal._runtime.cpu.openmp import is_ready, run_in_team
from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.instructions import (
    MAX_ARGUMENTS,
    atomic_add,
    atomic_cas,
    call,
    int32,
    stack,
)

# The fields of a job. Its first `_OWN` parts belong to the caller or its team, and the next ones to
# the `_HELPERS`, in order. A thread therefore gets the same part in each job, which may still be in
# its cache. Threads claim any other parts through the atomic counter `_TICKETS`.
_KERNEL, _SIZE, _PARTS, _ARGUMENTS, _COUNT, _OWN, _HELPERS = range(7)
_TICKETS, _RESULT, _ENVIRONMENT = range(7, 10)
_ENVIRONMENT_WORDS = 8  # no fenv_t is larger
# The fields of a worker: its state, a lock that wakes it, and one that it releases after a job.
_STATE, _WAKE, _DONE = range(3)
_WORKER_WORDS = 8  # a cache line
# A worker's state is one of these, or the address of a job that it has been offered. A caller that
# finishes before the worker wakes sets `_WITHDRAWN`, and another job may then take its place.
_UNSTARTED, _IDLE, _WITHDRAWN, _BUSY = range(4)

# The attempts to take a lock before sleeping, some tens of microseconds. With more, fewer jobs wait
# for a thread to wake, but idle threads take more time from other work.
_SPINS = 2048
_SPINS_PER_YIELD, _CAN_YIELD = 256, hasattr(os, "sched_yield")
_MAX_FILL_CHUNK = 1 << 14  # bytes

WORKERS = os.cpu_count() or 1
_pool = (ctypes.c_int64 * (WORKERS * _WORKER_WORDS))()
POOL = ctypes.addressof(_pool)
if hasattr(os, "register_at_fork"):  # a child inherits no threads
    os.register_at_fork(after_in_child=lambda: ctypes.memset(_pool, 0, ctypes.sizeof(_pool)))


@Native
def parallel(
    pool: Word,
    workers: Word,
    openmp: Word,
    team: Word,
    threads: Word,
    kernel: Word,
    size: Word,
    parts: Word,
    arguments: Word,
    count: Word,
) -> Word:
    """Call `kernel(first, last, *arguments)` on `parts` ranges that partition [0, `size`).

    Use the caller's OpenMP team, which has `team` threads, and wake workers until there are
    `threads` in all. Return the smallest positive result of the calls, or 0.
    """
    job, helpers, offers = stack(_ENVIRONMENT + _ENVIRONMENT_WORDS), stack(workers), 0
    job[_KERNEL], job[_SIZE], job[_PARTS] = kernel, size, parts
    job[_ARGUMENTS], job[_COUNT], job[_RESULT] = arguments, count, 0
    if parts == 1:
        _run_part(job, 0)
        return job[_RESULT]
    own = (team if team < parts else parts) if team > 1 and is_ready(openmp) else 1
    job[_OWN], job[_HELPERS], job[_TICKETS] = own, helpers, parts
    C.fegetenv(job + 8 * _ENVIRONMENT)
    for at in range(workers):
        if own + offers >= threads:
            break
        helpers[offers] = pool + 8 * _WORKER_WORDS * at
        offers += _offer(helpers[offers], job)
    if own + offers < parts:  # only now are these parts known to have no thread
        atomic_add(job + 8 * _TICKETS, own + offers - parts)
    if own > 1:
        run_in_team(openmp, _work_in_team, job, own)
    else:
        _work(job, 0)
    # Withdraw the offers that no worker has accepted, and wait for the others.
    accepted = stack(offers)
    for at in range(offers):
        last = offers - 1 - at
        accepted[last] = atomic_cas(helpers[last], job, _WITHDRAWN) != job
        if not accepted[last]:
            _run_part(job, own + last)
    for at in range(offers):
        if accepted[at]:
            _acquire(helpers[at][_DONE], False)
            atomic_cas(helpers[at], _BUSY, _IDLE)
    return job[_RESULT]


@Native
def _offer(worker: Word, job: Word) -> Word:
    """Offer a job to a worker, and start its thread if needed. Return whether it was available."""
    if atomic_cas(worker, _WITHDRAWN, job) == _WITHDRAWN:
        return True
    if atomic_cas(worker, _UNSTARTED, _BUSY) == _UNSTARTED:
        for lock in range(_WAKE, _DONE + 1):
            if not worker[lock]:
                worker[lock] = C.PyThread_allocate_lock()
            if worker[lock]:
                C.PyThread_acquire_lock(worker[lock], 0)
        ready = worker[_WAKE] and worker[_DONE]
        started = ready and C.PyThread_start_new_thread(_serve, worker) != -1
        atomic_cas(worker, _BUSY, _IDLE if started else _UNSTARTED)
    if atomic_cas(worker, _IDLE, job) != _IDLE:
        return False
    C.PyThread_release_lock(worker[_WAKE])
    return True


@Native
def _acquire(lock: Word, is_idle: Word) -> None:
    """Spin, and then sleep. An idle worker yields, because it may have taken its caller's core."""
    for attempt in range(_SPINS):
        if int32(C.PyThread_acquire_lock(lock, 0)):
            return
        if _CAN_YIELD and is_idle and not attempt % _SPINS_PER_YIELD:
            C.sched_yield()
    C.PyThread_acquire_lock(lock, 1)


@Native
def _serve(worker: Word) -> None:
    while True:
        _acquire(worker[_WAKE], True)
        while True:
            job = atomic_add(worker, 0)
            if atomic_cas(worker, job, _IDLE if job == _WITHDRAWN else _BUSY) == job:
                break
        if job != _WITHDRAWN:
            C.fesetenv(job + 8 * _ENVIRONMENT)
            position = 0
            while job[_HELPERS][position] != worker:
                position += 1
            _work(job, job[_OWN] + position)
            C.PyThread_release_lock(worker[_DONE])


@Native
def _work_in_team(job: Word, part: Word) -> None:
    """Work in the caller's floating-point environment, and then restore the thread's own."""
    before = stack(_ENVIRONMENT_WORDS)
    C.fegetenv(before)
    C.fesetenv(job + 8 * _ENVIRONMENT)
    _work(job, part)
    C.fesetenv(before)


@Native
def _work(job: Word, part: Word) -> None:
    """Run a part of a job, and then any that have no thread."""
    while part < job[_PARTS]:
        _run_part(job, part)
        part = job[_TICKETS]
        if part < job[_PARTS]:
            part = atomic_add(job + 8 * _TICKETS, 1)


@Native
def _run_part(job: Word, part: Word) -> None:
    """Call the kernel on one range, and keep the smallest positive result."""
    words, size, parts = stack(MAX_ARGUMENTS), job[_SIZE], job[_PARTS]
    C.memcpy(words + 16, job[_ARGUMENTS], 8 * job[_COUNT])
    for end in range(2):  # the product of `size` and a part might overflow
        words[end] = size // parts * (part + end) + size % parts * (part + end) // parts
    result, least = call(job[_KERNEL], words), 0
    while result > 0 and (not least or result < least):
        expected, least = least, atomic_cas(job + 8 * _RESULT, least, result)
        if least == expected:
            break


@Native
def fill_bytes(first: Word, last: Word, target: Word, byte: Word) -> None:
    C.memset(target + first, byte, last - first)


@Native
def fill_elements(first: Word, last: Word, target: Word, size: Word, element: Word) -> None:
    """Write one element, and then copy the filled prefix onward in chunks that stay in cache."""
    source, chunk, start = element, size, target + first * size
    at, end = start, target + last * size
    while at < end:
        C.memcpy(at, source, chunk if chunk < end - at else end - at)
        source, at = start, at + chunk
        if at - start <= _MAX_FILL_CHUNK:
            chunk = at - start


@Native
def copy_bytes(first: Word, last: Word, target: Word, source: Word) -> None:
    C.memcpy(target + first, source + first, last - first)
