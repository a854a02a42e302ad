"""The rules of the primitives that are defined by other primitives."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from shoal._core.arrays import Array, Arrays
from shoal._core.primitive import PRIMITIVES, Primitive
from shoal._interop.torch.backward import TensorCaller
from shoal._ops.attention.op import ATTEND, Attend
from shoal._ops.grouping.op import GROUP
from shoal._ops.grouping.tiled import TILED, TILED_CONSTANT, Tiled, swapping
from shoal.export.aten._rules import Outputs, apply, rule
from shoal.export.aten._tensors import constant


@rule(TILED, TILED_CONSTANT)
def _tiled(tiled: Tiled, *inputs: Any) -> Outputs:
    outer = len(tiled.outer_shape(inputs[0]))
    moved = (
        x.permute(swapping(x.ndim, outer, leading)) if x is not None and leading else x
        for x, leading in zip(inputs, tiled.leading, strict=True)
    )
    outputs = apply(PRIMITIVES[tiled.primitive], tiled.params, *moved)
    return [x.permute(swapping(x.ndim, tiled.output_leading, outer)) for x in outputs]


class _RuleCaller(TensorCaller):
    """The `Caller` with which a fused primitive's decomposition runs rules."""

    def __call__(self, primitive: Primitive, params: Any, *inputs: Array) -> Arrays:
        if primitive is GROUP:  # The rules of reductions read only the first row, and need no sort.
            return [inputs[0][None]]
        return apply(primitive, params, *inputs)


class _ExactFactors(TorchFunctionMode):
    """Keeps a Python float that multiplies a float64 tensor from being exported as float32."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.mul and isinstance(args[1], float) and args[0].dtype is torch.float64:
            args = args[0], constant(args[1], args[0])
        return function(*args, **(kwargs or {}))


@rule(ATTEND)
def _attend(params: Attend, *inputs: Any) -> Outputs:
    assert ATTEND.decomposition
    with _ExactFactors():
        return ATTEND.decomposition(_RuleCaller(deterministic=True), params, *inputs)
