"""The errors that shoal raises."""

import contextlib
from collections.abc import Iterator


class ShoalError(Exception):
    """The base of every error that shoal raises."""


class InvalidProblemError(ShoalError, ValueError):
    """A shape, size, device or value that does not describe a problem."""


class UnsupportedError(ShoalError, TypeError):
    """A type, kind of array or feature that shoal does not offer."""


class ChunkedArrayError(UnsupportedError):
    """A Dask array where one in memory is needed. A function that meets one runs on its chunks."""


class MisalignedOperandError(ShoalError, ValueError):
    """An array whose address is not a multiple of its element size."""


class KernelError(ShoalError, RuntimeError):
    """The compiler or the driver failed, or is missing."""


class _TooSmallError(ShoalError, ValueError):
    def __init__(self, message: str, needed: int = 0, got: int = 0) -> None:
        super().__init__(message)
        self.needed = needed
        self.got = got


class BufferTooSmallError(_TooSmallError):
    """An operand of a plan is too short. `needed` and `got` count elements."""


class WorkspaceTooSmallError(_TooSmallError):
    """A workspace, or the limit set on one, is too small. `needed` and `got` count bytes."""


def prefix_error(error: ShoalError, name: str) -> None:
    error.args = (f"{name}: {error}",)


@contextlib.contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Start the message of an error from this block with the name of what the user called."""
    try:
        yield
    except ShoalError as error:
        prefix_error(error, name)
        raise
