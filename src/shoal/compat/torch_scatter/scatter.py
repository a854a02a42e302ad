"""Reductions by an index in any order."""

from torch import Tensor

from shoal.compat.torch_scatter._operator import OptTensor, _call, _pair


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: OptTensor = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the elements of `src` that have the same index along `dim`.

    An empty group produces 0, or 1 for "mul". `scatter_min` and `scatter_max` also return the first
    position of each value along `dim`, which is `src.size(dim)` if no element of `src` won.

    Parameters
    ----------
    src : Tensor
        The values, of any real dtype.
    index : Tensor of integers
        The group of each element. A 1-D index runs along `dim`, and any other gains trailing axes.
        It is then broadcast to `src`.
    dim : int, default -1
        The axis to reduce.
    out : Tensor, optional
        It is combined with the result in place, and returned. A mean is (old + sum) / count.
    dim_size : int, optional
        The number of groups, unless `out` sets it. The default is the largest index plus one, and
        reading that synchronizes.
    reduce : {"sum", "add", "mul", "mean", "min", "max"}, default "sum"
        The reduction.

    Returns
    -------
    Tensor
        It has the dtype and shape of `src`, but one entry for each group along `dim`.

    Raises
    ------
    InvalidProblemError
        If shapes or devices do not match, or `reduce` is unknown. On the CPU, also if an index is
        out of range. On a GPU that fails a device assertion.
    UnsupportedError
        If an argument is not a tensor, or has the wrong dtype.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.torch_scatter import scatter
    >>> scatter(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([2, 0, 2]))
    tensor([2., 0., 5.])
    """
    return _call("scatter", src, index, out, dim_size, dim, reduce=reduce)[0]


def scatter_sum(
    src: Tensor, index: Tensor, dim: int = -1, out: OptTensor = None, dim_size: int | None = None
) -> Tensor:
    """Sum each group. See `scatter`."""
    return _call("scatter_sum", src, index, out, dim_size, dim)[0]


def scatter_add(
    src: Tensor, index: Tensor, dim: int = -1, out: OptTensor = None, dim_size: int | None = None
) -> Tensor:
    """Sum each group. This is an alias of `scatter_sum`."""
    return _call("scatter_add", src, index, out, dim_size, dim)[0]


def scatter_mul(
    src: Tensor, index: Tensor, dim: int = -1, out: OptTensor = None, dim_size: int | None = None
) -> Tensor:
    """Multiply the elements of each group. See `scatter`."""
    return _call("scatter_mul", src, index, out, dim_size, dim)[0]


def scatter_mean(
    src: Tensor, index: Tensor, dim: int = -1, out: OptTensor = None, dim_size: int | None = None
) -> Tensor:
    """Average each group, rounding integers down. See `scatter`."""
    return _call("scatter_mean", src, index, out, dim_size, dim)[0]


def scatter_min(
    src: Tensor, index: Tensor, dim: int = -1, out: OptTensor = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Return the minimum of each group, and its position. See `scatter`."""
    return _pair(_call("scatter_min", src, index, out, dim_size, dim))


def scatter_max(
    src: Tensor, index: Tensor, dim: int = -1, out: OptTensor = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Return the maximum of each group, and its position. See `scatter`."""
    return _pair(_call("scatter_max", src, index, out, dim_size, dim))
