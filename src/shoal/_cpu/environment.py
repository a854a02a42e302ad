"""A thread's floating-point environment: its rounding, and whether it flushes subnormals."""

import contextlib
import ctypes
from collections.abc import Iterator

from shoal._launch.native import LIBC

_Environment = ctypes.c_char * 64  # no fenv_t is larger


def current() -> bytes:
    environment = _Environment()
    LIBC.fegetenv(environment)
    return environment.raw


# What is kept for later calls is worked out in this one, whatever the first caller has set.
AT_IMPORT = current()


def adopt(environment: bytes) -> None:
    LIBC.fesetenv(environment)


@contextlib.contextmanager
def using(environment: bytes) -> Iterator[None]:
    before = current()
    adopt(environment)
    try:
        yield
    finally:
        adopt(before)
