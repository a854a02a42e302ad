"""Registers each primitive as a custom operator, which is what tracers and compilers see.

An operator takes the primitive's inputs, its `params` as JSON, and the symbolic sizes among them.
The JSON also notes the inputs' dtypes, because `params` may hold a value as the bits of one.
Exported programs store these calls, so the schema and the names of `shoal::*` must not change.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import torch

from shoal._core.arrays import Array, Arrays, PaddedAndMask, ValuesAndIndices
from shoal._core.errors import UnsupportedError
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
    dtypes = _dtype_names(inputs)
    if torch.compiler.is_exporting():
        # The program must assert the bounds on sizes from which the outputs' dtypes follow.
        call.primitive.infer(call.params, *TENSORS.specs(inputs))
        text, sizes = encode_params(call.params, dtypes=dtypes, help=_HELP)
        sizes = sizes or [0]  # AOTInductor would pass None for an empty list
    else:  # The compiler caches graphs on disk by their text, which must change with the source.
        text, sizes = encode_params(call.params, dtypes=dtypes, source=source_digest())
    return OPERATORS[call.primitive](list(inputs), text, sizes, call.deterministic)


def _dtype_names(inputs: Arrays) -> list[str]:
    return [str(x.dtype).removeprefix("torch.") for x in inputs if x is not None]


def _params(primitive: Primitive, text: str, sizes: Sequence[int], inputs: Arrays) -> Any:
    """Decode an operator's `params`. PyTorch would let a traced graph run on other dtypes."""
    params, found = decode_params(primitive, text, sizes), _dtype_names(inputs)
    if (traced := json.loads(text).get("dtypes", found)) != found:
        raise UnsupportedError(
            f"shoal::{primitive.name}: the inputs have the dtypes ({', '.join(found)}), but the "
            f"program was traced on ({', '.join(traced)}); pass those, or export it again"
        )
    return params


def _with_traced_floats(inputs: Arrays, text: str) -> list[Array]:
    """Undo what autocast has done to the inputs of an operator that was traced without it."""
    names = iter(json.loads(text).get("dtypes") or _dtype_names(inputs))

    def cast(x: Array, dtype: torch.dtype) -> Array:
        is_float = x.is_floating_point() and dtype.is_floating_point
        return x.to(dtype) if is_float and x.dtype is not dtype else x

    return [x if x is None else cast(x, getattr(torch, next(names))) for x in inputs]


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
    call = PrimitiveCall(primitive, _params(primitive, text, sizes, inputs), deterministic)
    return list(inputs[0].tracer.execute(call, inputs))


_EXECUTE = TracedFunction(_execute, raise_no_storage, always=True)


def _define_primitive(primitive: Primitive) -> Any:
    def run(inputs: list[Array], text: str, sizes: list[int], deterministic: bool) -> list[Array]:
        return _EXECUTE.call((primitive, text, (*sizes,), deterministic, *inputs), {})

    def fake(inputs: list[Array], text: str, sizes: list[int], _: bool) -> list[Array]:
        specs = primitive.infer(_params(primitive, text, sizes, inputs), *TENSORS.specs(inputs))
        return [TENSORS.empty(spec, TENSORS.device(inputs[0])) for spec in specs]

    def transformed(inputs: list[Array], text: str, sizes: list[int], deterministic: bool) -> Any:
        adapter: Any = adapter_for(torch.Tensor)
        params, specs = _params(primitive, text, sizes, inputs), TENSORS.specs(inputs)
        outputs = adapter.apply(primitive, params, inputs, deterministic)
        return list(outputs[: len(primitive.infer(params, *specs))])  # drop any extra residuals

    def autograd(
        keys: Any, inputs: list[Array], text: str, sizes: list[int], deterministic: bool
    ) -> Any:
        if not internals.needs_autograd(inputs) or not torch.is_grad_enabled():
            with internals.below_autograd():
                below = keys & internals.KEYS_BELOW_AUTOGRAD
                return list(operator.redispatch(below, inputs, text, sizes, deterministic))
        return transformed(inputs, text, sizes, deterministic)

    def autocast(inputs: list[Array], text: str, *rest: Any) -> Any:
        with internals.disable_autocast():
            return operator(_with_traced_floats(inputs, text), text, *rest)

    tag = torch.Tag.needs_exact_strides if primitive.strided else torch.Tag.needs_contiguous_strides
    operator = define(LIBRARY, primitive.name + _SCHEMA, run, fake, tag)
    LIBRARY.impl(operator, autograd, "Autograd", with_keyset=True)
    LIBRARY.impl(operator, transformed, internals.KEY_ABOVE_TRANSFORMS)
    for key in "AutocastCPU", "AutocastCUDA":
        LIBRARY.impl(operator, autocast, key)
    return operator


OPERATORS = {primitive: _define_primitive(primitive) for primitive in PRIMITIVES.values()}

# A saved program holds these names if the model returns such a result.
internals.register_namedtuple(ValuesAndIndices, serialized_type_name="shoal.ValuesAndIndices")
internals.register_namedtuple(PaddedAndMask, serialized_type_name="shoal.PaddedAndMask")
