"""Finds the first conversion that a refused call needs."""

from collections.abc import Mapping, Sequence
from typing import Any

from shoal._inputs import complex_numbers, containers, dates, joining
from shoal._inputs.call import Call, Function, parameters_of

# Each returns the result of the call, or `NotImplemented` if it has nothing to convert.
_STEPS = containers.call, joining.call, complex_numbers.call, dates.call


def call(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Return the result of a call whose inputs must be converted, or else `NotImplemented`."""
    refused = Call(function, {**dict(zip(parameters_of(function), args, strict=False)), **kwargs})
    for step in _STEPS:
        if (result := step(refused)) is not NotImplemented:
            return result
    return NotImplemented
