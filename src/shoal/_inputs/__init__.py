"""Converts the inputs that no kernel reads: containers, masks, complex numbers and dates.

A public function refuses those, and only then is its call passed here. So an ordinary call pays
nothing. Each step changes some arguments and repeats the call, which at last runs as a program.
Importing this package only registers a handler.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shoal._core.interrupts import defer_interrupts
from shoal._interop import compiling
from shoal._ops.public import register_converter


@functools.cache
@defer_interrupts()
def _load() -> Callable[..., Any]:
    from shoal._inputs import dispatch

    return dispatch.call


@register_converter
def _call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if compiling.is_dynamo_compiling():  # this is the eager call after a graph break
        from shoal._interop.torch import dynamo

        return dynamo.uncompiled(_call)(function, args, kwargs)
    return _load()(function, args, kwargs)
