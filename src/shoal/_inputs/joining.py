"""Lets NumPy arrays join the framework and the device of the other arguments, as lists do."""

from typing import Any

import numpy as np

from shoal._core.arrays import Array, PytreeNode
from shoal._core.dtypes import DTYPES, INT32, INT32_MAX, scalar_bits
from shoal._core.errors import UnsupportedError
from shoal._inputs.call import Call
from shoal._interop import NUMPY, as_arrays, framework_of
from shoal._interop.operands import JOINING

_INDICES = "segment_ids", "offsets", "rows", "index", "sorter"
_COMPARED = "sorted_seq", "values", "bins", "x", "y", "sample"  # these keep all their bits


def call(call: Call) -> Any:
    others, hosted = [], []
    for name, label, value in call.leaves():
        array = value._array if isinstance(value, PytreeNode) else value
        if isinstance(value, np.ndarray):
            # `bins` without axes is a number of bins.
            if name in JOINING and (value.ndim or name != "bins"):
                hosted.append((name, label, value))
        elif framework_of(array) not in (None, NUMPY) and name not in ("q", "range"):
            others.append(array)
    if not (others and hosted):
        return NotImplemented
    like = max(others, key=lambda array: array.ndim > 0)  # A size may be a tensor on the CPU.
    joined = {label: _join(call, name, label, value, like) for name, label, value in hosted}
    return call.with_leaves(joined).run()


def _join(call: Call, name: str, label: str, values: Array, like: Array) -> Array:
    """Copy a NumPy array to the framework and the device of `like`."""
    framework, _ = as_arrays((label,), like)
    if values.dtype.kind != "c":
        NUMPY.spec(values, label)
    is_index = name in _INDICES or (name, call.operation) == ("x", "bincount")
    keeps_bits = name in _COMPARED and not is_index
    if framework.index_dtype is INT32 and values.dtype.kind in "iu" and values.itemsize == 8:
        if is_index:  # JAX would wrap these into range.
            values = values.clip(-(values.dtype.kind == "i"), INT32_MAX).astype(np.int32)
        elif not keeps_bits:
            for extreme in values.min(initial=0), values.max(initial=0):
                scalar_bits(extreme, DTYPES[f"{values.dtype.name[:-2]}32"], f"a value in {label}")
    try:
        # Autograd and JAX may read it later, and could not tell if its owner had changed it.
        array = framework.asarray(NUMPY.contiguous(values), framework.device(like))
    except TypeError as error:
        raise UnsupportedError(f"{label} makes no {framework.name} array: {error}") from error
    return array if keeps_bits else framework.to_supported_dtype(array)
