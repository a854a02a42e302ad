"""Reductions and a gather by CSR offsets."""

from torch import Tensor

from shoal.compat.torch_scatter._operator import OptTensor, _call, _pair


def segment_csr(src: Tensor, indptr: Tensor, out: OptTensor = None, reduce: str = "sum") -> Tensor:
    """Reduce the rows of `src` between each offset and the next.

    The result and the errors are those of `scatter`.

    Parameters
    ----------
    src, reduce
        As in `segment_coo`.
    indptr : Tensor of integers
        Offsets that do not decrease along its last axis, which is the axis of `src` that is
        reduced. Leading axes of size one are broadcast.
    out : Tensor, optional
        It is overwritten and returned.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.torch_scatter import segment_csr
    >>> segment_csr(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([0, 2, 2, 3]))
    tensor([3., 0., 4.])
    """
    return _call("segment_csr", src, indptr, out, reduce=reduce)[0]


def segment_sum_csr(src: Tensor, indptr: Tensor, out: OptTensor = None) -> Tensor:
    """Sum each group. See `segment_csr`."""
    return _call("segment_sum_csr", src, indptr, out)[0]


def segment_add_csr(src: Tensor, indptr: Tensor, out: OptTensor = None) -> Tensor:
    """Sum each group. This is an alias of `segment_sum_csr`."""
    return _call("segment_add_csr", src, indptr, out)[0]


def segment_mean_csr(src: Tensor, indptr: Tensor, out: OptTensor = None) -> Tensor:
    """Average each group, rounding integers toward 0. See `segment_csr`."""
    return _call("segment_mean_csr", src, indptr, out)[0]


def segment_min_csr(src: Tensor, indptr: Tensor, out: OptTensor = None) -> tuple[Tensor, Tensor]:
    """Return the minimum of each group, and its position. See `segment_csr`."""
    return _pair(_call("segment_min_csr", src, indptr, out))


def segment_max_csr(src: Tensor, indptr: Tensor, out: OptTensor = None) -> tuple[Tensor, Tensor]:
    """Return the maximum of each group, and its position. See `segment_csr`."""
    return _pair(_call("segment_max_csr", src, indptr, out))


def gather_csr(src: Tensor, indptr: Tensor, out: OptTensor = None) -> Tensor:
    """Repeat each row of `src` from its offset to the next. See `segment_csr`.

    `out` is overwritten between the offsets, and returned. Without it, the result starts as zeros
    and ends at the last offset, and reading that offset synchronizes.
    """
    return _call("gather_csr", src, indptr, out)[0]
