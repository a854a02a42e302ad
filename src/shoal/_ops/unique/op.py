"""The primitive behind both `unique` functions: its parameters, shapes and derivative."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMaps
from shoal._core.dtypes import DType, parse_index_dtype
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Call, Primitive
from shoal._core.sizes import SIZE_LIMIT
from shoal._core.symbolic import expect_at_most
from shoal._ops.indexing.op import Put, take_map
from shoal._ops.linear import reshape_map


class Unique(NamedTuple):
    """`(x,) -> (values, counter, inverse, counts, first)`. The last three are optional.

    An item is an element of `x` or, with `rows`, a row. The results are the distinct items in
    sorted order (lexicographic for rows) or, with `consecutive`, the runs of equal neighbors.

    - `values` [size, ...] holds the bits of each result's first item, `first` [size] the position
      of that item, and `counts` [size] the number of its items.
    - `counter` [1] holds the number of results, which may exceed `size`.
    - `inverse` holds the rank of each item's result, even if that is `size` or more.
    """

    consecutive: bool
    rows: bool
    size: int
    index_dtype: DType
    inverse: bool = False
    counts: bool = False
    first: bool = False
    # Whether to fill the unused entries: `values` with the bits `fill`, `counts` with 0, and
    # `first` with the number of items. Otherwise they may be left unwritten.
    padded: bool = True
    fill: int = 0
    equal_nan: bool = True  # if not, an item that holds a NaN equals no other

    def items(self, x: Spec) -> tuple[int, int]:
        """Return the number of items, and the number of elements in each."""
        return (x.shape[0], prod(x.shape[1:])) if self.rows else (prod(x.shape), 1)

    @property
    def outputs(self) -> tuple[str, ...]:
        optional = (name for name in ("inverse", "counts", "first") if getattr(self, name))
        return "values", "counter", *optional


def _infer(params: Unique, x: Spec) -> tuple[Spec, ...]:
    index, size = params.index_dtype, params.size
    parse_index_dtype(index, index, params.items(x)[0])
    specs = {
        "values": Spec((size, *x.shape[1:]) if params.rows else (size,), x.dtype),
        "counter": Spec((1,), index),
        "inverse": Spec(x.shape[:1] if params.rows else x.shape, index),
        "counts": Spec((size,), index),
        "first": Spec((size,), index),
    }
    outputs = tuple(specs[name] for name in params.outputs)
    if not all(expect_at_most(output.nbytes, SIZE_LIMIT - 1) for output in outputs):
        raise InvalidProblemError(f"size is {size}; no memory holds a result that long")
    return outputs


UNIQUE = Primitive(
    "unique",
    infer=_infer,
    batch_axes=(None,),
    output_batch_axis=0,
    # The derivative takes the elements at `first`, whose padding is out of range and is skipped.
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
