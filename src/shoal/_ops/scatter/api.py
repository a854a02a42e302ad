"""The gathers and scatters that users call."""

from collections.abc import Sequence

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import DType, promote_types
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.options import as_bool, current_options
from shoal._core.sizes import as_axis, check_rank
from shoal._interop import as_arrays, as_indices, as_values, framework_of
from shoal._interop.base import Framework
from shoal._ops.public import public
from shoal._ops.reading import check_range
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter
from shoal._ops.segment.op import Op, check_same_dtype

_NAMES = ("input", "index", "updates", "out")
_OPS: dict[str, Op] = {
    **{"sum": "sum", "mean": "mean", "prod": "prod", "max": "max", "min": "min"},
    **{"amax": "max", "amin": "min"},  # as PyTorch names them
}


def _parse(axis: int, *given: Array) -> tuple[Framework, int, Sequence[Array], tuple[Spec, ...]]:
    """The arrays of `_NAMES`, and the axis counted from the end."""
    framework, arrays = as_arrays(_NAMES[: len(given)], *given)
    if arrays is not given:  # some were lists
        arrays = [arrays[0], as_indices(framework, arrays[1], given[1]), *arrays[2:]]
        if len(given) > 2 and arrays[2] is not given[2]:
            dtype = framework.spec(arrays[0], "input").dtype
            arrays[2] = as_values(framework, arrays[2], given[2], dtype, "updates")
    table, *_ = specs = tuple(map(framework.spec, arrays, _NAMES))
    check_rank(table.shape, "input")
    axis = as_axis(axis, table.shape) - len(table.shape)
    if current_options().check_indices and specs[1].dtype.is_integer:
        check_range(framework, arrays[1], "index", table.shape[axis] - 1)
    return framework, axis, arrays, specs


def _widest(framework: Framework, arrays: Sequence[Array], *dtypes: DType) -> Sequence[Array]:
    """`arrays`, with `input` and `updates` in the wider of their `dtypes` if those are floats."""
    if not all(dtype.is_float for dtype in dtypes):
        return arrays
    if len(arrays) > 3 and promote_types(*dtypes) is not dtypes[0]:  # `out` cannot be widened
        return arrays
    table, updates = (framework.cast(each, promote_types(*dtypes)) for each in arrays[:3:2])
    return [table, arrays[1], updates, *arrays[3:]]


def _scatter(
    op: Op,
    include_self: bool,
    axis: int,
    operands: tuple[Array, Array, Array],
    out: Array,
    deterministic: bool | None,
) -> Array:
    if out is not None and not framework_of(out):
        raise UnsupportedError(f"out is a {type(out).__name__}; it must be an array like input")
    framework, axis, arrays, specs = _parse(axis, *operands, *([] if out is None else [out]))
    table, input_specs = specs[0], specs[:3]
    if table.dtype is not specs[2].dtype and framework.is_autocast_enabled(arrays[0]):
        arrays = _widest(framework, arrays, table.dtype, specs[2].dtype)
        table, *_ = input_specs = tuple(map(framework.spec, arrays[:3], _NAMES))
    check_same_dtype(table, op, "input")
    params, deterministic = Scatter(axis, op, include_self), framework.deterministic(deterministic)
    if out is None:
        return framework.apply(SCATTER, params, arrays, deterministic)[0]
    if specs[3].dtype is not table.dtype:
        raise UnsupportedError(
            f"out has type {specs[3].dtype}; it must have that of input, {table.dtype}"
        )
    if specs[3].shape != table.shape:
        raise InvalidProblemError(
            f"out has shape {specs[3].shape}; it must have that of input, {table.shape}"
        )
    SCATTER.infer(params, *input_specs)  # so that its errors precede those about writing `out`
    inputs = dict(zip(_NAMES[:3], arrays[:3], strict=True))
    framework.apply_into(out, SCATTER, params, inputs, deterministic)
    return out


@public
def gather(input: Array, axis: int, index: Array) -> Array:
    """Read elements along an axis: for axis 1, `result[i, j, k]` is `input[i, index[i, j, k], k]`.

    An index that is negative or past the end gives 0. The gradient is a `scatter_add`, which is
    deterministic if `shoal.options` or `torch.use_deterministic_algorithms` asks during this call.

    Args:
        index: Integers, with as many axes as `input`, and no longer than it on any but `axis`. To
            gather whole rows, pass a view that is broadcast along the other axes.

    Returns:
        An array of the shape of `index`, and of the kind, type and device of `input`.

    Example:
        >>> shoal.gather(np.float32([1, 2, 4]), 0, [2, 0, 9])
        array([4., 1., 0.], dtype=float32)
    """
    framework, axis, arrays, _ = _parse(axis, input, index)
    deterministic = framework.deterministic(None)
    return framework.apply(GATHER, Gather(axis), arrays, deterministic)[0]


@public
def scatter_add(
    input: Array,
    axis: int,
    index: Array,
    updates: Array,
    *,
    out: Array = None,
    deterministic: bool | None = None,
) -> Array:
    """Add updates along an axis: for axis 1, `updates[i, j, k]` to `[i, index[i, j, k], k]`.

    An update whose index is negative or past the end is skipped.

    Args:
        input: What the result starts as. It is not changed, unless it is also `out`.
        index: Integers in the shape of `updates`, which has as many axes as `input`, and is no
            longer than it on any but `axis`. A broadcast view is never expanded.
        updates: Of the type of `input`.
        out: Where to write the result, which is then returned. It may be `input`, but may not
            otherwise share memory with an operand.
        deterministic: True gives the same bits on every run. None takes the fastest kernel, unless
            `shoal.options` or `torch.use_deterministic_algorithms` asks for determinism.

    Example:
        >>> shoal.scatter_add(np.float32([1, 2, 4]), 0, [2, 2], [10, 20])
        array([ 1.,  2., 34.], dtype=float32)
    """
    return _scatter("sum", True, axis, (input, index, updates), out, deterministic)


@public
def scatter_reduce(
    input: Array,
    axis: int,
    index: Array,
    updates: Array,
    reduce: str,
    *,
    include_self: bool = True,
    out: Array = None,
    deterministic: bool | None = None,
) -> Array:
    """`scatter_add` with any reduction. An element that gets no update keeps its value.

    Args:
        reduce: "sum", "mean", "prod", "max" or "min"; or "amax" or "amin", as in PyTorch. NaN
            propagates. The first occurrence wins a tie, and `input` comes before `updates`.
        include_self: Whether an element of `input` is reduced along with its updates.

    Example:
        >>> shoal.scatter_reduce(np.float32([1, 2, 4]), 0, [0, 2], [3, 3], "max")
        array([3., 2., 4.], dtype=float32)
    """
    if not isinstance(reduce, str) or reduce not in _OPS:
        raise InvalidProblemError(f"reduce is {reduce!r}; it must be one of {', '.join(_OPS)}")
    include_self = as_bool(include_self, "include_self")
    return _scatter(_OPS[reduce], include_self, axis, (input, index, updates), out, deterministic)
