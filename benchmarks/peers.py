"""What the families' contenders share: declining a problem, and handing tensors to a peer."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.race import Call


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise NotImplementedError(otherwise)


def view(xp: Any, tensor: torch.Tensor) -> Any:
    """The tensor as an array of NumPy or CuPy."""
    require(tensor.dtype != torch.bfloat16, "lacks bfloat16")
    return xp.from_dlpack(tensor)


def jitted(jax: Any, function: Callable[..., Any], *tensors: torch.Tensor) -> Call:
    """The compiled call of `function` on the tensors, with 64-bit types only if one has them."""
    jax.config.update("jax_enable_x64", any(tensor.itemsize == 8 for tensor in tensors))
    call = functools.partial(jax.jit(function), *map(jax.numpy.from_dlpack, tensors))
    # On the CPU, calls that are not awaited may overlap.
    return call if tensors[0].is_cuda else lambda: jax.block_until_ready(call())
