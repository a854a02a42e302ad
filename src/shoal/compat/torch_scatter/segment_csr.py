"""Reductions and a gather by the boundaries between groups."""

from torch import Tensor

from shoal.compat.torch_scatter._operator import _call, _pair


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduce the rows of `src` between each offset and the next. Otherwise as `segment_coo`.

    Args:
        indptr: Offsets that do not decrease along its last axis, which is the axis of `src` that
            is reduced. Leading axes of size one are broadcast.
        out: Overwritten, and returned.
    """
    return _call("segment_csr", src, indptr, out, reduce=reduce)[0]


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Sum each group. See `segment_csr`."""
    return _call("segment_sum_csr", src, indptr, out)[0]


def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Another name for `segment_sum_csr`."""
    return _call("segment_add_csr", src, indptr, out)[0]


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Average each group, rounding integers towards 0. See `segment_csr`."""
    return _call("segment_mean_csr", src, indptr, out)[0]


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The least value of each group, and its position. See `segment_csr`."""
    return _pair(_call("segment_min_csr", src, indptr, out))


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The greatest value of each group, and its position. See `segment_csr`."""
    return _pair(_call("segment_max_csr", src, indptr, out))


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeat each row of `src` from its offset to the next.

    Args:
        out: Overwritten between the offsets, and returned. Without it the result starts as zeros
            and ends at the last offset, and reading that synchronises.
    """
    return _call("gather_csr", src, indptr, out)[0]
