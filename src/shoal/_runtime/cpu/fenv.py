"""A thread's floating-point environment: its rounding mode, and whether it flushes subnormals."""

import contextlib
import ctypes
from array import array
from collections.abc import Iterator

from shoal._runtime.native import LIBC, c_function
from shoal._runtime.program import Program

_Environment = ctypes.c_char * 64  # no fenv_t is larger


def current() -> bytes:
    environment = _Environment()
    LIBC.fegetenv(environment)
    return environment.raw


# Cached results are computed in this environment, whatever their first caller has set.
AT_IMPORT = current()


@contextlib.contextmanager
def using(environment: bytes) -> Iterator[None]:
    before = current()
    LIBC.fesetenv(environment)
    try:
        yield
    finally:
        LIBC.fesetenv(before)


def emit_using(program: Program, environment: bytes) -> None:
    """Like `using`, for the rest of a program."""
    words = array("q", environment)
    program.call(c_function("fegetenv"), before := program.words([0] * len(words)))
    program.call(c_function("fesetenv"), program.words(words))
    with program.finally_():
        program.call(c_function("fesetenv"), before)
