"""PyTorch Geometric's names for reductions, their axis, and the types of their results."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import shoal
from shoal._core.errors import InvalidProblemError

FUSED = ("sum", "mean", "max", "min", "prod")
_ALIASES = {"add": "sum", "mul": "prod"}


def reduction(given: object, argument: str, offered: Sequence[str] = FUSED) -> str:
    """shoal's name for the reduction that was `given`."""
    name = _ALIASES.get(given, given) if isinstance(given, str) else None
    if name is None or name not in offered:
        raise InvalidProblemError(
            f"{argument} is {given!r}; it must be one of {', '.join((*offered, *_ALIASES))}"
        )
    return name


def reduced(function: str, dtype: torch.dtype, *args: Any, **options: Any) -> Tensor:
    """The result of one of shoal's segment functions, as `dtype`. It would widen integers."""
    reduce: Callable[..., Tensor] = getattr(shoal, function)
    if dtype.is_floating_point:
        return reduce(*args, **options)
    if function.endswith(("sum", "prod")) and dtype is not torch.bool:
        options["dtype"] = dtype
    return reduce(*args, **options).to(dtype)


def nodes_first(x: Tensor, axis: int) -> Tensor:
    return x.movedim(axis, 0) if axis not in (0, -x.ndim) else x


def nodes_back(x: Tensor, axis: int) -> Tensor:
    return x.movedim(0, axis) if axis not in (0, -x.ndim) else x
