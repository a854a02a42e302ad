"""Whether PyTorch is following the calls of the current thread."""

from collections.abc import Sequence

import torch
from torch.autograd import forward_ad

from shoal._core.arrays import Array
from shoal._core.errors import UnsupportedError
from shoal._interop.torch import batched

_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
_TRACERS = torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY
_is_included = torch._C._dispatch_tls_is_dispatch_key_included


def needs_autograd(inputs: Sequence[Array]) -> bool:
    """Whether a derivative or a transform may involve the call. Tangents set no flag of theirs."""
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return True
    for array in inputs:
        if array is None:
            continue
        if (array.requires_grad and torch.is_grad_enabled()) or batched.is_batched(array):
            return True
    return False


def in_dispatch_mode() -> bool:
    """Whether a tracer or another dispatch mode must see the call, as an operator."""
    if torch._C._is_tracing():
        raise UnsupportedError(
            "torch.jit.trace would record the allocation but not the kernel; use torch.compile"
        )
    return bool(torch._C._len_torch_dispatch_stack()) or _is_included(_PRE_DISPATCH)


def is_traced() -> bool:
    """Whether tensors have no values, or what is read from them would be fixed in a graph."""
    if _is_included(_PRE_DISPATCH):  # whose modes are on a stack of their own
        return True
    return bool(torch._C._len_torch_dispatch_stack()) and any(
        torch._C._get_dispatch_mode(key) is not None for key in _TRACERS
    )
