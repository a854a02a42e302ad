"""Moves an axis to the end and back. On a GPU a framework's copies take longer than a sort."""

from shoal._core.primitive import Array
from shoal._interop.base import Framework
from shoal._ops.indexing.op import TRANSPOSE, Transpose
from shoal._runtime.devices import DEVICES


def to_end(framework: Framework, x: Array, axis: int) -> Array:
    if _is_ours(framework, x):
        return _transposed(framework, x, Transpose(1, x.ndim - 1 - axis))
    return framework.moveaxis(x, axis, -1)


def from_end(framework: Framework, x: Array, axis: int) -> Array:
    """The result is dense."""
    if _is_ours(framework, x):
        return _transposed(framework, x, Transpose(x.ndim - 1 - axis, 1))
    return framework.copy(framework.moveaxis(x, -1, axis))


def _is_ours(framework: Framework, x: Array) -> bool:
    return framework.is_plain(x) and DEVICES[framework.device(x)].props.backend == "cuda"


def _transposed(framework: Framework, x: Array, params: Transpose) -> Array:
    spec = framework.spec(x, "x")
    return framework.apply(TRANSPOSE, params, (x,), (spec,), True)[0]
