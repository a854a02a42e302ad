"""Settings that apply to every call: `shoal.options` and its environment variables."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from shoal._core.errors import InvalidProblemError, UnsupportedError, prefix_errors
from shoal._core.sizes import as_size

_SWITCHES = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("", "0", "false", "no", "off"), False
)


class Options(NamedTuple):
    deterministic: bool
    check_indices: bool
    threads: int


_active: ContextVar[Options | None] = ContextVar("shoal_options", default=None)
# Contexts that tell a framework of a change, so that it does not reuse what it traced before.
OPTION_HOOKS: list[Callable[[Options], contextlib.AbstractContextManager[Any]]] = []


# What `options` has set, or None. Equal ones are one object, so a program can observe it.
changed_options = _active.get
_shared = functools.lru_cache(maxsize=None)(Options)


def current_options() -> Options:
    return _active.get() or _from_environment()


def as_bool(value: Any, argument: str) -> bool:
    """`value` as a bool. A string such as "false" is refused, since it would count as true."""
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

    An argument left as None keeps its value. The environment variables give the defaults,
    and are read once.

    Args:
        deterministic: Calls that leave `deterministic=None` give the same bits on every run.
            `SHOAL_DETERMINISTIC`; off by default.
        check_indices: Synchronise, and raise on an id that is out of range.
            `SHOAL_CHECK_INDICES`; off by default.
        threads: The most CPU threads that one call uses. `SHOAL_THREADS`; by default, every
            core that the process may run on.
    """
    switches = {"deterministic": deterministic, "check_indices": check_indices}
    changes: dict[str, Any] = {
        name: as_bool(value, name) for name, value in switches.items() if value is not None
    }
    if threads is not None:
        changes["threads"] = as_size(threads, "threads", least=1)
    return _changed(changes)


@contextlib.contextmanager
def _changed(changes: dict[str, Any]) -> Iterator[None]:
    token = _active.set(_shared(*current_options()._replace(**changes)))
    try:
        with contextlib.ExitStack() as stack:
            for follow in OPTION_HOOKS:
                stack.enter_context(follow(current_options()))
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
    if text.lower() not in _SWITCHES:
        raise InvalidProblemError(f"{variable} is {text!r}; it must be 0 or 1")
    return _SWITCHES[text.lower()]
