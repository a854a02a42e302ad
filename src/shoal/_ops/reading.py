"""The two things that read arrays on the host's behalf: an omitted size, and a check of values."""

import numpy as np

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import INT32_MAX, INT64, UINT8, DType
from shoal._core.errors import InvalidProblemError
from shoal._interop.base import Framework
from shoal._interop.tracing.function import OmittedSizeError
from shoal._interop.tracing.tracer import Tracer


def read_on_host(framework: Framework, array: Array, name: str, argument: str) -> Array:
    """The array `name`, fit for the host to learn `argument` from."""
    if (array := framework.to_concrete(array)) is None:
        raise _unreadable(name, argument)
    return array


def _unreadable(name: str, argument: str) -> InvalidProblemError:
    return InvalidProblemError(
        f"{argument} cannot be read from {name} under tracing or graph capture; pass {argument}"
    )


def infer_size(framework: Framework, ids: Array, spec: Spec, name: str, argument: str) -> int:
    """The greatest id, plus one. One wild id must not exhaust memory."""
    if isinstance(framework, Tracer):
        real, dtype = framework.real, spec.dtype

        def size_of(ids: Array) -> int:
            """A program's guards have settled all else that `read_on_host` asks."""
            if real.is_captured(ids):
                raise _unreadable(name, argument)
            return _size(real, ids, dtype, name, argument)

        raise OmittedSizeError(argument, framework.require_contiguous(ids), size_of)
    return _size(
        framework, read_on_host(framework, ids, name, argument), spec.dtype, name, argument
    )


def _size(framework: Framework, ids: Array, dtype: DType, name: str, argument: str) -> int:
    if 0 in ids.shape:
        return 0
    if unsigned := dtype.kind == "uint":
        ids = framework.cast(ids, INT64)  # which every framework can compare
    largest = int(ids.max())
    if unsigned and (wrapped := int(ids.min())) < 0:
        largest = wrapped + 2**64
    if largest >= INT32_MAX:
        raise InvalidProblemError(
            f"{name} holds {largest}, which would make {argument} greater than {INT32_MAX}; "
            f"pass {argument}"
        )
    return max(largest + 1, 0)


def check_range(framework: Framework, ids: Array, name: str, limit: int) -> Array:
    """Raise at the first value that is outside [0, `limit`]. Gives the values as int64."""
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


def first_true(framework: Framework, wrong: Array) -> int | None:
    return int(framework.cast(wrong, UINT8).argmax()) if wrong.any() else None
