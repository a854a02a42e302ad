"""The errors that shoal raises."""

import contextlib
from collections.abc import Iterator


class ShoalError(Exception):
    """Base class of shoal's errors. Each subclass also derives from a built-in exception."""


class InvalidProblemError(ShoalError, ValueError):
    """An argument has an invalid shape, size, device or value."""


class UnsupportedError(ShoalError, TypeError):
    """shoal does not support this dtype, kind of array or feature."""


class ChunkedArrayError(UnsupportedError):
    """A Dask array was passed. Public functions catch this, and then work chunk by chunk."""


class MisalignedOperandError(ShoalError, ValueError):
    """An operand of a plan starts at an address that is not a multiple of its element size."""


class KernelError(ShoalError, RuntimeError):
    """A compiler or the CUDA driver failed, or is not installed."""


class _TooSmallError(ShoalError, ValueError):
    def __init__(self, message: str, needed: int = 0, got: int = 0) -> None:
        super().__init__(message)
        self.needed = needed
        self.got = got


class BufferTooSmallError(_TooSmallError):
    """An operand has fewer elements than the plan needs.

    Attributes
    ----------
    needed, got : int
        The required and the actual number of elements.
    """


class WorkspaceTooSmallError(_TooSmallError):
    """A plan's workspace, or the `max_workspace_bytes` that limits it, is too small.

    Attributes
    ----------
    needed, got : int
        The required and the available number of bytes.
    """


def prefix_error(error: ShoalError, name: str) -> None:
    error.args = (f"{name}: {error}",)


@contextlib.contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Prefix errors raised in this block with the name of the function that the user called."""
    try:
        yield
    except ShoalError as error:
        prefix_error(error, name)
        raise
