"""Runs linear functions on complex numbers, by viewing them as a trailing axis of two reals."""

import cmath
import numbers
from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.sizes import as_axis, check_rank
from shoal._inputs.call import Call, kinds_in, map_values, rank_of, values_of
from shoal._interop import NUMPY, as_arrays, as_indices, framework_of
from shoal._interop.base import Framework
from shoal._interop.operands import is_chunked
from shoal._ops.segment.api import segment_sum
from shoal._ops.segment.unsorted import unsorted_segment_sum

_NAN = complex("nan+nanj")
_OPERANDS = "data", "segment_ids", "offsets", "rows", "weights", "input", "index", "updates"
_WEIGHTED = "segment_sum", "segment_mean"
_BY_SEGMENT = *_WEIGHTED, "segment_cumsum", "segment_first", "segment_last", "to_padded"


def call(call: Call) -> Any:
    def is_complex(name: str) -> bool:
        return "c" in kinds_in(call.get(name))

    operation = call.operation
    if operation in _WEIGHTED and is_complex("weights"):
        return _with_complex_weights(call)
    if operation in _BY_SEGMENT and is_complex("data"):
        return _by_segment(call)
    if operation == "segment_count" and is_complex("data"):
        framework, data = _as_array(call, "data")
        return call.run(data=(_whole_nans(framework, data) if call.skips_nan else data).real)
    if operation == "from_padded" and is_complex("padded"):
        framework, padded = _as_array(call, "padded")
        check_rank(tuple(padded.shape), "padded", least=2)
        return _run_on_pairs(framework, call.replace(padded=framework.as_real(padded)))
    if is_complex("input") and call.get("reduce", "sum") in ("sum", "mean"):
        return _by_index(call)
    if is_complex("updates") and call.get("reduce", "sum") in ("sum", "mean"):
        raise UnsupportedError("updates is complex, so input must be complex too; cast it")
    return NotImplemented


def _as_array(call: Call, name: str) -> tuple[Framework, Array]:
    """Return an argument as an array. NumPy's adapter also serves a Dask array."""
    if is_chunked(value := call.get(name)):
        return NUMPY, value
    given = {name: value} | {k: v for k in _OPERANDS if framework_of(v := call.get(k))}
    framework, (array, *_) = as_arrays(list(given), *given.values())
    if framework.is_nested(array):
        raise UnsupportedError(f"{name} is nested, and the call is complex; pass its values()")
    return framework, array


def _as_complex_array(framework: Framework, like: Array, value: Any, name: str) -> Array:
    """Convert a list to complex numbers of the greatest precision. An array passes through."""
    if framework_of(value) or is_chunked(value):
        return value
    _, (values,) = as_arrays((name,), value, exactly=True)
    if values.dtype.kind != "c":
        NUMPY.spec(values, name)
    array = framework.asarray(values.astype(complex), framework.device(like))
    return framework.to_supported_dtype(array)


def _as_complex(framework: Framework, pairs: Array) -> Array:
    if is_chunked(pairs):
        return pairs.rechunk({-1: -1}).view(f"c{2 * pairs.dtype.itemsize}")[..., 0]
    if pairs.dtype.itemsize < 4:
        raise UnsupportedError(f"data has type {pairs.dtype}, which no complex type is made of")
    return framework.as_complex(pairs)


def _combine(framework: Framework, real: Array, imaginary: Array) -> Array:
    """Unlike `real + 1j * imaginary`, this makes no NaN of an infinity."""
    return _as_complex(framework, framework.xp.stack([real, imaginary], -1))


def _twice(framework: Framework, array: Array) -> Array:
    if is_chunked(array):  # Dask cannot broadcast chunks of unknown size.
        return array[..., None].map_blocks(np.repeat, 2, -1, chunks=(*array.chunks, (2,)))
    return framework.xp.broadcast_to(array[..., None], (*array.shape, 2))


def _whole_nans(framework: Framework, data: Array) -> Array:
    """Put NaN in both parts of a number that has it in one, so that kernels skip both."""
    return framework.xp.where(framework.xp.isnan(data), _NAN, data)


def _run_on_pairs(framework: Framework, call: Call) -> Any:
    """Make a call whose values are pairs of reals, and return its result as complex numbers."""
    fill = _parse_fill(call)
    if fill is None or cmath.isnan(fill) or fill.real == fill.imag:
        changes = {} if fill is None else {"fill_value": np.nan if fill != fill else fill.real}
        return map_values(call.run(**changes), lambda pairs: _as_complex(framework, pairs))
    # A kernel has one fill value, so each part of the result needs a call of its own.
    result, other = call.run(fill_value=fill.real), values_of(call.run(fill_value=fill.imag))
    return map_values(result, lambda pairs: _combine(framework, pairs[..., 0], other[..., 1]))


def _parse_fill(call: Call) -> complex | None:
    if (fill := call.get("fill_value")) is None:
        return None
    if not isinstance(fill, numbers.Complex) or isinstance(fill, np.timedelta64):
        raise UnsupportedError(f"fill_value is a {type(fill).__name__}; it must be a number")
    return complex(fill)


def _with_real_dtype(call: Call) -> Call:
    """Replace the `dtype` of a complex result by that of its parts."""
    if (dtype := call.get("dtype")) is None:
        return call
    name = str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]
    parts = {"complex64": "float32", "complex128": "float64", "complex": "float64"}
    if name not in parts:
        raise UnsupportedError(f"dtype is {name}; a complex sum needs complex64 or complex128")
    return call.replace(dtype=parts[name])


def _by_segment(call: Call) -> Any:
    framework, data = _as_array(call, "data")
    check_rank(shape := tuple(data.shape), "data")
    axes = call.labelled_axes(shape)
    # Nothing that the user passed may reach the axis of the parts.
    if max(axes, default=0) >= len(shape):
        raise InvalidProblemError(f"segment_ids has more axes than data of shape {shape} can label")
    if "axis" in call.arguments:
        call = call.replace(axis=axes if isinstance(call.get("axis"), (tuple, list)) else axes[0])
    if call.get("weights") is not None:
        if (rank := rank_of(call.get("weights"))) > len(shape):
            raise InvalidProblemError(f"weights has {rank} axes, but data has shape {shape}")
        if axes != (0,) and rank > len(axes):
            owner, weights = _as_array(call, "weights")
            is_whole = all(
                own != 1 or size == 1 for own, size in zip(weights.shape, shape, strict=False)
            )
            call = call.replace(weights=_twice(owner, weights) if is_whole else weights[..., None])
    pairs = framework.as_real(_whole_nans(framework, data) if call.skips_nan else data)
    return _run_on_pairs(framework, _with_real_dtype(call).replace(data=pairs))


def _with_complex_weights(call: Call) -> Array:
    framework, data = _as_array(call, "data")
    weights = _as_complex_array(framework, data, call.get("weights"), "weights")
    fill, xp = _parse_fill(call), framework.xp
    summing = call.to(segment_sum, unsorted_segment_sum).without("fill_value")
    if call.operation == "segment_sum":
        return _weighted_sum(framework, summing, data, weights, fill)
    if not (framework.is_complex(data) or framework.spec(data, "data").dtype.is_float):
        data = framework.to_supported_dtype(framework.cast(data, FLOAT64))
    sums = _weighted_sum(framework, summing, data, weights, None)
    ones = xp.ones_like(data.real)
    if call.skips_nan:
        ones = xp.where(xp.isnan(data), np.nan, ones)
    totals = _weighted_sum(framework, summing, ones, weights, None)
    default = _NAN if call.skips_nan else 0j
    means = sums / xp.where(totals == 0, 1, totals)
    return xp.where(totals == 0, default if fill is None else fill, means)


def _weighted_sum(
    framework: Framework, call: Call, data: Array, weights: Array, fill: complex | None
) -> Array:
    """Sum with the real and then with the imaginary parts of the weights."""
    first, second = (call.replace(data=data, weights=x) for x in (weights.real, weights.imag))
    if framework.is_complex(data):
        a, b = first.run(fill_value=fill), second.run()
        return _combine(framework, a.real - b.imag, a.imag + b.real)
    real = _with_real_dtype(first).run(fill_value=fill.real if fill else None)
    imaginary = _with_real_dtype(second).run(fill_value=fill.imag if fill else None)
    return _combine(framework, real, imaginary)


def _by_index(call: Call) -> Array:
    """Gather or scatter. Both parts follow one index, which is broadcast and not copied."""
    if any(map(is_chunked, call.arguments.values())):
        return NotImplemented
    (framework, target), (_, index) = _as_array(call, "input"), _as_array(call, "index")
    check_rank(shape := tuple(target.shape), "input")
    if index.ndim != target.ndim:
        raise InvalidProblemError(f"index has {index.ndim} axes, but input has shape {shape}")
    pairs, out = framework.as_real(target), call.get("out")
    index = _twice(framework, as_indices(framework, index, call.get("index")))
    call = call.replace(input=pairs, axis=as_axis(call.get("axis"), shape), index=index)
    if call.operation != "gather":
        given = call.get("updates")
        updates = _view(_as_complex_array(framework, target, given, "updates"), "updates")
        if not framework_of(given):
            updates = framework.cast(updates, framework.spec(pairs, "input").dtype)
        call = call.replace(updates=updates)
    if not framework_of(out):
        return _run_on_pairs(framework, call)
    if getattr(out, "is_conj", bool)():
        raise UnsupportedError("out is a conjugated view, which no kernel writes; use the result")
    call.run(out=pairs if out is target else _view(out, "out"))
    return out


def _view(array: Array, name: str) -> Array:
    """Return the pairs of an operand that must be complex because `input` is."""
    framework, _ = as_arrays((name,), array)
    if not framework.is_complex(array):
        raise UnsupportedError(f"{name} has type {array.dtype}; it must be complex, as input is")
    return framework.as_real(array)
