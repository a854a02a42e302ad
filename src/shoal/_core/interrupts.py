"""Protection from Ctrl-C for one-time work that cannot resume after an interruption."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


@contextlib.contextmanager
def defer_interrupts() -> Iterator[None]:
    """Delay a keyboard interrupt until the block ends.

    An interrupted import leaves a package broken for the life of the process, because Python keeps
    its finished submodules and their registrations. An interrupted compiler may keep its locks.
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
