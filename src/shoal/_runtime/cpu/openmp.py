"""Lets the thread pool borrow the OpenMP team that PyTorch runs its own operations on.

That team spins for milliseconds after each operation. Other threads would have to compete with it
for the cores, while its own threads take up a job within microseconds.

Borrowing has two hazards. GNU OpenMP hangs in a process that has inherited a team through `fork`.
So a forked process borrows no team, and the team is ended before a fork, because shoal may have
been the one to start it. Also, a job waits for every thread of the team, which on a busy machine
takes milliseconds. So a team that loses time is left alone for a while.
"""

import ctypes
import functools
import os
from pathlib import Path

from shoal._runtime.native import Native, Word, c_function
from shoal._runtime.native.instructions import atomic_add, int32, stack

# The words at `RUNTIME` are the addresses of these functions, or 0 if this process must not use the
# team. LLVM's and Intel's runtimes have them too. The last word is the time from which the team may
# be used again, or 0 before its first use.
_FUNCTIONS = "GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads", "clock_gettime"
_START_TEAM, _THREAD_NUMBER, _TEAM_SIZE, _CLOCK, _RESUME, _WORDS = range(6)
_runtime = (ctypes.c_int64 * _WORDS)()
RUNTIME = ctypes.addressof(_runtime)
# The fields of a region. `_WORKED` adds up the nanoseconds that its threads spend in the function.
_RUNTIME, _FUNCTION, _ARGUMENT, _COUNT, _WORKED, _REGION_WORDS = range(6)

# A team rests for this many times as long as it has lost against a single thread. The rest may be
# counted from a moment in the past, so that one late thread does not stop the team.
_REST_FACTOR = 16
_MAX_CREDIT, _MAX_REST = 2 * 10**8, 10**9  # nanoseconds

_CLOCK_MONOTONIC = 1
_PAUSE_SOFT = 1  # ends the threads, and keeps the settings
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


@functools.cache
def load_runtime() -> None:
    """Fill in `RUNTIME`, if the process has loaded an OpenMP runtime that is safe to use."""
    try:
        pause, *addresses = map(c_function, ("omp_pause_resource_all", *_FUNCTIONS))
        if _is_forked():
            return
    except (AttributeError, OSError):
        return
    end_team = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(pause)
    os.register_at_fork(
        before=lambda: _runtime[_RESUME] and end_team(_PAUSE_SOFT),
        after_in_child=lambda: ctypes.memset(_runtime, 0, ctypes.sizeof(_runtime)),
    )
    _runtime[:] = [*addresses, 0]


def _is_forked() -> bool:
    """Return whether this process is a copy of another. shoal may have been imported only since."""
    own, parent = Path("/proc/self"), Path("/proc", str(os.getppid()))
    if flags := int((own / "stat").read_bytes().rpartition(b")")[2].split()[6]):
        return bool(flags & _FORKED_WITHOUT_EXEC)
    # gVisor reports no flags. But a copy has the random addresses that its parent started with.
    return (own / "auxv").read_bytes() == (parent / "auxv").read_bytes()


@Native
def is_ready(runtime: Word) -> Word:
    """Return whether the caller's team may be used now."""
    return runtime[_START_TEAM] and _now(runtime) >= runtime[_RESUME]


@Native
def run_in_team(runtime: Word, function: Word, argument: Word, count: Word) -> None:
    """Call `function(argument, number)` for each number below `count`, on that thread if it can."""
    region, start_team, start = stack(_REGION_WORDS), runtime[_START_TEAM], _now(runtime)
    region[_RUNTIME], region[_FUNCTION], region[_ARGUMENT] = runtime, function, argument
    region[_COUNT], region[_WORKED] = count, 0
    # Start the whole team, because GNU OpenMP ends the threads that a smaller one leaves out.
    start_team(_run_member, region, 0, 0)
    end = _now(runtime)
    # The first use may have had to create the threads.
    rest = _REST_FACTOR * (end - start - region[_WORKED]) if runtime[_RESUME] else 0
    since = runtime[_RESUME] if runtime[_RESUME] > end - _MAX_CREDIT else end - _MAX_CREDIT
    runtime[_RESUME] = since + (0 if rest < 0 else rest if rest < _MAX_REST else _MAX_REST)


@Native
def _run_member(region: Word) -> None:
    """Run one thread's share. A team may have fewer threads than its setting asks for."""
    runtime, function = region[_RUNTIME], region[_FUNCTION]
    thread_number, team_size = runtime[_THREAD_NUMBER], runtime[_TEAM_SIZE]
    number = int32(thread_number())
    while number < region[_COUNT]:
        start = _now(runtime)
        function(region[_ARGUMENT], number)
        atomic_add(region + 8 * _WORKED, _now(runtime) - start)
        number += int32(team_size())


@Native
def _now(runtime: Word) -> Word:
    clock, time = runtime[_CLOCK], stack(2)
    clock(_CLOCK_MONOTONIC, time)
    return time[0] * 1_000_000_000 + time[1]
