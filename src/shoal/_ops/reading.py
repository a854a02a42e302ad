"""Reads values on the host, which synchronizes: to infer an omitted size, or to check indices."""

import functools
from collections.abc import Callable

import numpy as np

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import INT32_MAX, INT64, UINT8, DType
from shoal._core.errors import InvalidProblemError
from shoal._core.symbolic import expect_true
from shoal._interop.base import Framework
from shoal._interop.tracing.function import OmittedSizeError
from shoal._interop.tracing.tracer import Tracer


def read_on_host(framework: Framework, array: Array, name: str, argument: str) -> Array:
    """Return the array `name` in a form from which the host can infer the omitted `argument`."""
    if (array := framework.to_concrete(array)) is None:
        raise unreadable(name, argument)
    return array


def unreadable(name: str, argument: str) -> InvalidProblemError:
    return InvalidProblemError(
        f"{argument} cannot be read from {name} under tracing or graph capture; pass {argument}"
    )


def read_size(
    framework: Framework,
    array: Array,
    name: str,
    argument: str,
    read: Callable[[Framework, Array], int],
) -> int:
    """Return the omitted size `argument`, which `read` takes from the values of `array`."""
    if isinstance(framework, Tracer):
        eager = framework.eager

        def read_eagerly(array: Array) -> int:
            # The program's guards have already made the other checks of `read_on_host`.
            if eager.is_capturing(array):
                raise unreadable(name, argument)
            return read(eager, array)

        raise OmittedSizeError(argument, framework.require_contiguous(array), read_eagerly)
    return read(framework, read_on_host(framework, array, name, argument))


def infer_size(framework: Framework, ids: Array, spec: Spec, name: str, argument: str) -> int:
    """Return the largest id plus one. Raise if it is so large that it could exhaust memory."""
    if (size := framework.size_at_run_time(ids, offset=1)) is not None:
        expect_true(size <= INT32_MAX)
        return size
    read = functools.partial(_count_ids, spec.dtype, name, argument)
    return read_size(framework, ids, name, argument, read)


def read_largest(dtype: DType, framework: Framework, integers: Array) -> int:
    """Return the largest of some integers, or one that is beyond int64 if there is any."""
    if unsigned := dtype.kind == "uint":
        integers = framework.cast(integers, INT64)  # not every framework can compare unsigned ones
    if unsigned and (wrapped := int(integers.min())) < 0:
        return wrapped + 2**64
    return int(integers.max())


def _count_ids(dtype: DType, name: str, argument: str, framework: Framework, ids: Array) -> int:
    if 0 in ids.shape:
        return 0
    if (largest := read_largest(dtype, framework, ids)) >= INT32_MAX:
        raise InvalidProblemError(
            f"{name} holds {largest}, which would make {argument} greater than {INT32_MAX}; "
            f"pass {argument}"
        )
    return max(largest + 1, 0)


def check_range(framework: Framework, ids: Array, name: str, limit: int) -> Array:
    """Raise at the first value outside [0, `limit`], and otherwise return the values as int64."""
    if (ids := framework.to_concrete(ids)) is None:
        raise InvalidProblemError(
            f"check_indices cannot read {name} under tracing or graph capture; turn it off there"
        )
    values = framework.cast(ids, INT64)
    if (at := first_true(framework, (values < 0) | (values > limit))) is not None:
        place = ", ".join(map(str, np.unravel_index(at, tuple(ids.shape))))
        raise InvalidProblemError(
            f"{name}[{place}] is {ids.reshape(-1)[at].item()}; it must be from 0 to {limit}"
        )
    return values


def first_true(framework: Framework, mask: Array) -> int | None:
    """Return the flat index of the first true element, or None."""
    return int(framework.cast(mask, UINT8).argmax()) if mask.any() else None
