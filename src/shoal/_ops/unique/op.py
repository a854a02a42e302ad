"""The static arguments of the primitive that finds distinct items."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMaps
from shoal._core.dtypes import DType
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Call, Primitive
from shoal._core.sizes import SIZE_LIMIT
from shoal._core.symbolic import expect_true
from shoal._ops.indexing.op import Put, take_map
from shoal._ops.linear import reshape_map


class Unique(NamedTuple):
    """`(x,)` to `(values, counter, inverse, counts, first)`, the last three only if asked for.

    The N items are the elements of `x`, or with `rows` the entries of its first axis. They fall
    into classes: those that are equal, in the order of the sort, with rows compared element by
    element; or with `consecutive`, the runs of equal neighbours.

    - `counter` [1] is the number of classes, which may exceed `size`.
    - `inverse` has the class of each item, even if that is `size` or more.
    - `first` [size] has the first item of each class, `values` [size, ...] that item's bits, and
      `counts` [size] the number of its items.

    Entries past the last class get N, the bits `fill`, and 0. Unless `padded` they may be left.
    """

    consecutive: bool
    rows: bool
    size: int
    index_dtype: DType
    inverse: bool = False
    counts: bool = False
    first: bool = False
    padded: bool = True
    fill: int = 0

    def items(self, x: Spec) -> tuple[int, int]:
        """The number of items, and of elements in each."""
        return (x.shape[0], prod(x.shape[1:])) if self.rows else (prod(x.shape), 1)

    @property
    def outputs(self) -> tuple[str, ...]:
        optional = (name for name in ("inverse", "counts", "first") if getattr(self, name))
        return "values", "counter", *optional


def _infer(params: Unique, x: Spec) -> tuple[Spec, ...]:
    index, size = params.index_dtype, params.size
    specs = {
        "values": Spec((size, *x.shape[1:]) if params.rows else (size,), x.dtype),
        "counter": Spec((1,), index),
        "inverse": Spec(x.shape[:1] if params.rows else x.shape, index),
        "counts": Spec((size,), index),
        "first": Spec((size,), index),
    }
    outputs = tuple(specs[name] for name in params.outputs)
    if not all(expect_true(output.nbytes < SIZE_LIMIT) for output in outputs):
        raise InvalidProblemError(f"size is {size}; no memory holds a result that long")
    return outputs


UNIQUE = Primitive(
    "unique",
    infer=_infer,
    batch_axes=(None,),
    output_batch_axis=0,
    params_for_grad=lambda params, x: params._replace(first=True, padded=True),
    is_linear=lambda params: False,
)


@UNIQUE.define_derivative
def _derivative(params: Unique, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    shape = tuple(inputs[0].shape)
    items = shape if params.rows else (prod(shape),)

    def maps(call: Call, first: Array) -> LinearMaps:
        return {0: reshape_map(shape, items).then(take_map(call, Put(items[0]), first))}

    return Derivative((outputs[-1],), maps)
