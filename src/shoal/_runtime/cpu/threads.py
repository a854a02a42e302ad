"""A private pool of native threads that helps the calling thread run a kernel over a range.

Numba's parallel mode is not used: depending on its threading layer, it kills forked children or
aborts when two threads call it. The threads and locks here are CPython's, and need no GIL.
"""

import ctypes
import os

from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.instructions import MAX_ARGUMENTS, atomic_add, atomic_cas, call, stack

# The fields of a job. Threads claim its `_PARTS` ranges through the atomic counter `_TICKETS`.
_KERNEL, _SIZE, _PARTS, _ARGUMENTS, _COUNT, _TICKETS, _RESULT, _ENVIRONMENT = range(8)
_JOB_WORDS = _ENVIRONMENT + 8  # no fenv_t is larger
# The fields of a worker: its state, a lock that wakes it, and one that it releases after a job.
_STATE, _WAKE, _DONE, _WORKER_WORDS = range(4)
# A worker's state is one of these, or the address of a job that it has been offered. A caller that
# finishes before the worker wakes sets `_WITHDRAWN`, and another job may then take its place.
_UNSTARTED, _IDLE, _WITHDRAWN, _BUSY = range(4)

_MAX_FILL_CHUNK = 1 << 14  # bytes

WORKERS = os.cpu_count() or 1
_pool = (ctypes.c_int64 * (WORKERS * _WORKER_WORDS))()
POOL = ctypes.addressof(_pool)
if hasattr(os, "register_at_fork"):  # a child inherits no threads
    os.register_at_fork(after_in_child=lambda: ctypes.memset(_pool, 0, ctypes.sizeof(_pool)))


@Native
def parallel(
    pool: Word, workers: Word, kernel: Word, size: Word, parts: Word, arguments: Word, count: Word
) -> Word:
    """Call `kernel(first, last, *arguments)` on `parts` ranges that partition [0, `size`).

    Return the smallest positive result of the calls, or 0.
    """
    job, helpers, offers = stack(_JOB_WORDS), stack(workers), 0
    job[_KERNEL], job[_SIZE], job[_PARTS], job[_TICKETS] = kernel, size, parts, 0
    job[_ARGUMENTS], job[_COUNT], job[_RESULT] = arguments, count, 0
    if parts > 1:
        C.fegetenv(job + 8 * _ENVIRONMENT)
        for at in range(workers):
            worker = pool + 8 * _WORKER_WORDS * at
            if offers < parts - 1 and _offer(worker, job):
                helpers[offers], offers = worker, offers + 1
    _work(job)
    # Withdraw the offers that no worker has accepted, and wait for the others.
    for at in range(offers):
        worker = helpers[at]
        if atomic_cas(worker, job, _WITHDRAWN) != job:
            C.PyThread_acquire_lock(worker[_DONE], 1)
            atomic_cas(worker, _BUSY, _IDLE)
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
def _serve(worker: Word) -> None:
    while True:
        C.PyThread_acquire_lock(worker[_WAKE], 1)
        while True:
            job = atomic_add(worker, 0)
            if atomic_cas(worker, job, _IDLE if job == _WITHDRAWN else _BUSY) == job:
                break
        if job != _WITHDRAWN:
            C.fesetenv(job + 8 * _ENVIRONMENT)
            _work(job)
            C.PyThread_release_lock(worker[_DONE])


@Native
def _work(job: Word) -> None:
    """Run ranges of a job until none is left, and keep the smallest positive result."""
    words, size, parts = stack(MAX_ARGUMENTS), job[_SIZE], job[_PARTS]
    C.memcpy(words + 16, job[_ARGUMENTS], 8 * job[_COUNT])
    while True:
        part = atomic_add(job + 8 * _TICKETS, 1)
        if part >= parts:
            return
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
