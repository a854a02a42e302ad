"""The primitives behind every sort and selection: their parameters, shapes and derivative."""

from collections.abc import Sequence
from typing import NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, zero_derivative
from shoal._core.dtypes import DType
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Primitive
from shoal._core.symbolic import expect_at_most
from shoal._ops.indexing.op import Put, take_map


class Sort(NamedTuple):
    """`(x,) -> (values, indices)`: a stable sort along the last axis, as in `shoal.sort`."""

    descending: bool
    index_dtype: DType
    values: bool = True  # if not, the only output is `indices`
    k: int | None = None  # keep only the first `k` elements of each sorted slice
    kth_only: bool = False  # keep only the last of those `k`

    def kept(self, length: int) -> int:
        """Return the length of the outputs' last axis, given that of the input."""
        return length if self.k is None else 1 if self.kth_only else self.k


def check_k(k: int, length: int, min_k: int) -> None:
    if not expect_at_most(min_k, length):
        raise InvalidProblemError(f"k is {k}, but a row has 0 elements; it must have at least k")
    if not (expect_at_most(min_k, k) and expect_at_most(k, length)):
        raise InvalidProblemError(
            f"k is {k}; it must be from {min_k} to {length}, the length of a row"
        )


def _infer(params: Sort, x: Spec) -> tuple[Spec, ...]:
    *batch, length = x.shape
    if params.k is not None:
        check_k(params.k, length, int(params.kth_only))
    shape = (*batch, params.kept(length))
    indices = Spec(shape, params.index_dtype)
    return (Spec(shape, x.dtype), indices) if params.values else (indices,)


SORT = Primitive(
    "sort",
    infer=_infer,
    batch_axes=(0,),
    output_batch_axis=0,
    is_linear=lambda params: False,
)


def _infer_columns(params: Sort, x: Spec) -> tuple[Spec, ...]:
    *batch, length, width = x.shape
    outputs = _infer(params, Spec((length,), x.dtype))
    return tuple(Spec((*batch, *each.shape, width), each.dtype) for each in outputs)


# The same along the axis before the last. It serves only CPU arrays outside autograd, so it has no
# derivative and no GPU kernel.
SORT_COLUMNS = Primitive("sort_columns", infer=_infer_columns, batch_axes=(0,), output_batch_axis=0)


@SORT.define_derivative
def _derivative(params: Sort, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    if not params.values:
        return zero_derivative()
    put = Put(inputs[0].shape[-1], is_permutation=params.k is None)
    return Derivative((outputs[1],), lambda call, indices: {0: take_map(call, put, indices)})
