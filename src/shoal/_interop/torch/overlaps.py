"""The check that `out` overlaps no operand, for tensors that show no address.

Tensors that a traced function derives from one another share a storage, and are checked by their
offsets in it. The arguments of a graph may come to overlap in any later run, so an operator checks
them then. It cannot check the others, since a compiler may let a tensor stand for its own copy.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch._C import _functorch
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from shoal._core.arrays import Array, Spec, noncontiguous_strides
from shoal._interop.buffer import Buffer, check_out
from shoal._interop.torch.tensors import TENSORS

_ORIGIN = 4096  # stands for the address of a storage


def check(out: Array, inputs: Mapping[str, Array]) -> None:
    out, inputs = _unwrapped(out), {name: _unwrapped(x) for name, x in inputs.items()}
    first = next(iter(inputs))
    others = {name: None if name == first and x is out else x for name, x in inputs.items()}
    aliases = _among(others, {_storage(out)})
    if any(x is not None for x in aliases.values()):
        check_out(_in_storage, out, aliases)
    if tracer := get_proxy_mode():
        values = [node.meta.get("val") for node in tracer.tracer.graph.find_nodes(op="placeholder")]
        arguments = {_storage(x) for x in values if isinstance(x, torch.Tensor)}
        if _storage(out) in arguments:
            _OPERATOR(out, list(_among(others, arguments).values()), " ".join(inputs))


def _unwrapped(array: Array) -> Array:
    while _functorch.is_functorch_wrapped_tensor(array):
        array = _functorch.get_unwrapped(array)
    return array


def _storage(array: Array) -> int | None:
    """Identifies the storage that it has now: functionalisation replaces one that is written."""
    if isinstance(array, FunctionalTensor):
        array = array.from_functional()
    return array.untyped_storage()._cdata if torch._C._has_storage(array) else None


def _among(arrays: Mapping[str, Array], storages: set[int | None]) -> dict[str, Array]:
    """`arrays`, with None for each that lies in none of `storages`."""
    return {
        name: x if x is not None and _storage(x) in storages - {None} else None
        for name, x in arrays.items()
    }


def _in_storage(array: Array, argument: str) -> Buffer:
    """A size that is a symbol is fixed at its value, on which the compiler then guards."""
    shape, dtype = tuple(map(int, array.shape)), TENSORS.spec(array, argument).dtype
    spec = Spec(shape, dtype, noncontiguous_strides(shape, tuple(map(int, array.stride()))))
    address = _ORIGIN + int(array.storage_offset()) * dtype.size
    return Buffer(address, spec, TENSORS.device(array), True, True, array)


def _run(out: Array, inputs: list[Array], names: str) -> None:
    check_out(TENSORS.buffer, out, dict(zip(names.split(), inputs, strict=True)))


_LIBRARY = torch.library.Library("_shoal", "FRAGMENT")
_LIBRARY.define(
    "check_out(Tensor out, Tensor?[] inputs, str names) -> ()",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides),
)
_OPERATOR: Any = torch.fx.node.has_side_effect(torch.ops._shoal.check_out.default)
_LIBRARY.impl(_OPERATOR, _run, "CompositeExplicitAutograd")
_LIBRARY.impl(_OPERATOR, torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake(_OPERATOR, lambda *_: None, lib=_LIBRARY)
