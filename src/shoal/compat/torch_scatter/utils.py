"""The broadcasting rule for an index."""

from torch import Tensor

from shoal.compat.torch_scatter._operands import with_rank as _with_rank


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Return a view of `src` in the shape of `other`, as `scatter` broadcasts its index."""
    rank = other.dim()
    return _with_rank(src, rank, dim + rank if dim < 0 else dim).expand_as(other)
