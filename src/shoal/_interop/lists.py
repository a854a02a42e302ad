"""Finds the arrays in a nested list, without a step of Python for each number."""

import functools
import numbers
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_SCALARS, _FLAT = (numbers.Number, np.generic), {np.ndarray, range, str, bytes, memoryview}
_DEEPEST = 64  # NumPy's limit, which also ends the search of a list that holds itself


def arrays_in(values: Sequence[Any]) -> Iterator[Any]:
    """The items, at any depth, that are not numbers, sequences or plain NumPy arrays."""
    level: Sequence[Any] = [values]  # the sequences at one depth
    items: Sequence[Any]
    for _ in range(_DEEPEST):
        items = level[0] if len(level) == 1 else functools.reduce(operator.iconcat, level, [])
        if _are_numbers(items):
            return
        kinds = set(map(type, items))
        nested = {kind for kind in kinds if issubclass(kind, Sequence) and kind not in _FLAT}
        if others := {x for x in kinds - nested - _FLAT if not issubclass(x, _SCALARS)}:
            yield from (item for item in items if type(item) in others)
        if not nested:
            return
        level = items if kinds == nested else [item for item in items if type(item) in nested]


def _are_numbers(items: Sequence[Any]) -> bool:
    """Adding Python's numbers is faster than listing their types. An array's sum is an array."""
    if not items or type(items[0]) not in (int, float):
        return False
    try:
        with np.errstate(all="ignore"):
            return type(sum(items)) in (int, float)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return False
