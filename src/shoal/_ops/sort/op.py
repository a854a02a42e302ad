"""The static arguments of the one primitive that sorts and selects."""

from collections.abc import Sequence
from typing import NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, zero_derivative
from shoal._core.dtypes import DType
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Primitive
from shoal._core.symbolic import expect_true
from shoal._ops.indexing.op import Put, take_map


class Sort(NamedTuple):
    """`(x,)` to `(values, positions)`, or to `(positions,)`: a stable sort along the last axis.

    Zeros are equal. NaNs are equal, and greater than infinity. Values keep their bits. With `k`,
    only the first `k` of each sorted row are given, or with `kth_only` just the last of those.
    """

    descending: bool
    index_dtype: DType
    values: bool = True
    k: int | None = None
    kth_only: bool = False

    def kept(self, length: int) -> int:
        """How many elements of a row the outputs hold."""
        return length if self.k is None else 1 if self.kth_only else self.k


def check_k(k: int, length: int, least: int) -> None:
    if not expect_true(length >= least):
        raise InvalidProblemError(f"k is {k}, but a row has 0 elements; it must have at least k")
    if not (expect_true(least <= k) and expect_true(k <= length)):
        raise InvalidProblemError(
            f"k is {k}; it must be from {least} to {length}, the length of a row"
        )


def _infer(params: Sort, x: Spec) -> tuple[Spec, ...]:
    *batch, length = x.shape
    if params.k is not None:
        check_k(params.k, length, int(params.kth_only))
    shape = (*batch, params.kept(length))
    positions = Spec(shape, params.index_dtype)
    return (Spec(shape, x.dtype), positions) if params.values else (positions,)


SORT = Primitive(
    "sort",
    infer=_infer,
    batch_axes=(0,),
    output_batch_axis=0,
    is_linear=lambda params: False,
)


@SORT.define_derivative
def _derivative(params: Sort, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    if not params.values:
        return zero_derivative()
    place = Put(inputs[0].shape[-1], covers=params.k is None)
    return Derivative((outputs[1],), lambda call, positions: {0: take_map(call, place, positions)})
