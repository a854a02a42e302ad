"""The registry of rules. A rule computes one primitive with ATen operators.

It maps `(params, *inputs)` to the outputs, which `apply` then casts to the primitive's dtypes. It
must not branch on a size, since sizes stay dynamic and may be 0 at run time. It may use only the
operators that PyTorch's ONNX exporter and ONNX Runtime get right, which rules out these:

| Operator | Fault | Instead |
|---|---|---|
| `searchsorted`, `cummax`, `cumprod`, a stable `sort` | It has no translation. | `_order.py` |
| `sort` or `scatter_reduce` of NaN | The result is arbitrary. | Replace NaN first. |
| `scatter_reduce` with "mean" or without `include_self` | It is mistranslated. | `Segments` |
| `index_add`, `index_put` | Threads race on repeated indices. | `scatter_reduce` |
| Arithmetic on 16-bit or unsigned numbers, `where` on bools | It has no kernel. | `widen` |
| `where` | Its first operand loses the sign of -0.0. | `take`, or `masked_fill` |
| `isinf`, and any Python float | It is rounded to float32. | `abs`, `constant` |
| An assertion | It is dropped. | `require` |
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from torch import Tensor

from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Primitive
from shoal._interop.torch.tensors import TENSORS

Outputs: TypeAlias = Sequence[Tensor]
Rule = TypeVar("Rule", bound=Callable[..., Outputs])

RULES: dict[Primitive, Callable[..., Outputs]] = {}


def rule(*primitives: Primitive) -> Callable[[Rule], Rule]:
    """Return a decorator that registers the rule of these primitives."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def apply(primitive: Primitive, params: Any, *inputs: Any) -> list[Tensor]:
    """Run a primitive's rule. Outputs that the rule computes beyond those asked for are dropped."""
    specs = primitive.infer(params, *TENSORS.specs(inputs))
    outputs = RULES[primitive](params, *inputs) if primitive in RULES else ()
    if len(outputs) < len(specs):
        raise UnsupportedError(
            f"shoal::{primitive.name} has no decomposition in the form that gradients use; "
            "export only the forward pass, under torch.no_grad()"
        )
    return [
        output.to(TENSORS.native_dtype(spec.dtype)).contiguous()
        for output, spec in zip(outputs, specs, strict=False)
    ]
