"""The adapter for PyTorch. An eager call pays for autograd and tracing only when they are on."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._C import _functorch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _disable_current_modes

from shoal._core.arrays import Array
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Primitive, named
from shoal._interop.base import Framework
from shoal._interop.buffer import Buffer, check_out
from shoal._interop.torch import calls, modes
from shoal._interop.torch.tensors import Tensors

_NO_DISPATCH = torch.Tensor.__torch_dispatch__

# MKL chooses its vector functions at the first use of any. If that use has several threads, one may
# get an `exp` that is good to 12 bits, and so would a gradient: pytorch/pytorch#188792.
with _disable_current_modes():  # the first call may be traced
    torch.ones(1, dtype=torch.float32, device="cpu").exp()


class _Torch(Tensors):
    """Dynamo sees its methods only in code that it was left to run eagerly, and must skip them."""

    def aligned(self, array: Array) -> Array:
        # A copy of bytes has no derivative, and what is being traced has no address.
        if (
            torch.compiler.is_dynamo_compiling()
            or modes.needs_autograd([array])
            or modes.is_traced()
        ):
            return array
        return super().aligned(array)

    def to_concrete(self, array: Array) -> Array | None:
        if torch.compiler.is_dynamo_compiling():
            uncompiled: Any = torch.compiler.disable(self.to_concrete)
            return uncompiled(array)
        while _functorch.is_functorch_wrapped_tensor(array):
            if _functorch.is_batchedtensor(array):
                return None
            array = _functorch.get_unwrapped(array)
        return None if modes.is_traced() else super().to_concrete(array)

    def is_host_constant(self, array: Array) -> bool:
        if not array.is_cpu or modes.is_traced():
            return False
        if not (array.is_floating_point() and modes.needs_autograd([array])):
            return True
        wrapped = _functorch.is_functorch_wrapped_tensor(array)
        return not (wrapped or array.requires_grad) and forward_ad.unpack_dual(array)[1] is None

    def export(self, array: Array, argument: str, stream: int) -> Buffer:
        if not torch.compiler.is_dynamo_compiling() and (
            modes.is_traced() or torch._C._is_tracing()
        ):
            raise UnsupportedError(f"{argument} is being traced by PyTorch; call shoal's function")
        return self.buffer(array, argument)

    def is_plain_contiguous(self, array: Array) -> bool:
        followed = torch.compiler.is_dynamo_compiling() or modes.needs_autograd([array])
        return not (followed or modes.in_dispatch_mode()) and super().is_plain_contiguous(array)

    def apply(
        self, primitive: Primitive, params: Any, inputs: Sequence[Array], deterministic: bool
    ) -> Sequence[Array]:
        return calls.apply(primitive, params, inputs, deterministic)

    def apply_into(
        self,
        out: Array,
        primitive: Primitive,
        params: Any,
        inputs: Mapping[str, Array],
        deterministic: bool,
    ) -> None:
        if torch.compiler.is_dynamo_compiling():
            uncompiled: Any = torch.compiler.disable(self.apply_into)
            uncompiled(out, primitive, params, inputs, deterministic)
            return
        first, *others = inputs.values()
        wrapped = any(type(x).__torch_dispatch__ is not _NO_DISPATCH for x in others)
        if not (wrapped or modes.in_dispatch_mode() or modes.needs_autograd([out, first, *others])):
            super().apply_into(out, primitive, params, inputs, deterministic)
            return
        # Autograd follows a copy into `out`, which must not change what a derivative has saved.
        if wrapped or torch._C._are_functorch_transforms_active() or modes.is_traced():
            named(f"{__name__}.overlaps.check")(out, inputs)
            first = self.copy(first)
        elif check_out(self.buffer, out, inputs)[1]:
            first = self.copy(first)
        out.copy_(calls.apply(primitive, params, [first, *others], deterministic)[0])


ADAPTER: Framework = _Torch()
