"""Spares a repeated call its checks and choices, which are most of a small call's time.

They depend only on its *signature*: the settings in force, the arguments that are numbers, and how
those that are arrays lie. The second call with a signature is recorded, and later ones replay it.
"""

import functools
import math
import struct
from collections.abc import Callable, Iterable
from typing import Any, Literal, ParamSpec, TypeVar

from shoal._core.bundle import Bundle
from shoal._core.options import current_options
from shoal._core.primitive import Array
from shoal._core.sizes import PROBLEMS_KEPT
from shoal._frameworks.base import prepare
from shoal._frameworks.direct import BY_PLAIN_TYPE, Direct
from shoal._frameworks.recording import RECORDING, Recording, Replay
from shoal._frameworks.step import step_for

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_AS_THEY_ARE = frozenset((int, str, type(None), type))
_LONGEST_SEQUENCE = 32  # a longer one is data
_SUBNORMAL = math.ulp(0)

# False until a call has been recorded, and None if that could not be done.
_replays: dict[tuple[Any, ...], Replay | Literal[False] | None] = {}


def remembered(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For a function whose first argument is an array, and whose results are arrays."""

    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        values = (*args, *kwargs.values()) if kwargs else args
        framework = BY_PLAIN_TYPE.get(type(values[0])) if values else None
        if framework is None or (mode := framework.mode()) is None:
            return function(*args, **kwargs)
        parts: list[Any] = [function, mode, current_options(), len(kwargs), *kwargs]
        arrays: list[Array] = [None]
        addresses = [0]
        if not _sign(framework, values, parts, arrays, addresses):
            return function(*args, **kwargs)
        if replay := _replays.get(signature := tuple(parts)):
            guards, actions, assemble = replay
            for guard in guards:
                if not guard(arrays, addresses):
                    return function(*args, **kwargs)
            for action in actions:
                action(arrays, addresses)
            result: Result = assemble(arrays)
            return result
        if replay is False and not RECORDING.get():  # an outer function has the first turn
            token = RECORDING.set(recording := Recording(framework, arrays, addresses))
            try:
                result = function(*args, **kwargs)
            finally:
                RECORDING.reset(token)
            _replays[signature] = recording.replay(result)
            return result
        if len(_replays) > PROBLEMS_KEPT:
            _replays.clear()
        _replays.setdefault(signature, False)
        return function(*args, **kwargs)

    return functools.wraps(function)(call)


def _sign(
    framework: Direct,
    values: Iterable[Any],
    parts: list[Any],
    arrays: list[Array],
    addresses: list[int],
) -> bool:
    """Extend the three lists, and tell whether every value can be part of a signature."""
    plain_types = framework.plain_types
    for value in values:
        kind = type(value)
        if kind in plain_types:
            if not (address := framework.sign(value, parts)):
                return False
            arrays.append(value)
            addresses.append(address)
        elif kind in _AS_THEY_ARE:
            parts.append(value)
        elif kind is bool or isinstance(value, framework.dtype_type):  # True equals 1
            parts.append((kind, value))
        elif kind is float:  # -0.0 equals 0.0, and the thread may flush it as it is rounded
            parts.append((struct.pack("d", value), _SUBNORMAL * 2 > 0))
        elif isinstance(value, Bundle) or (
            kind in (tuple, list) and len(value) <= _LONGEST_SEQUENCE
        ):
            items = value._parts() if isinstance(value, Bundle) else value
            parts.append((kind, len(items)))
            if not _sign(framework, items, parts, arrays, addresses):
                return False
        else:
            return False
    return True


def forget() -> None:
    """Drop every choice that was made, for when a device or a tuning constant has changed."""
    _replays.clear()
    step_for.cache_clear()
    prepare.cache_clear()
