"""The `axis` argument of the segment functions, and ids that label several axes."""

import functools
from collections.abc import Callable
from math import prod
from types import CodeType
from typing import Any, Literal, TypeAlias, TypeVar, cast

from shoal._core.arrays import Array
from shoal._core.errors import InvalidProblemError
from shoal._core.sizes import as_axis, check_rank
from shoal._core.symbolic import same_shape
from shoal._interop import as_arrays, as_indices, framework_of
from shoal._interop.base import Framework
from shoal._ops.grouping.api import Groups

Axis: TypeAlias = int | tuple[int, ...]
# The shape of a result for data of shape [N, ...]: [N, ...], [S, ...], [S, k, ...] or [*q, S, ...].
Layout = Literal["rows", "segments", "places", "quantiles"]
Function = TypeVar("Function", bound=Callable[..., Any])


def along_axis(layout: Layout) -> Callable[[Function], Function]:
    """Return a decorator that implements the `axis` parameter of a segment function.

    The function itself ignores `axis`. It gets `data` with the labelled axes merged into axis 0,
    and ids with one axis.
    """
    return lambda function: cast(Function, _AlongAxis(function, layout))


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
    names = [x for x in ("data", "segment_ids", "weights") if x == "data" or _is_array(given, x)]
    framework, converted = as_arrays(names, *(given[name] for name in names))
    arrays = dict(zip(names, converted, strict=True))
    data, ids = arrays["data"], arrays.get("segment_ids")
    check_rank(shape := tuple(framework.spec(data, "data").shape), "data")
    axes = _labelled_axes(given.pop("axis", 0), shape, None if ids is None else tuple(ids.shape))
    if ids is not None and ids.ndim > 1:
        if given.get("rows") is not None:
            raise InvalidProblemError(
                f"segment_ids has shape {tuple(ids.shape)}; with rows it must have one axis"
            )
        ids = as_indices(framework, ids, given["segment_ids"])
        given["segment_ids"] = ids.reshape((prod(ids.shape),))
    if axes != (0,):
        if given.get("sparse_grad"):
            raise InvalidProblemError(
                "sparse_grad is True, which needs a table whose rows are its first axis; "
                "leave out axis"
            )
        given["data"] = _to_front(framework, data, axes)
        if "weights" in arrays:
            weights = _weights(framework, arrays["weights"], shape, axes)
            if weights is not arrays["weights"]:  # A list has no dtype of its own, so it stays one.
                given["weights"] = weights if framework_of(given["weights"]) else weights.tolist()
    result = function(**given)
    if isinstance(result, tuple):
        return type(result)(*(_restore(framework, x, layout, shape, axes) for x in result))
    return _restore(framework, result, layout, shape, axes)


def _is_array(given: dict[str, Any], name: str) -> bool:
    return given.get(name) is not None and not isinstance(given[name], Groups)


def _labelled_axes(
    axis: Any, shape: tuple[int, ...], ids: tuple[int, ...] | None
) -> tuple[int, ...]:
    """Return the axes of the data that ids of the given shape label, in the order of their own."""
    rank = len(ids) if ids else 1
    if isinstance(axis, (tuple, list)):
        axes = tuple(as_axis(each, shape) for each in axis)
        if not axes or len(set(axes)) < len(axes):
            raise InvalidProblemError(f"axis is {axis}; it must name one or more different axes")
    else:
        first = as_axis(axis, shape)
        axes = tuple(range(first, min(first + rank, len(shape))))
    labelled = tuple(shape[each] for each in axes)
    if ids and rank > 1 and not same_shape(ids, labelled):
        raise InvalidProblemError(
            f"segment_ids has shape {ids}, but data has shape {shape} and axis is {axis}; it must "
            "have one axis, or the shape of the axes that it labels"
        )
    return axes


def _weights(
    framework: Framework, weights: Array, shape: tuple[int, ...], axes: tuple[int, ...]
) -> Array:
    """Return the weights for data whose labelled axes have become axis 0."""
    own, labelled = tuple(weights.shape), tuple(shape[each] for each in axes)
    if len(own) == 1:
        return weights
    if same_shape(own, labelled):
        return weights.reshape((prod(own),))
    if same_shape(own, shape):
        return _to_front(framework, weights, axes)
    raise InvalidProblemError(
        f"weights has shape {own}; it must have the shape {labelled} of the axes that the ids "
        f"label, or the shape {shape} of data"
    )


def _order(rank: int, axes: tuple[int, ...]) -> list[int]:
    return [*axes, *(each for each in range(rank) if each not in axes)]


def _transpose(framework: Framework, array: Array, order: list[int]) -> Array:
    current = list(range(len(order)))
    for target, each in enumerate(order):
        if (source := current.index(each)) != target:
            array = framework.moveaxis(array, source, target)
            current.insert(target, current.pop(source))
    return array


def _to_front(framework: Framework, array: Array, axes: tuple[int, ...]) -> Array:
    array, count = _transpose(framework, array, _order(array.ndim, axes)), len(axes)
    if count == 1:
        return array
    return array.reshape((prod(array.shape[:count]), *array.shape[count:]))


def _restore(
    framework: Framework,
    result: Array,
    layout: Layout,
    shape: tuple[int, ...],
    axes: tuple[int, ...],
) -> Array:
    """Move the axes of a result that stand for the labelled axes to where those were."""
    if layout == "rows":
        order = _order(len(shape), axes)
        if len(axes) > 1:
            result = result.reshape(tuple(shape[each] for each in order))
        return _transpose(framework, result, [order.index(each) for each in range(len(shape))])
    first_other, before = result.ndim - (len(shape) - len(axes)), min(axes)
    first_own = first_other - (2 if layout == "places" else 1)
    others = range(first_other, result.ndim)
    order = [*range(first_own), *others[:before], *range(first_own, first_other), *others[before:]]
    return _transpose(framework, result, order)
