"""Puts a call of a public function into a graph of `torch.compile`. Only Dynamo imports this.

Dynamo records the call as one node. The function then runs as plain Python on fake tensors, so
Dynamo need not trace its checks, and the compiler receives the operators that it calls.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from shoal._core.errors import ShoalError
from shoal._core.options import current_options, options
from shoal._interop.operands import JOINING
from shoal._interop.registry import PUBLIC_FUNCTIONS
from shoal._interop.torch import deferred, internals


def __getattr__(name: str) -> Any:
    """Expose the options as attributes, which Dynamo reads and guards on without tracing this."""
    return getattr(current_options(), name)


_OPTIONS: Any = sys.modules[__name__]
uncompiled: Any = torch.compiler.disable


def call(
    function: Callable[..., Any],
    name: str,
    positional: tuple[str, ...],
    args: Any,
    kwargs: dict[str, Any],
) -> Any:
    """Record a call of `PUBLIC_FUNCTIONS[name]`, or run it eagerly if a node cannot hold it."""
    values = [_flatten(value) for value in (*args, *kwargs.values())]
    values = _join([*positional[: len(args)], *kwargs], values)
    kinds = _kinds(values)
    if "tensor" not in kinds or "other" in kinds:
        return _eagerly(function, args, kwargs)
    switches = _OPTIONS.deterministic, _OPTIONS.check_indices
    return _unflatten(_node(name, values, list(kwargs), *switches))


@uncompiled(  # type: ignore[untyped-decorator]
    reason="shoal compiles calls on tensors and Python constants; convert any NumPy value first"
)
def _eagerly(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def _join(names: list[str], values: list[Any]) -> list[Any]:
    """Turn the NumPy arrays that join a tensor into tensors, so that the graph need not break."""
    arrays = [x.array if type(x) is _Flattened else x for x in values]
    tensors = [x for x in arrays if isinstance(x, torch.Tensor) and x.ndim]
    if not tensors or len(names) != len(values):
        return values
    return [
        torch.as_tensor(x, device=tensors[0].device)
        if isinstance(x, np.ndarray) and x.ndim and names[at] in JOINING
        else x
        for at, x in enumerate(values)
    ]


def _kinds(value: Any) -> list[str]:
    """Classify each leaf that is not a constant as "tensor", or as "other" if no node takes it."""
    if isinstance(value, (list, tuple)):
        return [kind for item in value for kind in _kinds(item)]
    if isinstance(value, np.ndarray):  # Dynamo would pass it to the node as a tensor
        return ["other"]
    if isinstance(value, torch.Tensor):
        return ["tensor"]
    is_constant = value is None or isinstance(value, (bool, int, float, str, torch.dtype))
    return [] if is_constant else ["other"]


class _Flattened(NamedTuple):
    """A `PytreeNode` in a form that a graph's node can take and return."""

    class_index: int
    array: torch.Tensor
    size: int


def _flatten(value: Any) -> Any:
    for index, cls in enumerate(deferred.PYTREE_CLASSES):
        if isinstance(value, cls):
            return _Flattened(index, *value._flatten())
    return value


def _unflatten(value: Any) -> Any:
    if type(value) is not _Flattened:
        return value
    return deferred.PYTREE_CLASSES[value.class_index]._unflatten(value.array, value.size)


def _hide_scalar_values(value: Any) -> Any:
    """Replace each 0-d tensor with a view, so that no pass of the compiler can read its value.

    Dynamo could read the tensor itself, but the later passes could not.
    """
    if isinstance(value, (list, tuple)):
        items = map(_hide_scalar_values, value)
        return list(items) if isinstance(value, list) else tuple(items)
    return value.view(()) if isinstance(value, torch.Tensor) and not value.ndim else value


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _run(
    name: str, values: list[Any], keywords: list[str], deterministic: bool, check_indices: bool
) -> Any:
    values = [_hide_scalar_values(_unflatten(x)) for x in values]
    positional = len(values) - len(keywords)
    args, kwargs = values[:positional], dict(zip(keywords, values[positional:], strict=True))
    try:
        with options(deterministic=deterministic, check_indices=check_indices):
            if any(type(x) in deferred.PYTHON_TYPES for x in internals.tree_flatten(values)[0]):
                return _flatten(deferred.call(name, args, kwargs))
            return _flatten(PUBLIC_FUNCTIONS[name](*args, **kwargs))
    except ShoalError as error:
        if not internals.in_fake_mode():
            raise
        # After the break, the eager call reads the values that it needs or raises the real error.
        raise internals.graph_break(str(error)) from error
    finally:
        if torch.compiler.is_exporting() and internals.in_fake_mode():
            internals.allow_unused_symbols()


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _node(*arguments: Any) -> Any:
    """Dynamo records a call of this function in its graph, without tracing into it."""
    return _run(*arguments)
