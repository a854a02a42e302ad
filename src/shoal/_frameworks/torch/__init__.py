"""The adapter for PyTorch. An eager call pays for autograd and tracing only when they are on."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch._C import _functorch

from shoal._core.primitive import Array, Primitive
from shoal._frameworks.base import Framework, Specs
from shoal._frameworks.torch import calls
from shoal._frameworks.torch.tensors import Tensors

_NO_DISPATCH = torch.Tensor.__torch_dispatch__
_TRACERS = torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY

# MKL chooses its vector functions at the first use of any. If that use has several threads, one may
# get an `exp` that is good to 12 bits, and so would a gradient: pytorch/pytorch#188792.
torch.ones(1, dtype=torch.float32, device="cpu").exp()


def _is_traced() -> bool:
    """Whether tensors have no values, or what is read from them would be fixed in a graph."""
    return bool(torch._C._len_torch_dispatch_stack()) and any(
        torch._C._get_dispatch_mode(key) is not None for key in _TRACERS
    )


class _Torch(Tensors):
    """Dynamo sees its methods only in code that it was left to run eagerly, and must skip them."""

    def aligned(self, array: Array) -> Array:
        # A copy of bytes has no derivative, and what is being traced has no address.
        if torch.compiler.is_dynamo_compiling() or calls.is_tracked([array]) or _is_traced():
            return array
        return super().aligned(array)

    def readable(self, array: Array) -> Array | None:
        if torch.compiler.is_dynamo_compiling():
            uncompiled: Any = torch.compiler.disable(self.readable)
            return uncompiled(array)
        while _functorch.is_functorch_wrapped_tensor(array):
            if _functorch.is_batchedtensor(array):
                return None
            array = _functorch.get_unwrapped(array)
        return None if _is_traced() else super().readable(array)

    def mode(self) -> Hashable | None:
        if torch.compiler.is_dynamo_compiling() or calls.is_tracked(()) or calls.is_watched():
            return None
        return torch._C._get_deterministic_algorithms()

    def apply(
        self,
        primitive: Primitive,
        params: Any,
        inputs: Sequence[Array],
        specs: Specs,
        deterministic: bool,
    ) -> Sequence[Array]:
        return calls.apply(primitive, params, inputs, specs, deterministic)

    def apply_into(
        self,
        out: Array,
        primitive: Primitive,
        params: Any,
        inputs: Mapping[str, Array],
        specs: Specs,
        deterministic: bool,
    ) -> None:
        if torch.compiler.is_dynamo_compiling():
            uncompiled: Any = torch.compiler.disable(self.apply_into)
            uncompiled(out, primitive, params, inputs, specs, deterministic)
            return
        first, *others = inputs.values()
        wrapped = any(type(x).__torch_dispatch__ is not _NO_DISPATCH for x in others)
        if not (wrapped or calls.is_watched() or calls.is_tracked([out, first, *others])):
            super().apply_into(out, primitive, params, inputs, specs, deterministic)
            return
        # Autograd follows a copy into `out`, which must not change what a derivative has saved.
        has_memory = not (wrapped or torch._C._are_functorch_transforms_active() or _is_traced())
        if not has_memory or self._check_out(out, inputs)[1]:
            first = self.copy(first)
        out.copy_(calls.apply(primitive, params, [first, *others], specs, deterministic)[0])


ADAPTER: Framework = _Torch()
