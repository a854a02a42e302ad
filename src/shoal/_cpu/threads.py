"""Runs a kernel over a range, on the calling thread and one private pool.

Numba's own parallel mode is not used: it kills forked children or aborts under two callers,
depending on its threading layer.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from itertools import pairwise

from shoal._core.options import current_options
from shoal._cpu import environment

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
    arithmetic, ends = environment.current(), [size * part // count for part in range(count + 1)]
    tasks = [_Task(functools.partial(kernel, *span, *args), arithmetic) for span in pairwise(ends)]
    try:
        _pool().offer(tasks[:-1])
        for task in reversed(tasks):
            task.finish()
    except BaseException:
        # The buffers may be freed as soon as this frame is left, so further interrupts must wait.
        while tasks:
            with contextlib.suppress(KeyboardInterrupt):
                tasks[-1].abandon()
                tasks.pop()
        raise


class _Task:
    """Work that is done once, by whichever thread reaches it first."""

    def __init__(self, work: Callable[[], object], arithmetic: bytes) -> None:
        self._work, self._arithmetic = work, arithmetic
        self._lock = threading.Lock()
        self._pending = True
        self._error: BaseException | None = None

    def finish(self) -> None:
        """Do the work, or wait for the thread that is doing it and raise what that raised."""
        with self._lock:
            if self._pending:
                self._pending = False
                self._work()
        if self._error:
            raise self._error

    def take_over(self) -> None:
        """Do the work for its caller, and in that thread's floating-point environment."""
        with self._lock:
            if self._pending:
                self._pending = False
                try:
                    environment.adopt(self._arithmetic)
                    self._work()
                except BaseException as error:
                    self._error = error

    def abandon(self) -> None:
        """Wait for the work if it has started, and otherwise keep it from starting."""
        with self._lock:
            self._pending = False


class _Pool:
    """Threads that start as they are needed. An executor's futures would take longer than this."""

    def __init__(self) -> None:
        from queue import SimpleQueue  # which would slow the import of shoal

        self._tasks: SimpleQueue[_Task] = SimpleQueue()
        self._size, self._most = 0, os.cpu_count() or 1

    def offer(self, tasks: list[_Task]) -> None:
        while self._size < min(len(tasks), self._most):
            try:
                threading.Thread(target=self._serve, name="shoal", daemon=True).start()
            except RuntimeError:  # the interpreter is exiting, or the system has no more threads
                tasks = tasks[: self._size]
            else:
                self._size += 1
        for task in tasks:
            self._tasks.put(task)

    def _serve(self) -> None:
        while True:
            self._tasks.get().take_over()


_pool = functools.cache(_Pool)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads
