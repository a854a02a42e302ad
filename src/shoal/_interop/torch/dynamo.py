"""How a public function enters a graph of `torch.compile`. Only Dynamo imports this.

Dynamo records the call as one node. The function then runs as plain Python on fake tensors, so
its checks need not be traceable, and the operators that it calls are what the compiler gets.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._dynamo.exc import Unsupported

from shoal._core.arrays import PytreeNode
from shoal._core.errors import ShoalError
from shoal._core.options import current_options, options
from shoal._core.primitive import named
from shoal._interop.torch import deferred

_BUNDLES = tuple(PytreeNode.__subclasses__())


def __getattr__(name: str) -> Any:
    """The options as attributes, which Dynamo reads and guards on without tracing this."""
    return getattr(current_options(), name)


_OPTIONS: Any = sys.modules[__name__]


def call(function: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call `function`, which has the dotted `name`."""
    values = [_plain(value) for value in (*args, *kwargs.values())]
    kinds = _kinds(values)
    if "tensor" not in kinds or "other" in kinds:
        return torch.compiler.disable(function)(*args, **kwargs)
    switches = _OPTIONS.deterministic, _OPTIONS.check_indices
    return _whole(_node(name, values, list(kwargs), *switches))


def _kinds(value: Any) -> list[str]:
    """Dynamo would hand a node a NumPy array as a tensor, and takes no other object."""
    if isinstance(value, (list, tuple)):
        return [kind for part in value for kind in _kinds(part)]
    if isinstance(value, np.ndarray):
        return ["other"]
    if isinstance(value, torch.Tensor):
        return ["tensor"]
    is_constant = value is None or isinstance(value, (bool, int, float, str, torch.dtype))
    return [] if is_constant else ["other"]


class _Parts(NamedTuple):
    """A bundle, as a node can take and give it."""

    kind: int
    array: torch.Tensor
    size: int


def _plain(value: Any) -> Any:
    for at, kind in enumerate(_BUNDLES):
        if isinstance(value, kind):
            return _Parts(at, *value._flatten())
    return value


def _whole(value: Any) -> Any:
    return (
        _BUNDLES[value.kind]._unflatten(value.array, value.size) if type(value) is _Parts else value
    )


def _unreadable(value: Any) -> Any:
    """Dynamo could read a tensor of one number, but later passes cannot. Neither reads a view."""
    if isinstance(value, (list, tuple)):
        parts = map(_unreadable, value)
        return list(parts) if isinstance(value, list) else tuple(parts)
    return value.view(()) if isinstance(value, torch.Tensor) and not value.ndim else value


def _has_symbols(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_has_symbols, value))
    return isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool))


def _run(
    name: str, values: list[Any], keywords: list[str], deterministic: bool, check_indices: bool
) -> Any:
    values = [_unreadable(_whole(x)) for x in values]
    positional = len(values) - len(keywords)
    args, kwargs = values[:positional], dict(zip(keywords, values[positional:], strict=True))
    try:
        with options(deterministic=deterministic, check_indices=check_indices):
            if _has_symbols(values):
                return _plain(deferred.call(name, args, kwargs))
            return _plain(named(name)(*args, **kwargs))
    except ShoalError as error:
        if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is None:
            raise
        # A graph break: the eager call then reads what it must, or raises the error as it is.
        raise Unsupported(str(error)) from error


_untraced = torch.compiler.disable(_run)


def _node(*arguments: Any) -> Any:
    return _untraced(*arguments)


torch.compiler.allow_in_graph(_node)
