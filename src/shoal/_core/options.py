"""Settings that apply to every call: `shoal.options` and its environment variables."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from shoal._core.errors import InvalidProblemError, UnsupportedError, prefix_errors
from shoal._core.sizes import as_size

_ON, _OFF = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


class Options(NamedTuple):
    deterministic: bool
    check_indices: bool
    threads: int


_active: ContextVar[Options | None] = ContextVar("shoal_options", default=None)
# Context managers that tell a framework that the options changed, so that it traces again.
OPTION_HOOKS: list[Callable[[Options], contextlib.AbstractContextManager[Any]]] = []
# Returns the options that a `with` block has set, or None. Equal options are interned, so a program
# can guard on their identity.
changed_options = _active.get
_interned = functools.lru_cache(maxsize=None)(Options)


def current_options() -> Options:
    return _active.get() or _from_environment()


def as_bool(value: Any, argument: str) -> bool:
    """Return `value` as a bool. A string is refused, because "false" would count as true."""
    if type(value) is bool:
        return value
    if getattr(value, "ndim", 0) or value not in (False, True):
        raise UnsupportedError(f"{argument} is {value!r}; it must be True or False")
    return bool(value)


@prefix_errors("options")
def options(
    *,
    deterministic: bool | None = None,
    check_indices: bool | None = None,
    threads: int | None = None,
) -> contextlib.AbstractContextManager[None]:
    """Change settings inside a `with` block, for the current thread or asyncio task.

    Blocks may nest, and an argument left as None keeps its current value. The defaults come from
    environment variables, which are read once.

    Parameters
    ----------
    deterministic : bool, optional
        Make calls that leave `deterministic=None` return the same bits on every run.
        The default is `SHOAL_DETERMINISTIC`, or False.
    check_indices : bool, optional
        Synchronize, and raise at the first id that is out of range. Plans ignore this option.
        The default is `SHOAL_CHECK_INDICES`, or False.
    threads : int, optional
        Maximum number of CPU threads for one call. The default is `SHOAL_THREADS`, or the number
        of cores that the process may run on.

    Returns
    -------
    context manager
        It restores the previous settings on exit.

    Raises
    ------
    InvalidProblemError
        If `threads` is less than 1.
    UnsupportedError
        If `threads` is not an integer, or another argument is not a bool.

    Examples
    --------
    >>> with shoal.options(deterministic=True, threads=2):
    ...     shoal.unsorted_segment_sum(np.float32([1, 2, 4]), np.array([1, 0, 1]), 2)
    array([2., 5.], dtype=float32)
    """
    switches = {"deterministic": deterministic, "check_indices": check_indices}
    changes: dict[str, Any] = {
        name: as_bool(value, name) for name, value in switches.items() if value is not None
    }
    if threads is not None:
        changes["threads"] = as_size(threads, "threads", least=1)
    return _override(changes)


@contextlib.contextmanager
def _override(changes: dict[str, Any]) -> Iterator[None]:
    token = _active.set(_interned(*current_options()._replace(**changes)))
    try:
        with contextlib.ExitStack() as stack:
            for hook in OPTION_HOOKS:
                stack.enter_context(hook(current_options()))
            yield
    finally:
        _active.reset(token)


@functools.cache
def _from_environment() -> Options:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = os.environ.get("SHOAL_THREADS") or str(cores or 1)
    if not threads.isdecimal() or int(threads) < 1:
        raise InvalidProblemError(f"SHOAL_THREADS is {threads!r}; it must be a positive integer")
    return Options(_switch("SHOAL_DETERMINISTIC"), _switch("SHOAL_CHECK_INDICES"), int(threads))


def _switch(variable: str) -> bool:
    text = os.environ.get(variable, "")
    if text.lower() not in _ON + _OFF:
        raise InvalidProblemError(f"{variable} is {text!r}; it must be 0 or 1")
    return text.lower() in _ON
