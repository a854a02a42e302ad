"""Registers each primitive as a custom operator, which is what tracers and compilers see.

An operator takes the primitive's inputs, its `params` as JSON, and the symbolic sizes among them.
Exported programs store these calls, so the schema and the names of `shoal::*` must not change.
"""

from collections.abc import Callable
from typing import Any

import torch

from shoal._core.arrays import Array, Arrays, PaddedAndMask, ValuesAndIndices
from shoal._core.primitive import PRIMITIVES, Primitive, PrimitiveCall
from shoal._interop.encoding import decode_params, encode_params, source_digest
from shoal._interop.registry import adapter_for
from shoal._interop.torch import internals
from shoal._interop.torch.tensors import TENSORS
from shoal._interop.tracing.eager import raise_no_storage
from shoal._interop.tracing.function import TracedFunction

LIBRARY = torch.library.Library("shoal", "FRAGMENT")
PRIVATE = torch.library.Library("_shoal", "FRAGMENT")  # for `torch.compile`, and never exported
_SCHEMA = "(Tensor?[] inputs, str params, SymInt[] sizes, bool deterministic) -> Tensor[]"
# PyTorch prints the arguments of an operator that it cannot load.
_HELP = "import shoal.export.torch before loading, or upgrade shoal"


def apply(call: PrimitiveCall, inputs: Arrays) -> Any:
    """Apply a primitive through PyTorch's dispatcher."""
    if torch.compiler.is_exporting():
        # The program must assert the bounds on sizes from which the outputs' dtypes follow.
        call.primitive.infer(call.params, *TENSORS.specs(inputs))
        text, sizes = encode_params(call.params, help=_HELP)
        sizes = sizes or [0]  # AOTInductor would pass None for an empty list
    else:  # The compiler caches graphs on disk by their text, which must change with the source.
        text, sizes = encode_params(call.params, source=source_digest())
    return OPERATORS[call.primitive](list(inputs), text, sizes, call.deterministic)


def define(
    library: Any, schema: str, run: Callable[..., Any], fake: Callable[..., Any], *tags: Any
) -> Any:
    """Register an operator with one kernel for every device, and return it."""
    name = library.define(schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
    operator = getattr(getattr(torch.ops, library.ns), name).default
    library.impl(operator, run, "CompositeExplicitAutograd")
    torch.library.register_fake(operator, fake, lib=library)
    return operator


def _execute(
    primitive: Primitive, text: str, sizes: tuple[int, ...], deterministic: bool, *inputs: Array
) -> list[Array]:
    call = PrimitiveCall(primitive, decode_params(primitive, text, sizes), deterministic)
    return list(inputs[0].tracer.execute(call, inputs))


_EXECUTE = TracedFunction(_execute, raise_no_storage, always=True)


def _define_primitive(primitive: Primitive) -> Any:
    def run(inputs: list[Array], text: str, sizes: list[int], deterministic: bool) -> list[Array]:
        return _EXECUTE.call((primitive, text, (*sizes,), deterministic, *inputs), {})

    def fake(inputs: list[Array], text: str, sizes: list[int], _: bool) -> list[Array]:
        specs = primitive.infer(decode_params(primitive, text, sizes), *TENSORS.specs(inputs))
        return [TENSORS.empty(spec, TENSORS.device(inputs[0])) for spec in specs]

    def autograd(
        keys: Any, inputs: list[Array], text: str, sizes: list[int], deterministic: bool
    ) -> list[Array]:
        if not internals.needs_autograd(inputs) or not torch.is_grad_enabled():
            with internals.below_autograd():
                below = keys & internals.KEYS_BELOW_AUTOGRAD
                return list(operator.redispatch(below, inputs, text, sizes, deterministic))
        adapter: Any = adapter_for(torch.Tensor)
        params, specs = decode_params(primitive, text, sizes), TENSORS.specs(inputs)
        outputs = adapter.apply(primitive, params, inputs, deterministic)
        return list(outputs[: len(primitive.infer(params, *specs))])  # drop any extra residuals

    tag = torch.Tag.needs_exact_strides if primitive.strided else torch.Tag.needs_contiguous_strides
    operator = define(LIBRARY, primitive.name + _SCHEMA, run, fake, tag)
    LIBRARY.impl(operator, autograd, "Autograd", with_keyset=True)
    return operator


OPERATORS = {primitive: _define_primitive(primitive) for primitive in PRIMITIVES.values()}

# A saved program holds these names if the model returns such a result.
internals.register_namedtuple(ValuesAndIndices, serialized_type_name="shoal.ValuesAndIndices")
internals.register_namedtuple(PaddedAndMask, serialized_type_name="shoal.PaddedAndMask")
