"""Gives masked and null elements a value that the function treats as missing, or refuses them."""

import functools
from collections.abc import Mapping

import numpy as np

from shoal._core.arrays import Array
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._inputs.call import Call
from shoal._interop import as_arrays
from shoal._interop.operands import is_chunked

# These only move values, or put NaN last. So a NaN in the result stands for a missing value.
_KEEP_NAN = {"gather", "to_padded", "from_padded", "unique", "unique_consecutive"}
_KEEP_NAN |= {"sort", "argsort", "segment_sort", "segment_argsort"}
_HISTOGRAMS = {"histogram", "histogram2d", "histogramdd"}
_FLAGS = {"segment_count", "segment_any", "segment_all"}  # Rounding cannot change their results.
_EXACT_INTEGERS = 2**53


def honor(call: Call, masks: Mapping[str, Array]) -> Call:
    """Return an equivalent call without masks. Their keys are the labels of `Call.leaves`."""
    if not masks:
        return call
    if call.operation in _HISTOGRAMS and call.get("axis") is None:
        return _drop_samples(call, masks)
    if listed := masks.keys() - call.arguments.keys():
        raise _refusal(min(listed))
    return call.replace(**{name: _fill(call, name, call.get(name), x) for name, x in masks.items()})


def _fill(call: Call, name: str, values: Array, mask: Array) -> Array:
    kind, operation = values.dtype.kind, call.operation
    is_id = name in ("segment_ids", "rows") or (name, operation) == ("x", "bincount")
    is_id |= name == "index" and operation != "gather"
    if kind not in ("biu" if is_id else "biufcmM"):
        return values  # The function refuses its dtype.
    if is_id:
        return np.where(mask, np.int8(-1), values.astype(np.int64) if kind == "u" else values)
    if (name, operation) == ("weights", "bincount"):
        return np.where(mask, values.dtype.type(0), values)
    if name == "data" and call.takes("skip_nan"):
        if not call.skips_nan:
            raise _refusal(name, "pass skip_nan=True to leave them out, or fill them first")
        if kind in "biu":
            if operation in ("segment_sum", "segment_cumsum") and call.get("fill_value") is None:
                return np.where(mask, values.dtype.type(0), values)
            values = values.astype(float) if operation in _FLAGS else _as_floats(values, mask, name)
    elif name not in ("data", "x", "input", "padded") or operation not in _KEEP_NAN:
        raise _refusal(name)
    elif kind in "biu":
        raise _refusal(name, f"{values.dtype} has no NaN for them, so fill or drop them first")
    return np.where(mask, np.array("NaT" if kind in "mM" else np.nan, values.dtype), values)


def _as_floats(integers: Array, mask: Array, name: str) -> Array:
    floats = integers.astype(np.float64)
    if np.abs(floats).max(where=~mask, initial=0) >= _EXACT_INTEGERS:
        raise _refusal(name, "float64 would round its integers, so fill or drop them first")
    return floats


def _drop_samples(call: Call, masks: Mapping[str, Array]) -> Call:
    """Leave out each sample that misses a coordinate or its weight."""
    samples = {label: x for name, label, x in call.leaves() if name in ("x", "y", "sample")}
    if call.get("weights") is not None:
        samples["weights"] = call.get("weights")
    if others := masks.keys() - samples.keys():
        raise _refusal(min(others))
    by_sample = {k: x.any(1) if k == "sample" and x.ndim == 2 else x for k, x in masks.items()}
    first, shape = next((label, mask.shape) for label, mask in by_sample.items())
    for label, value in samples.items():
        if is_chunked(value):
            raise _refusal(first, f"fill them first, since {label} is a Dask array")
        (samples[label],) = as_arrays((label,), value, exactly=True)[1]
        found = tuple(samples[label].shape)
        if (found[:1] if label == "sample" else found) != shape:
            raise InvalidProblemError(f"{label} has shape {found}; it must match {first}, {shape}")
    kept = ~functools.reduce(np.logical_or, by_sample.values())
    return call.with_leaves({label: array[kept] for label, array in samples.items()})


def _refusal(name: str, remedy: str = "fill or drop them first") -> UnsupportedError:
    return UnsupportedError(f"{name} has masked or null values; {remedy}")
