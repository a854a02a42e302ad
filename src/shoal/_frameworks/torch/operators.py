"""Each primitive as a registered operator, which is what tracers and compilers see of it.

An operator takes the primitive's inputs, its `params` as text, and the symbolic sizes that the
text leaves open. The text is the same in every process, since Inductor keeps graphs on disk. It
also names the source of the primitives, so that no graph is reused once their outputs may differ.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any

import torch

from shoal._core.cache import import_digest
from shoal._core.dtypes import DTYPES, DType
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import PRIMITIVES, Application, Array, Primitive, named
from shoal._core.sizes import PROBLEMS_KEPT
from shoal._frameworks.torch import calls, modes
from shoal._frameworks.torch.tensors import TENSORS

_SCHEMA = "(Tensor?[] inputs, str params, SymInt[] sizes, bool deterministic) -> Tensor[]"
_LIBRARY = torch.library.Library("_shoal", "FRAGMENT")
_SOURCE = import_digest(*sorted({each.infer.__module__ for each in PRIMITIVES.values()}))[:8]


def call(what: Application, inputs: Sequence[Array]) -> Sequence[Array]:
    if torch.compiler.is_exporting():
        raise UnsupportedError(
            "torch.export would store operators that change between releases; use torch.compile"
        )
    sizes: list[torch.SymInt] = []
    text = json.dumps([_SOURCE, _encoded(what.params, sizes)], separators=(",", ":"))
    operator = _OPERATORS[what.primitive]
    outputs: Sequence[Array] = operator(list(inputs), text, sizes, what.deterministic)
    return outputs


def _encoded(value: Any, sizes: list[torch.SymInt]) -> Any:
    """A list stands for anything but a plain value, and starts with the name of its kind."""
    if isinstance(value, torch.SymInt):
        sizes.append(value)
        return ["size", len(sizes) - 1]
    if isinstance(value, DType):
        return ["dtype", value.name]
    if isinstance(value, tuple):
        kind = type(value)
        return [f"{kind.__module__}.{kind.__name__}", *(_encoded(part, sizes) for part in value)]
    return value


def _decoded(value: Any, sizes: Sequence[int]) -> Any:
    if not isinstance(value, list):
        return value
    kind, *parts = value
    if kind == "size":
        return sizes[parts[0]]
    if kind == "dtype":
        return DTYPES[parts[0]]
    return tuple.__new__(named(kind), [_decoded(part, sizes) for part in parts])


def _params(text: str, sizes: Sequence[int]) -> Any:
    return _decoded(json.loads(text)[1], sizes)


_known_params = functools.lru_cache(maxsize=PROBLEMS_KEPT)(_params)


def _register(primitive: Primitive) -> Any:
    def run(inputs: list[Array], text: str, sizes: list[int], deterministic: bool) -> list[Array]:
        params = _known_params(text, tuple(sizes))
        return list(TENSORS.execute(primitive, params, inputs, deterministic))

    def fake(inputs: list[Array], text: str, sizes: list[int], _: bool) -> list[Array]:
        specs = primitive.infer(_params(text, sizes), *TENSORS.specs(inputs))
        return [TENSORS.empty(spec, TENSORS.device(inputs[0])) for spec in specs]

    def differentiate(
        keys: Any, inputs: list[Array], text: str, sizes: list[int], deterministic: bool
    ) -> list[Array]:
        if not modes.is_tracked(inputs) or not torch.is_grad_enabled():
            with torch._C._AutoDispatchBelowAutograd():
                below = keys & torch._C._after_autograd_keyset
                return list(operator.redispatch(below, inputs, text, sizes, deterministic))
        params, specs = _params(text, sizes), TENSORS.specs(inputs)
        outputs = calls.apply(primitive, params, inputs, specs, deterministic)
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
