"""Lets the segment functions take a jagged nested tensor as `data`, in place of rows and offsets.

The call is repeated on the tensor's values and offsets, so it runs as an ordinary program. Each of
PyTorch's own operations on a nested tensor runs in Python and takes tens of microseconds, so they
are used only if autograd or a tracer must see them.
"""

from collections.abc import Callable
from typing import Any

import torch

from shoal._core.arrays import Array
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._interop.torch import internals

# The functions whose results have the shape of `data`, and so are nested too.
_ROW_WISE = {
    *("segment_softmax", "segment_log_softmax", "segment_sort", "segment_argsort", "segment_rank"),
    *("segment_cumsum", "segment_cumprod", "segment_cummax", "segment_cummin"),
}


def call(
    function: Callable[..., Any],
    run: Callable[[tuple[Any, ...], dict[str, Any]], Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Return `function(*args, **kwargs)` for nested `data`. `run` makes the call on dense rows."""
    if torch.compiler.is_dynamo_compiling():  # this is the eager call after a graph break
        return torch.compiler.disable(call)(function, run, args, kwargs)
    name, given = function.__name__, dict(zip(function.__code__.co_varnames, args, strict=False))
    given |= kwargs
    data, weights = given["data"], given.get("weights")
    _check_arguments(name, given)
    _check_layout(data, "data")
    with internals.disable_subclass_functions():
        tensors = data, weights if isinstance(weights, torch.Tensor) else None
        is_observed = internals.needs_autograd(tensors) or internals.in_dispatch_mode()
    values_of: Any = internals.NestedTensor.values if is_observed else internals.jagged_values

    changes = {"offsets": data.offsets()}
    if isinstance(weights, torch.Tensor) and internals.is_nested(weights):
        _check_weights(weights, data)
        changes["weights"] = values_of(weights)
    if name == "to_padded" and given.get("max_length") is None:
        changes["max_length"] = internals.cached_max_length(data)
    if args:
        result = run((values_of(data), *args[1:]), kwargs | changes)
    else:
        result = run(args, kwargs | changes | {"data": values_of(data)})

    if name not in _ROW_WISE:
        return result
    nest = internals.view_like_jagged if is_observed else internals.jagged_like
    if isinstance(result, tuple):
        return type(result)(*[nest(part, data) for part in result])
    return nest(result, data)


def _check_arguments(name: str, given: dict[str, Any]) -> None:
    if name.startswith("unsorted_"):
        instead = name.removeprefix("unsorted_")
        raise UnsupportedError(f"data is a nested tensor, whose rows are sorted; use {instead}")
    if given.get("axis", 0) != 0:
        raise InvalidProblemError(
            "data is a nested tensor, whose segments lie along its ragged axis; omit axis"
        )
    for argument in "segment_ids", "offsets", "rows":
        if given.get(argument) is not None:
            raise InvalidProblemError(
                f"data is a nested tensor, which has its own segments; omit {argument}, "
                "or pass data.values()"
            )


def _check_layout(tensor: Array, name: str) -> None:
    if not isinstance(tensor, internals.NestedTensor):
        raise UnsupportedError(
            f"{name} is a nested tensor with the strided layout; make it with layout=torch.jagged"
        )
    if tensor.lengths() is not None:
        raise UnsupportedError(
            f"{name} is a nested tensor with lengths(), which may leave holes between its "
            f"segments; pass {name}.contiguous()"
        )
    if (axis := internals.ragged_axis(tensor)) != 1:
        raise UnsupportedError(
            f"{name} is a nested tensor whose ragged axis is {axis}; it must be 1, "
            f"as in {name}.transpose(1, {axis})"
        )


def _check_weights(weights: Array, data: Array) -> None:
    _check_layout(weights, "weights")
    with internals.disable_dispatch_modes():  # A tracer cannot record a comparison of ragged sizes.
        if weights.shape[1] != data.shape[1]:
            raise InvalidProblemError("weights is a nested tensor without the offsets of data")
