"""The softmax, logsumexp and standard deviation of groups."""

import torch
from torch import Tensor

import shoal
from shoal.compat.torch_scatter._operands import Grouping
from shoal.compat.torch_scatter._reductions import counts_of, reduced, widened
from shoal.compat.torch_scatter._segments import segmented

# Up to this size a logsumexp is rounded as `torch.logsumexp` is, for those who compare them by ==.
# shoal's own rounds once, and is several times faster.
STEPWISE_ELEMENTS = 4096


def normalised(op: str, src: Tensor, by: Grouping) -> Tensor:
    """Autograd saves shoal's result, and torch_scatter's may be changed in place."""
    result = segmented(op, src, by)[0]
    return result.clone() if result.requires_grad else result


def logsumexp(src: Tensor, by: Grouping, out: Tensor | None) -> Tensor:
    if out is None and (torch.compiler.is_compiling() or src.numel() > STEPWISE_ELEMENTS):
        return segmented("logsumexp", src, by)[0]
    return _stepwise(src, by, out)


def _stepwise(src: Tensor, by: Grouping, out: Tensor | None) -> Tensor:
    """The maximum plus the logarithm of the shifted sum, rounded at each step."""
    index = by.broadcast(src.shape)
    if out is None:
        peaks = reduced("max", src.detach(), by)[0]
    else:
        peaks = shoal.scatter_reduce(out.detach(), by.dim, index, src.detach(), "max")
    shifts = widened(peaks).nan_to_num()
    terms = _exponentials(src - shoal.gather(shifts, by.dim, index))
    if out is None:
        totals = reduced("sum", terms, by)[0]
    else:
        totals = shoal.scatter_add(_exponentials(out - shifts), by.dim, index, terms)
    result = totals.masked_fill(totals == 0, 1).log() + peaks
    return result.to(src.dtype) if out is None else out.copy_(result)


def _exponentials(shifted: Tensor) -> Tensor:
    """In place. Only an infinity is positive, and it must not overflow."""
    return shifted.masked_fill_(shifted > 0, 0).exp_()


def std(src: Tensor, by: Grouping, out: Tensor | None, correction: int) -> Tensor:
    """What `out` holds joins the squared deviations. As in shoal, the root has no gradient at 0.

    The variance is float64, since it may not fit a type that holds its root.
    """
    if out is None:
        return segmented("std", src, by, correction=correction)[0]
    variance = segmented("var", src.double(), by, correction=correction)[0]
    counts = counts_of(src, by)
    variance = variance + out.double() / (counts - correction).clamp(min=1)
    rootless = (counts == 0) | (variance == 0)
    deviation = variance.masked_fill(rootless, 1).sqrt().masked_fill(rootless, 0)
    return out.copy_(torch.where(counts == 0, out, deviation))
