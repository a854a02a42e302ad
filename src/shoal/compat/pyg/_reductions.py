"""PyTorch Geometric's names for reductions, its node axis, and the dtypes of its results."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from shoal._core.errors import InvalidProblemError
from shoal.compat._functions import SORTED

FUSED = ("sum", "mean", "max", "min", "prod")
_ALIASES = {"add": "sum", "mul": "prod", "amax": "max", "amin": "min"}


def parse_reduction(given: object, argument: str, offered: Sequence[str] = FUSED) -> str:
    """Return shoal's name for the reduction `given`."""
    name = _ALIASES.get(given, given) if isinstance(given, str) else None
    if name is None or name not in offered:
        raise InvalidProblemError(
            f"{argument} is {given!r}; it must be one of {', '.join((*offered, *_ALIASES))}"
        )
    return name


def reduce_as(dtype: torch.dtype, op: str, *args: Any, **options: Any) -> Tensor:
    """Call shoal's segment function `op`, and return `dtype` where shoal would widen integers."""
    reduce: Callable[..., Tensor] = SORTED[op]
    if dtype.is_floating_point:
        return reduce(*args, **options)
    if op in ("sum", "prod") and dtype is not torch.bool:
        options["dtype"] = dtype
    return reduce(*args, **options).to(dtype)


def nodes_first(x: Tensor, axis: int) -> Tensor:
    return x.movedim(axis, 0) if axis not in (0, -x.ndim) else x


def nodes_back(x: Tensor, axis: int) -> Tensor:
    return x.movedim(0, axis) if axis not in (0, -x.ndim) else x
