"""The standard deviation of groups."""

from torch import Tensor

from shoal.compat.torch_scatter._operator import OptTensor, _call


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: OptTensor = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """Return the standard deviation of each group, or 0 for fewer than two elements.

    The old value of `out` is added to the squared deviations of each group that is not empty. If
    `unbiased` is set, they are divided by one less than their number. See `scatter` for the rest.
    """
    return _call("scatter_std", src, index, out, dim_size, dim, unbiased=unbiased)[0]
