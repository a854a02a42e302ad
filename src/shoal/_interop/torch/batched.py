"""Hands PyTorch's older `vmap` over to `torch.vmap`.

The older one serves `is_grads_batched` and `vectorize`. It asks no function for a rule, and has
none for many of PyTorch's own.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map

is_batched = torch._C._functorch.is_legacy_batchedtensor


def call(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, with the innermost level of mapping taken off and then put back."""
    for each in args:
        if type(each) is torch.Tensor and is_batched(each):
            break
    else:
        return function(*args)
    levels = [_level(x) if isinstance(x, torch.Tensor) else 0 for x in args]
    level = max(levels)
    dims = tuple(0 if own == level else None for own in levels)
    stacks = [
        x if dim is None else torch._remove_batch_dim(x, level, 1, dim)
        for x, dim in zip(args, dims, strict=True)
    ]
    # Forward mode needs the batch to lie first in memory.
    results = call(torch.vmap(function, dims), *stacks)
    return tree_map(lambda x: torch._add_batch_dim(x.contiguous(), 0, level), results)


def _level(array: torch.Tensor) -> int:
    """The innermost level that maps it, or 0. PyTorch does not tell."""
    level = 0
    while is_batched(array):
        array = torch._remove_batch_dim(array, level := level + 1, 1, 0)
    return level
