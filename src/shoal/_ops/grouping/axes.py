"""The `axis` argument of the segment functions, and ids that label several axes."""

import functools
from collections.abc import Callable
from math import prod
from types import CodeType
from typing import Any, Literal, TypeAlias, TypeVar, cast

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import check_integer
from shoal._core.errors import InvalidProblemError
from shoal._core.options import as_bool
from shoal._core.sizes import check_rank
from shoal._interop import as_arrays, as_indices
from shoal._interop.base import Framework
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.labelled import (
    check_gathered_weights,
    labelled_axes,
    labelled_first,
    row_weight_axes,
    weighs_elements,
)
from shoal._ops.grouping.moved import Moved
from shoal._ops.linear import permute, reshape
from shoal._ops.reading import infer_size

Axis: TypeAlias = int | tuple[int, ...]
# The shape of a result for data of shape [N, ...]: [N, ...], [S, ...], [S, k, ...] or [*q, S, ...].
Layout = Literal["rows", "segments", "places", "quantiles"]
Function = TypeVar("Function", bound=Callable[..., Any])


def along_axis(layout: Layout) -> Callable[[Function], Function]:
    """Return a decorator that implements the `axis` parameter of a segment function.

    The function itself ignores `axis`. It gets `data` with the labelled axes merged into axis 0,
    and ids with one axis.
    """

    def decorator(function: Function) -> Function:
        return cast(Function, _AlongAxis(function, layout))

    return decorator


class _AlongAxis:
    def __init__(self, function: Callable[..., Any], layout: Layout) -> None:
        self._function, self._layout = function, layout
        self._positional = function.__code__.co_varnames[: function.__code__.co_argcount]
        self._ids_position = self._positional.index("segment_ids")
        functools.update_wrapper(self, function)

    @property
    def __code__(self) -> CodeType:
        """The function's own code, from which the tracer reads the names of its parameters."""
        return self._function.__code__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        axis, at = kwargs.get("axis", 0), self._ids_position
        ids = args[at] if at < len(args) else kwargs.get("segment_ids")
        if type(axis) is int and axis == 0 and not _has_several_axes(ids):
            return self._function(*args, **kwargs)
        given = dict(zip(self._positional, args, strict=False))
        if len(given) < len(args) or given.keys() & kwargs or "data" not in given | kwargs:
            return self._function(*args, **kwargs)  # Python raises its own TypeError.
        return _call(self._function, self._layout, given | kwargs)


def _has_several_axes(ids: Any) -> bool:
    if isinstance(ids, (list, tuple)):
        return bool(ids) and (isinstance(ids[0], (list, tuple)) or getattr(ids[0], "ndim", 0) > 0)
    return getattr(ids, "ndim", 1) > 1


def _call(function: Callable[..., Any], layout: Layout, given: dict[str, Any]) -> Any:
    names = ["data", "segment_ids"] if _is_array(given, "segment_ids") else ["data"]
    framework, (data, *ids) = as_arrays(names, *(given[name] for name in names))
    check_rank(shape := tuple(framework.spec(data, "data").shape), "data")
    ids_shape = tuple(framework.spec(ids[0], "segment_ids").shape) if ids else None
    axes = labelled_axes(given.pop("axis", 0), shape, ids_shape)
    if ids:
        given |= _flat_ids(framework, as_indices(framework, ids[0], given["segment_ids"]), given)
    if axes != (0,):
        if as_bool(given.get("sparse_grad", False), "sparse_grad"):
            raise InvalidProblemError(
                "sparse_grad is True, which needs a table whose rows are its first axis; "
                "leave out axis"
            )
        given["data"] = _rows_first(framework, data, axes)
        if given.get("weights") is not None:
            given["weights"] = _weights(given, shape, axes)
    result = function(**given)
    if isinstance(result, tuple):
        return type(result)(*(_restore(framework, x, layout, shape, axes) for x in result))
    return _restore(framework, result, layout, shape, axes)


def _is_array(given: dict[str, Any], name: str) -> bool:
    return given.get(name) is not None and not isinstance(given[name], Groups)


def _flat_ids(framework: Framework, ids: Array, given: dict[str, Any]) -> dict[str, Any]:
    """Return the ids with one axis, and the number of segments."""
    spec, size = framework.spec(ids, "segment_ids"), given.get("num_segments")
    check_integer(spec.dtype, "segment_ids")
    if ids.ndim > 1 and given.get("rows") is not None:
        raise InvalidProblemError(
            f"segment_ids has shape {spec.shape}; with rows it must have one axis"
        )
    if size is None:  # A program can read this only from the argument itself.
        size = infer_size(framework, ids, spec, "segment_ids", "num_segments")
    flat = reshape(ids, prod(spec.shape)) if ids.ndim > 1 else ids
    return {"segment_ids": flat, "num_segments": size}


def _weights(given: dict[str, Any], shape: tuple[int, ...], axes: tuple[int, ...]) -> Any:
    """Return the weights for `given["data"]`, whose labelled axes have become axis 0."""
    # A list has no dtype of its own, so it must stay a list.
    if is_list := isinstance(weights := given["weights"], (list, tuple)):
        framework, (weights,) = as_arrays(("weights",), weights)
    else:
        data = given["data"].array if type(given["data"]) is Moved else given["data"]
        framework, (_, weights) = as_arrays(("data", "weights"), data, weights)
    own = tuple(framework.spec(weights, "weights").shape)
    if given.get("rows") is not None:
        check_gathered_weights(own)
    elif weighs_elements(own, shape, axes):
        weights = _rows_first(
            framework, weights, axes, type(given["data"]) is Moved and not is_list
        )
    else:
        weights = _row_weights(framework, weights, shape, axes)
    return weights.tolist() if is_list else weights


def _row_weights(
    framework: Framework, weights: Array, shape: tuple[int, ...], axes: tuple[int, ...]
) -> Array:
    """Return one weight for each row, given weights that vary only along the labelled axes."""
    own, labelled = tuple(weights.shape), tuple(shape[each] for each in axes)
    if own == (prod(labelled),):
        return weights
    paired = row_weight_axes(own, shape, axes)
    if list(paired) != sorted(paired):
        weights = permute(weights, labelled_first(len(own), paired))
    if len(own) > len(paired):
        weights = reshape(weights, *(own[each] for each in paired))
    if tuple(weights.shape) != labelled:
        ones = Spec(labelled, framework.spec(weights, "weights").dtype)
        weights = weights * framework.ones(ones, framework.device(weights))
    return reshape(weights, prod(labelled))


def _rows_first(
    framework: Framework, array: Array, axes: tuple[int, ...], may_tile: bool = True
) -> Array:
    """Return the array with the labelled axes as one, in front. It is `Moved` if that helps."""
    shape, first, end = tuple(array.shape), axes[0], axes[0] + len(axes)
    order, size = labelled_first(len(shape), axes), prod(shape[each] for each in axes)
    tiles = may_tile and first and axes == tuple(range(first, end))
    if tiles and (
        framework.is_row_major(array) or not framework.is_row_major(permute(array, order))
    ):
        merged = reshape(array, *shape[:first], size, *shape[end:]) if len(axes) > 1 else array
        return Moved(merged, first)
    array = permute(array, order)
    return reshape(array, size, *array.shape[len(axes) :]) if len(axes) > 1 else array


def _restore(
    framework: Framework,
    result: Array,
    layout: Layout,
    shape: tuple[int, ...],
    axes: tuple[int, ...],
) -> Array:
    """Move the axes of a result that stand for the labelled axes to where those were."""
    if layout == "rows" and type(result) is Moved:
        return reshape(result.array, *shape) if len(axes) > 1 else result.array
    if layout == "rows":
        order = labelled_first(len(shape), axes)
        if len(axes) > 1:
            result = reshape(result, *(shape[each] for each in order))
        return permute(result, [order.index(each) for each in range(len(shape))])
    first_other, before = result.ndim - (len(shape) - len(axes)), min(axes)
    first_own = first_other - (2 if layout == "places" else 1)
    others = range(first_other, result.ndim)
    order = [*range(first_own), *others[:before], *range(first_own, first_other), *others[before:]]
    if type(result) is Moved:
        result, order = result.array, [result.order[each] for each in order]
    return result if order == sorted(order) else framework.copy(permute(result, order))
