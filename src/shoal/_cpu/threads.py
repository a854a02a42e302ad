"""Runs a kernel over a range, on the calling thread and one private pool.

Numba's own parallel mode is not used: it kills forked children or aborts under two callers,
depending on its threading layer.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable

from shoal._core.options import current_options

# The least memory traffic that repays waking a thread. Lower starts sooner and gains less.
BYTES_PER_THREAD = 1 << 20


def parallel(kernel: Callable[..., object], size: int, traffic: int, *args: int) -> None:
    """Call `kernel(first, last, *args)` on ranges that partition [0, `size`).

    `traffic` estimates the bytes that the whole job moves. The ranges depend on the number of
    threads, so a deterministic kernel must give the same result for any partition.
    """
    count = min(size, traffic // BYTES_PER_THREAD)
    if count < 2 or (count := min(count, current_options().threads)) < 2:
        kernel(0, size, *args)
        return
    tasks = [
        _Task(functools.partial(kernel, size * part // count, size * (part + 1) // count, *args))
        for part in range(count)
    ]
    try:
        # No thread starts once the interpreter is exiting. The caller then does all of it.
        with contextlib.suppress(RuntimeError):
            _pool().offer(tasks[:-1])
        for task in reversed(tasks):
            task.finish()
    except BaseException:
        # The buffers may be freed as soon as an interrupt leaves this frame.
        for task in tasks:
            task.abandon()
        raise


class _Task:
    """Work that is done once, by whichever thread reaches it first."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._pending = True

    def finish(self) -> None:
        """Do the work, or wait for the thread that is doing it."""
        with self._lock:
            if self._pending:
                self._work()
                self._pending = False

    def abandon(self) -> None:
        """Wait for the work if it has started, and otherwise keep it from starting."""
        with self._lock:
            self._pending = False


class _Pool:
    """Threads that start as they are needed. An executor's futures would take longer than this."""

    def __init__(self) -> None:
        from queue import SimpleQueue

        self._tasks: SimpleQueue[_Task] = SimpleQueue()
        self._size, self._most = 0, os.cpu_count() or 1

    def offer(self, tasks: list[_Task]) -> None:
        while self._size < min(len(tasks), self._most):
            threading.Thread(target=self._serve, name="shoal", daemon=True).start()
            self._size += 1
        for task in tasks:
            self._tasks.put(task)

    def _serve(self) -> None:
        while True:
            # A task that fails stays pending, so its caller repeats it and sees the error.
            with contextlib.suppress(Exception):
                self._tasks.get().finish()


_pool = functools.cache(_Pool)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads
