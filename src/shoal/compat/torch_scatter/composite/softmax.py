"""The softmax of groups, and its logarithm."""

from torch import Tensor

from shoal.compat.torch_scatter._operator import _call


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """Return the softmax of each group of floats, in the shape of `src`. See `scatter`."""
    return _call("scatter_softmax", src, index, None, dim_size, dim)[0]


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """Return the logarithm of `scatter_softmax`, computed directly. `eps` is ignored."""
    return _call("scatter_log_softmax", src, index, None, dim_size, dim)[0]
