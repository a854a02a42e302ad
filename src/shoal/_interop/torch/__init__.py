"""The adapter for PyTorch. An eager call pays for autograd and tracing only when they are on.

A call takes one of three paths:

- An eager call, with or without reverse mode, runs as a program (`tracer.py`, `backward.py`).
- Forward mode and `torch.func` go through an `autograd.Function` (`transforms.py`).
- Dispatch modes and `torch.compile` see registered operators (`operators.py`, `dynamo.py`).
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch.autograd import forward_ad

from shoal._core.arrays import Array, Arrays
from shoal._core.errors import UnsupportedError
from shoal._core.interrupts import defer_interrupts
from shoal._core.primitive import Primitive, PrimitiveCall
from shoal._interop.buffer import Buffer, check_out
from shoal._interop.torch import internals, sparse, transforms
from shoal._interop.torch.internals import in_dispatch_mode, in_tracing_mode, needs_autograd
from shoal._interop.torch.tensors import Tensors

_DEFAULT_DISPATCH = torch.Tensor.__torch_dispatch__

# MKL chooses its vector functions when any of them is first used. If that use has several threads,
# one may get an `exp` that is good to 12 bits, and so would a gradient: pytorch/pytorch#188792.
with internals.disable_dispatch_modes():  # this module may be imported during a trace
    torch.ones(1, dtype=torch.float32, device="cpu").exp()


class _Torch(Tensors):
    """Dynamo reaches these methods only in code that must run eagerly, so they disable it."""

    def aligned(self, array: Array) -> Array:
        # A copy of bytes has no derivative, and a tensor that is being traced has no address.
        if torch.compiler.is_dynamo_compiling() or needs_autograd([array]) or in_tracing_mode():
            return array
        return super().aligned(array)

    def to_concrete(self, array: Array) -> Array | None:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self.to_concrete)(array)
        array = internals.unwrap_unless_batched(array)
        return None if array is None or in_tracing_mode() else super().to_concrete(array)

    def is_host_constant(self, array: Array) -> bool:
        if not array.is_cpu or in_tracing_mode():
            return False
        if not (array.is_floating_point() and needs_autograd([array])):
            return True
        wrapped = torch.func.debug_unwrap(array) is not array
        return not (wrapped or array.requires_grad) and forward_ad.unpack_dual(array)[1] is None

    def export(self, array: Array, argument: str, stream: int) -> Buffer:
        is_eager = not torch.compiler.is_dynamo_compiling()
        if is_eager and (in_tracing_mode() or internals.is_jit_tracing()):
            raise UnsupportedError(f"{argument} is being traced by PyTorch; call shoal's function")
        return self.buffer(array, argument)

    def is_plain_contiguous(self, array: Array) -> bool:
        if torch.compiler.is_dynamo_compiling() or needs_autograd([array]) or in_dispatch_mode():
            return False
        return super().is_plain_contiguous(array)

    def needs_sparse_grad(self, table: Array) -> bool:
        if torch.compiler.is_dynamo_compiling():
            return bool(torch.compiler.disable(self.needs_sparse_grad)(table))
        return sparse.needs_sparse_grad(table)

    def sparse_gradient(self, segments: Array, indices: Array, values: Array, length: int) -> Array:
        return sparse.sparse_gradient(segments, indices, values, length)

    def apply(
        self, primitive: Primitive, params: Any, inputs: Arrays, deterministic: bool
    ) -> Arrays:
        if torch.compiler.is_dynamo_compiling():
            uncompiled = torch.compiler.disable(self.apply)
            return list(uncompiled(primitive, params, inputs, deterministic))
        return transforms.APPLY.call((primitive, params, deterministic, *inputs), {})

    def apply_into(self, out: Array, call: PrimitiveCall, inputs: Mapping[str, Array]) -> None:
        if torch.compiler.is_dynamo_compiling():
            torch.compiler.disable(self.apply_into)(out, call, inputs)
            return
        first, *others = inputs.values()
        has_wrapper = any(type(x).__torch_dispatch__ is not _DEFAULT_DISPATCH for x in others)
        if not (has_wrapper or in_dispatch_mode() or needs_autograd([out, first, *others])):
            super().apply_into(out, call, inputs)
            return
        # Otherwise compute out of place, and let PyTorch track a copy into `out`. If `out` may
        # alias the first input, clone that, because the derivative may have saved it.
        if has_wrapper or internals.are_transforms_active() or in_tracing_mode():
            with defer_interrupts():
                from shoal._interop.torch import overlaps

            overlaps.check(out, inputs)
            first = self.copy(first)
        elif check_out(self.buffer, out, inputs)[1]:
            first = self.copy(first)
        out.copy_(self.apply(call.primitive, call.params, [first, *others], call.deterministic)[0])


ADAPTER = _Torch()
