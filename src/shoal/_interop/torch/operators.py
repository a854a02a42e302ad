"""Each primitive as a registered operator, which is what tracers and compilers see of it.

An operator takes the primitive's inputs, its `params` as text, and the symbolic sizes that the
text leaves open.
"""

from collections.abc import Sequence
from typing import Any

import torch

from shoal._core.arrays import Array
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import PRIMITIVES, Primitive, PrimitiveCall
from shoal._interop.eager import unreadable
from shoal._interop.encoding import decoded, encoded
from shoal._interop.torch import calls, modes
from shoal._interop.torch.tensors import TENSORS
from shoal._interop.tracing.function import TracedFunction

_SCHEMA = "(Tensor?[] inputs, str params, SymInt[] sizes, bool deterministic) -> Tensor[]"
_LIBRARY = torch.library.Library("_shoal", "FRAGMENT")


def call(what: PrimitiveCall, inputs: Sequence[Array]) -> Sequence[Array]:
    if torch.compiler.is_exporting():
        raise UnsupportedError(
            "torch.export would store operators that change between releases; use torch.compile"
        )
    text, sizes = encoded(what.params)
    operator = _OPERATORS[what.primitive]
    outputs: Sequence[Array] = operator(list(inputs), text, sizes, what.deterministic)
    return outputs


def _execute(
    primitive: Primitive, text: str, sizes: tuple[int, ...], deterministic: bool, *inputs: Array
) -> list[Array]:
    return list(inputs[0].tracer.execute(primitive, decoded(text, sizes), inputs, deterministic))


_EXECUTE = TracedFunction(_execute, unreadable, always=True)


def _register(primitive: Primitive) -> Any:
    def run(inputs: list[Array], text: str, sizes: list[int], deterministic: bool) -> list[Array]:
        outputs: list[Array] = _EXECUTE.call(
            (primitive, text, (*sizes,), deterministic, *inputs), {}
        )
        return outputs

    def fake(inputs: list[Array], text: str, sizes: list[int], _: bool) -> list[Array]:
        specs = primitive.infer(decoded(text, sizes), *TENSORS.specs(inputs))
        return [TENSORS.empty(spec, TENSORS.device(inputs[0])) for spec in specs]

    def differentiate(
        keys: Any, inputs: list[Array], text: str, sizes: list[int], deterministic: bool
    ) -> list[Array]:
        if not modes.needs_autograd(inputs) or not torch.is_grad_enabled():
            with torch._C._AutoDispatchBelowAutograd():
                below = keys & torch._C._after_autograd_keyset
                return list(operator.redispatch(below, inputs, text, sizes, deterministic))
        params, specs = decoded(text, sizes), TENSORS.specs(inputs)
        outputs = calls.apply(primitive, params, inputs, deterministic)
        return list(outputs[: len(primitive.infer(params, *specs))])

    layout = (
        torch.Tag.needs_exact_strides if primitive.strided else torch.Tag.needs_contiguous_strides
    )
    _LIBRARY.define(primitive.name + _SCHEMA, tags=(torch.Tag.pt2_compliant_tag, layout))
    operator = getattr(torch.ops._shoal, primitive.name).default
    _LIBRARY.impl(operator, run, "CompositeExplicitAutograd")
    _LIBRARY.impl(operator, differentiate, "Autograd", with_keyset=True)
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    return operator


_OPERATORS = {primitive: _register(primitive) for primitive in PRIMITIVES.values()}
