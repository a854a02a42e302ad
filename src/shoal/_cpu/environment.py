"""A thread's floating-point environment: its rounding, and whether it flushes subnormals."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

# These calls are too short to repay releasing the GIL.
_C = ctypes.PyDLL("ucrtbase" if os.name == "nt" else None)
_Environment = ctypes.c_char * 64  # no fenv_t is larger


def current() -> bytes:
    environment = _Environment()
    _C.fegetenv(environment)
    return environment.raw


def adopt(environment: bytes) -> None:
    _C.fesetenv(environment)


@contextlib.contextmanager
def using(environment: bytes) -> Iterator[None]:
    before = current()
    adopt(environment)
    try:
        yield
    finally:
        adopt(before)
