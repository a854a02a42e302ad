"""The primitives that compute the lengths of segments, and that sum lengths into offsets."""

from typing import Literal, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import INT32, INT32_MAX, INT64, DType
from shoal._core.primitive import Primitive
from shoal._core.sizes import SIZE_LIMIT, check_result_size
from shoal._ops.grouping.op import Order

# The input of `Lengths` and `Longest`: ids in a form of `grouping/op.py`, or the `[S]` lengths
# themselves. Plain ids are sorted, so it is faster to count them with a histogram first.
Form = Order | Literal["lengths"]

LONGEST_PARTS = 128  # Exported programs store this shape, so it is not a tuning constant.


class Lengths(NamedTuple):
    """`(ids,) -> (lengths,)`, of shape `[S, *columns]`. All the columns are equal."""

    order: Form
    num_rows: int
    num_segments: int
    dtype: DType
    columns: tuple[int, ...] = ()


class Longest(NamedTuple):
    """`(ids,) -> (maxima,)`: the greatest length in each of `LONGEST_PARTS` sets of segments.

    The host reads them in any case, so it takes their maximum, which saves a launch.
    """

    order: Form
    num_rows: int
    num_segments: int


class Accumulate(NamedTuple):
    """`(lengths,) -> (offsets,)`, from `[S]` to `[S + 1]`, starting at 0.

    A negative length, or a sum above `limit`, raises on the CPU and fails an assertion on a GPU.
    """

    dtype: DType  # int32 or int64

    @property
    def limit(self) -> int:
        return INT32_MAX if self.dtype is INT32 else SIZE_LIMIT - 1


def _infer_lengths(params: Lengths, ids: Spec) -> tuple[Spec]:
    lengths = Spec((params.num_segments, *params.columns), params.dtype)
    check_result_size(lengths, "num_segments", params.num_segments)
    return (lengths,)


def _infer_longest(params: Longest, ids: Spec) -> tuple[Spec]:
    return (Spec((LONGEST_PARTS,), INT64),)


def _infer_offsets(params: Accumulate, lengths: Spec) -> tuple[Spec]:
    return (Spec((lengths.shape[0] + 1,), params.dtype),)


LENGTHS = Primitive("segment_lengths", _infer_lengths, (None,), 0, derivative=zero_derivative)
LONGEST = Primitive("longest_segments", _infer_longest, (None,), 0, derivative=zero_derivative)
ACCUMULATE = Primitive("accumulate_lengths", _infer_offsets, (None,), 0, derivative=zero_derivative)
