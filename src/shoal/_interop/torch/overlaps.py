"""Checks that `out` overlaps no input, for traced or wrapped tensors, which have no address.

Views within a traced function share a storage, so their offsets are compared during the trace. The
arguments of a graph may overlap in any later run, so an operator checks their addresses in each
run. It must not check other tensors, because a compiler may replace a copy with its source.
An exported program goes without that private operator. It reads all inputs before it writes `out`.
"""

from collections.abc import Mapping

import torch
from torch.func import debug_unwrap
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from shoal._core.arrays import Array, Spec, noncontiguous_strides
from shoal._interop.buffer import Buffer, check_out
from shoal._interop.torch import operators
from shoal._interop.torch.internals import storage_id
from shoal._interop.torch.tensors import TENSORS

_STORAGE_ADDRESS = 4096  # any aligned address serves, since only offsets are compared


def check(out: Array, inputs: Mapping[str, Array]) -> None:
    out, inputs = debug_unwrap(out), {name: debug_unwrap(x) for name, x in inputs.items()}
    first = next(iter(inputs))
    others = {name: None if name == first and x is out else x for name, x in inputs.items()}
    aliases = _in_storages(others, {storage_id(out)})
    if any(x is not None for x in aliases.values()):
        check_out(_buffer_in_storage, out, aliases)
    if (mode := get_proxy_mode()) and not torch.compiler.is_exporting():
        values = [node.meta.get("val") for node in mode.tracer.graph.find_nodes(op="placeholder")]
        arguments = {storage_id(x) for x in values if isinstance(x, torch.Tensor)}
        if storage_id(out) in arguments:
            _OPERATOR(out, list(_in_storages(others, arguments).values()), " ".join(inputs))


def _in_storages(arrays: Mapping[str, Array], storages: set[int | None]) -> dict[str, Array]:
    """Replace each array that is in none of `storages` with None."""
    return {
        name: x if x is not None and storage_id(x) in storages - {None} else None
        for name, x in arrays.items()
    }


def _buffer_in_storage(array: Array, argument: str) -> Buffer:
    """Describe a tensor relative to its storage. This specializes any symbolic size."""
    shape, dtype = tuple(map(int, array.shape)), TENSORS.spec(array, argument).dtype
    spec = Spec(shape, dtype, noncontiguous_strides(shape, tuple(map(int, array.stride()))))
    address = _STORAGE_ADDRESS + int(array.storage_offset()) * dtype.size
    return Buffer(address, spec, TENSORS.device(array), True, True, array)


def _run(out: Array, inputs: list[Array], names: str) -> None:
    check_out(TENSORS.buffer, out, dict(zip(names.split(), inputs, strict=True)))


_SCHEMA = "check_out(Tensor out, Tensor?[] inputs, str names) -> ()"
_OPERATOR = operators.define(
    operators.PRIVATE, _SCHEMA, _run, lambda *_: None, torch.Tag.needs_exact_strides
)
operators.PRIVATE.impl(_OPERATOR, torch.library.fallthrough_kernel, "Autograd")
torch.fx.node.has_side_effect(_OPERATOR)  # it has no output, so it would be removed as dead code
