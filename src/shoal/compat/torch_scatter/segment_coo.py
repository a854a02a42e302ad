"""Reductions and a gather by a sorted index."""

from torch import Tensor

from shoal.compat.torch_scatter._operator import OptTensor, _call, _pair


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: OptTensor = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce groups as `scatter` does, along the last axis of `index`.

    This is fastest if `index` is sorted along that axis, and correct in any order. `reduce` may not
    be "mul". The other parameters, the result and the errors are those of `scatter`.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.torch_scatter import segment_coo
    >>> segment_coo(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([3., 0., 4.])
    """
    return _call("segment_coo", src, index, out, dim_size, reduce=reduce)[0]


def segment_sum_coo(
    src: Tensor, index: Tensor, out: OptTensor = None, dim_size: int | None = None
) -> Tensor:
    """Sum each group. See `segment_coo`."""
    return _call("segment_sum_coo", src, index, out, dim_size)[0]


def segment_add_coo(
    src: Tensor, index: Tensor, out: OptTensor = None, dim_size: int | None = None
) -> Tensor:
    """Sum each group. This is an alias of `segment_sum_coo`."""
    return _call("segment_add_coo", src, index, out, dim_size)[0]


def segment_mean_coo(
    src: Tensor, index: Tensor, out: OptTensor = None, dim_size: int | None = None
) -> Tensor:
    """Average each group, rounding integers down. See `segment_coo`."""
    return _call("segment_mean_coo", src, index, out, dim_size)[0]


def segment_min_coo(
    src: Tensor, index: Tensor, out: OptTensor = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Return the minimum of each group, and its position. See `segment_coo`."""
    return _pair(_call("segment_min_coo", src, index, out, dim_size))


def segment_max_coo(
    src: Tensor, index: Tensor, out: OptTensor = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Return the maximum of each group, and its position. See `segment_coo`."""
    return _pair(_call("segment_max_coo", src, index, out, dim_size))


def gather_coo(src: Tensor, index: Tensor, out: OptTensor = None) -> Tensor:
    """Return the rows of `src` that `index` selects along its last axis. `out` is overwritten."""
    return _call("gather_coo", src, index, out)[0]
