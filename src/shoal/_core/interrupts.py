"""Holds back Ctrl-C during work that is done once, and that cannot be done again from halfway."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


@contextlib.contextmanager
def defer_interrupts() -> Iterator[None]:
    """An interrupt takes effect when the block ends.

    A package whose import is cut short stays broken for the life of the process, since Python keeps
    its finished submodules and what they registered. A compiler may be left with its locks held.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield  # no interrupt is raised in this thread
        return
    frames: list[FrameType | None] = []
    signal.signal(signal.SIGINT, lambda _, frame: frames.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if frames:
            handler(signal.SIGINT, frames[0])
