"""The public functions `gather`, `scatter_add` and `scatter_reduce`."""

from collections.abc import Sequence

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import DType, promote_types
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.options import as_bool, current_options
from shoal._core.primitive import PrimitiveCall
from shoal._core.sizes import as_axis, check_rank
from shoal._interop import as_arrays, as_indices, as_values, framework_of
from shoal._interop.base import Framework
from shoal._ops.docstrings import inherit_docs
from shoal._ops.public import public
from shoal._ops.reading import check_range
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter
from shoal._ops.segment.op import Op, check_same_dtype

_NAMES = ("input", "index", "updates", "out")
_OPS: dict[str, Op] = {"sum": "sum", "mean": "mean", "prod": "prod", "max": "max", "min": "min"}
_OPS |= {"amax": "max", "amin": "min"}  # PyTorch's names


@public
def gather(input: Array, axis: int, index: Array) -> Array:
    """Read elements along an axis, as `torch.gather` does.

    For axis 1, `result[i, j, k]` is `input[i, index[i, j, k], k]`. An index that is negative or
    past the end reads 0. The gradient is a `scatter_add`, which is deterministic if `shoal.options`
    or `torch.use_deterministic_algorithms` asks for that during this call.

    Parameters
    ----------
    input : array
        The array to read, with any dtype and strides.
    axis : int
        The axis that `index` refers to. A negative one counts from the end.
    index : array of integers
        It has as many axes as `input`, and is no longer than `input` on any axis but `axis`. To
        gather whole rows, pass a view that is broadcast along the other axes.

    Returns
    -------
    array
        It has the shape of `index`, and the framework, dtype and device of `input`.

    Raises
    ------
    InvalidProblemError
        If `axis` or the shape of `index` does not fit `input`, or `check_indices` is on and an
        index is out of range.
    UnsupportedError
        If `index` does not have an integer dtype.

    Examples
    --------
    >>> shoal.gather(np.float32([1, 2, 4]), 0, [2, 0, 9])
    array([4., 1., 0.], dtype=float32)
    """
    framework, axis, arrays, _ = _parse(axis, input, index)
    return framework.apply(GATHER, Gather(axis), arrays, framework.deterministic(None))[0]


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
    """Add updates to an array along an axis, as `torch.scatter_add` does.

    For axis 1, `updates[i, j, k]` is added to `result[i, index[i, j, k], k]`. An update whose index
    is negative or past the end is skipped.

    Parameters
    ----------
    input : array
        The initial values, of any dtype but bool. It is not changed unless it is also `out`.
    axis : int
        The axis that `index` refers to. A negative one counts from the end.
    index : array of integers
        It has as many axes as `input`, and is no longer than `input` on any axis but `axis`. A
        broadcast view is never expanded.
    updates : array
        It has the shape of `index` and the dtype of `input`.
    out : array, optional
        Where to write the result. It may be `input`, but may not otherwise alias an operand.
    deterministic : bool, optional
        True returns the same bits on every run. By default the fastest kernel runs, unless
        `shoal.options` or `torch.use_deterministic_algorithms` asks for determinism.

    Returns
    -------
    array
        `out` if it is given, or a new array. Either has the shape and dtype of `input`.

    Raises
    ------
    InvalidProblemError
        If `axis` or a shape does not fit, `out` is read-only or aliases an operand, or
        `check_indices` is on and an index is out of range.
    UnsupportedError
        If an array has a dtype other than those above.

    Examples
    --------
    >>> shoal.scatter_add(np.float32([1, 2, 4]), 0, [2, 2], [10, 20])
    array([ 1.,  2., 34.], dtype=float32)
    """
    return _scatter(Scatter(axis), (input, index, updates), out, deterministic)


@public
@inherit_docs(scatter_add)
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
    """Reduce updates into an array along an axis, as `torch.scatter_reduce` does.

    An element that receives no update keeps its value. NaN propagates. The first occurrence wins a
    tie of "max" or "min", and `input` comes before `updates`.

    Parameters
    ----------
    input : array
        The initial values. "mean" needs floats, and only "max" and "min" accept bool.
    reduce : {"sum", "mean", "prod", "max", "min"}
        The reduction. PyTorch's names "amax" and "amin" are accepted too.
    include_self : bool, default True
        Whether an element of `input` is reduced along with its updates.

    Raises
    ------
    InvalidProblemError
        If `reduce` is unknown, or for the causes that `scatter_add` lists.
    UnsupportedError
        If `index` is not of integers, the other dtypes differ, or `reduce` does not accept them.

    Examples
    --------
    >>> shoal.scatter_reduce(np.float32([1, 2, 4]), 0, [0, 2], [3, 3], "max")
    array([3., 2., 4.], dtype=float32)
    """
    if not isinstance(reduce, str) or reduce not in _OPS:
        raise InvalidProblemError(f"reduce is {reduce!r}; it must be one of {', '.join(_OPS)}")
    params = Scatter(axis, _OPS[reduce], as_bool(include_self, "include_self"))
    return _scatter(params, (input, index, updates), out, deterministic)


def _parse(axis: int, *given: Array) -> tuple[Framework, int, Sequence[Array], tuple[Spec, ...]]:
    """Convert the arguments, which are in the order of `_NAMES`, and make the axis negative."""
    framework, arrays = as_arrays(_NAMES[: len(given)], *given)
    if arrays is not given:  # some were lists
        arrays = [arrays[0], as_indices(framework, arrays[1], given[1]), *arrays[2:]]
        if len(given) > 2 and arrays[2] is not given[2]:
            dtype = framework.spec(arrays[0], "input").dtype
            arrays[2] = as_values(framework, arrays[2], given[2], dtype, "updates")
    target, *_ = specs = tuple(map(framework.spec, arrays, _NAMES))
    check_rank(target.shape, "input")
    axis = as_axis(axis, target.shape) - len(target.shape)
    if current_options().check_indices and specs[1].dtype.is_integer:
        check_range(framework, arrays[1], "index", target.shape[axis] - 1)
    return framework, axis, arrays, specs


def _promote(framework: Framework, arrays: Sequence[Array], *dtypes: DType) -> Sequence[Array]:
    """Cast `input` and `updates` to the wider of their `dtypes`, if both are floats."""
    if not all(dtype.is_float for dtype in dtypes):
        return arrays
    if len(arrays) > 3 and promote_types(*dtypes) is not dtypes[0]:  # `out` cannot be widened
        return arrays
    target, updates = (framework.cast(each, promote_types(*dtypes)) for each in arrays[:3:2])
    return [target, arrays[1], updates, *arrays[3:]]


def _scatter(
    params: Scatter, operands: Sequence[Array], out: Array, deterministic: bool | None
) -> Array:
    if out is not None and not framework_of(out):
        raise UnsupportedError(f"out is a {type(out).__name__}; it must be an array like input")
    framework, axis, arrays, specs = _parse(params.axis, *operands, *([] if out is None else [out]))
    target, input_specs = specs[0], specs[:3]
    if target.dtype is not specs[2].dtype and framework.is_autocast_enabled(arrays[0]):
        arrays = _promote(framework, arrays, target.dtype, specs[2].dtype)
        target, *_ = input_specs = tuple(map(framework.spec, arrays[:3], _NAMES))
    check_same_dtype(target, params.op, "input")
    params, deterministic = params._replace(axis=axis), framework.deterministic(deterministic)
    if out is None:
        return framework.apply(SCATTER, params, arrays, deterministic)[0]
    if specs[3].dtype is not target.dtype:
        raise UnsupportedError(
            f"out has type {specs[3].dtype}; it must have that of input, {target.dtype}"
        )
    if specs[3].shape != target.shape:
        raise InvalidProblemError(
            f"out has shape {specs[3].shape}; it must have that of input, {target.shape}"
        )
    SCATTER.infer(params, *input_specs)  # so that its errors precede those about writing `out`
    inputs = dict(zip(_NAMES[:3], arrays[:3], strict=True))
    framework.apply_into(out, PrimitiveCall(SCATTER, params, deterministic), inputs)
    return out
