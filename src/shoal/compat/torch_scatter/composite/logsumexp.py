"""The logsumexp of groups."""

from torch import Tensor

from shoal.compat.torch_scatter._operator import OptTensor, _call


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: OptTensor = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """Return the logsumexp of each group of floats, or 0 for an empty group. See `scatter`.

    The old value of `out` counts as one more element of each group. `eps` is ignored.
    """
    return _call("scatter_logsumexp", src, index, out, dim_size, dim)[0]
