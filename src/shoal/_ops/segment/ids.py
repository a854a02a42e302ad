"""The two things that read ids on the host's behalf: an omitted size, and `check_indices`."""

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Array, Spec
from shoal._core.sizes import inferred_size
from shoal._frameworks.base import Framework
from shoal._ops.segment.params import Reduce, disorder, ids_name


def count_segments(framework: Framework, ids: Array, spec: Spec) -> int:
    """The greatest id, plus one."""
    if (ids := framework.readable(ids)) is None:
        raise InvalidProblemError(
            "num_segments cannot be read from segment_ids under tracing or graph capture; "
            "pass num_segments"
        )
    if not spec.nbytes:
        return 0
    signed = _signed(framework, ids, spec.dtype)
    largest = int(signed.max())
    if spec.dtype.kind == "uint" and (wrapped := int(signed.min())) < 0:
        largest = wrapped + 2**64
    return inferred_size(largest, "segment_ids", "num_segments")


def check_values(framework: Framework, ids: Array, params: Reduce, num_rows: int) -> None:
    """Raise at the first value that is out of range, or that breaks the order."""
    op, order, name = params.op, params.order, ids_name(params.order)
    limit = num_rows if order == "offsets" else params.num_segments - 1
    if (ids := framework.readable(ids)) is None:
        raise InvalidProblemError(
            f"check_indices cannot read {name} under tracing or graph capture; turn it off there"
        )
    values = framework.cast(ids, INT64)

    def first(wrong: Array) -> int | None:
        return int(framework.cast(wrong, UINT8).argmax()) if wrong.any() else None

    if (at := first((values < 0) | (values > limit))) is not None:
        raise InvalidProblemError(f"{name}[{at}] is {ids[at].item()}; it must be from 0 to {limit}")
    if order != "unsorted" and (at := first(values[1:] < values[:-1])) is not None:
        raise disorder(op, order, at + 1, ids[at + 1].item(), ids[at].item())


def _signed(framework: Framework, ids: Array, dtype: DType) -> Array:
    """The ids in a type that every framework can compare. Those from 2^63 turn negative."""
    return framework.cast(ids, INT64) if dtype.kind == "uint" else ids
