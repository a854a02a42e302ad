"""The primitive that finds distinct items: its shapes and its derivative."""

from collections.abc import Sequence
from math import prod

from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Array, Call, Derivative, Maps, Primitive, Spec
from shoal._core.sizes import SIZE_LIMIT
from shoal._core.symbolic import holds
from shoal._ops.indexing.params import Place
from shoal._ops.indexing.primitives import taking
from shoal._ops.linear import reshaping
from shoal._ops.unique.params import Unique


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
    if not all(holds(output.nbytes < SIZE_LIMIT) for output in outputs):
        raise InvalidProblemError(f"size is {size}; no memory holds a result that long")
    return outputs


def _derivative(params: Unique, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    shape = tuple(inputs[0].shape)
    items = shape if params.rows else (prod(shape),)

    def maps(call: Call, first: Array) -> Maps:
        return {0: reshaping(shape, items).then(taking(call, Place(items[0]), first))}

    return Derivative((outputs[-1],), maps)


UNIQUE = Primitive(
    "unique",
    infer=_infer,
    selector="shoal._ops.unique.{}.unique",
    derivative=f"{__name__}._derivative",
    batch_axes=(None,),
    output_batch_axis=0,
    differentiated=lambda params, x: params._replace(first=True, padded=True),
    is_linear=lambda params: False,
)
