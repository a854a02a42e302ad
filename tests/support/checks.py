"""Comparisons of results and of errors."""

import contextlib

import ml_dtypes
import numpy as np
import pytest

import shoal


def is_float(dtype):
    return "float" in np.dtype(dtype).name


def epsilon(dtype):
    return float(ml_dtypes.finfo(dtype).eps)


def bits(values):
    return values.view(f"u{values.itemsize}")


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def tolerance(dtype, ulps):
    """The relative error of `ulps` roundings. A 16-bit result has them in float32, and one more."""
    if np.dtype(dtype).itemsize == 2:
        return ulps * epsilon("float32") + min(ulps, 1) * epsilon(dtype)
    return ulps * epsilon(dtype)


def assert_same(got, expected, ulps=0, floor=0):
    """The same shape and type, and values within `ulps` roundings. NaN equals NaN.

    Those of an accumulator that holds `floor` are allowed on top.
    """
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if is_float(expected.dtype):
        rtol = tolerance(expected.dtype, ulps)
        atol = ulps * float(ml_dtypes.finfo(expected.dtype).smallest_subnormal)
        atol += ulps * floor * min(epsilon(expected.dtype), epsilon("float32"))
        np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol, atol)
    else:
        np.testing.assert_array_equal(got, expected)


def assert_agrees(got, expected, row):
    """As closely as `row`, an operation or a plan's sample, promises."""
    if row.keeps_bits:
        assert got.dtype == expected.dtype
        got, expected = bits(got), bits(expected)
    assert_same(got, expected, row.ulps, row.floor)


def assert_matches(backend, result, operation, arguments):
    """`result` is what the operation's reference gives for the NumPy `arguments`."""
    expected = operation.reference(**arguments)
    assert isinstance(result, tuple) == isinstance(expected, tuple)
    for got, wanted in zip(as_tuple(result), as_tuple(expected), strict=True):
        wanted = operation.typed(wanted, arguments, backend)
        assert_agrees(backend.numpy(got), wanted, operation)
        assert backend.is_contiguous(got)


@contextlib.contextmanager
def refused(error, caller, *words):
    """Expect `error`, with a message that starts with the caller's name and holds `words`."""
    with pytest.raises(error) as caught:
        yield caught
    assert isinstance(caught.value, shoal.ShoalError)
    name, _, message = str(caught.value).partition(": ")
    assert name == caller
    for word in words:
        assert word in message
