"""Reductions and a gather by a sorted index."""

from torch import Tensor

from shoal.compat.torch_scatter._operator import _call, _pair


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`scatter` along the last axis of `index`, on which that is best sorted.

    Args:
        reduce: "sum", "add", "mean", "min" or "max".
    """
    return _call("segment_coo", src, index, out, dim_size, reduce=reduce)[0]


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Sum each group. See `segment_coo`."""
    return _call("segment_sum_coo", src, index, out, dim_size)[0]


def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Another name for `segment_sum_coo`."""
    return _call("segment_add_coo", src, index, out, dim_size)[0]


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Average each group, rounding integers down. See `segment_coo`."""
    return _call("segment_mean_coo", src, index, out, dim_size)[0]


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """The least value of each group, and its position. See `segment_coo`."""
    return _pair(_call("segment_min_coo", src, index, out, dim_size))


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """The greatest value of each group, and its position. See `segment_coo`."""
    return _pair(_call("segment_max_coo", src, index, out, dim_size))


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """The rows of `src` that `index` names along its last axis. `out` is overwritten."""
    return _call("gather_coo", src, index, out)[0]
