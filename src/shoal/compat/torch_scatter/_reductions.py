"""Reductions and statistics of groups, and how each is combined with `out`."""

import torch
from torch import Tensor

import shoal
from shoal._interop.torch.internals import may_need_grad
from shoal.compat.torch_scatter._operands import INTEGERS, Grouping, with_rank, with_size
from shoal.compat.torch_scatter._segments import apply_op, avoids_transpose

# Up to this size, logsumexp rounds at each step as `torch.logsumexp` does, so that tests which
# compare the two with == pass. shoal's own kernel rounds once, and is several times faster.
STEPWISE_ELEMENTS = 4096


def reduce_groups(op: str, src: Tensor, by: Grouping, positions: bool = False) -> list[Tensor]:
    """Return the value of each group, followed by its position if `positions` is set."""
    if positions:
        return apply_op(op, src, by, return_indices=True)
    if op == "mean" and src.dtype in INTEGERS:
        return [_mean(src, by, None).to(src.dtype)]
    if _suits_segments(op, src, by):
        return apply_op(op, src, by)
    start = src.new_full((), int(op == "prod")).expand(with_size(src, by.dim, by.size))
    index, is_neutral = by.broadcast(src.shape), op in ("sum", "prod")
    return [shoal.scatter_reduce(start, by.dim, index, src, op, include_self=is_neutral)]


def _suits_segments(op: str, src: Tensor, by: Grouping) -> bool:
    """Choose between segment functions, which may need a copy, and a strided scatter."""
    if by.dim == 0 and by.ids.dim() == 1:
        return True
    if op in ("min", "max") and may_need_grad(src):
        return True  # A scatter's gradient needs its result, which users may change in place.
    return (by.order != "unsorted" or by.ids.dim() == 1) and avoids_transpose(src, by)


def reduce_into(op: str, src: Tensor, by: Grouping, out: Tensor, positions: bool) -> list[Tensor]:
    """Combine the result of `reduce_groups` with the old values of `out`, in place."""
    if op == "mean":
        return [out.copy_(_mean(src, by, out))]
    if by.order == "unsorted" and not positions:
        shoal.scatter_reduce(out, by.dim, by.broadcast(src.shape), src, op, out=out)
        return [out]
    if op == "sum":
        return [out.add_(reduce_groups(op, src, by)[0])]
    (values, found), length = reduce_groups(op, src, by, positions=True), src.shape[by.dim]
    kept = (found == length) | out.isnan() | (out >= values if op == "max" else out <= values)
    return [out.copy_(torch.where(kept, out, values)), found.masked_fill(kept, length)]


def _mean(src: Tensor, by: Grouping, old: Tensor | None) -> Tensor:
    """Return (old + sum) / count, in the widened dtype. Integers round as in torch_scatter."""
    total = reduce_groups("sum", widen(src), by)[0]
    total, counts = total if old is None else total + old, group_sizes(src, by).clamp(min=1)
    if src.dtype not in INTEGERS:
        return total / counts
    return total.div(counts, rounding_mode="trunc" if by.order == "offsets" else "floor")


def widen(src: Tensor) -> Tensor:
    """Cast `src` to a dtype that can hold its sums."""
    if src.dtype in INTEGERS:
        return src.long()
    return src.float() if src.dtype in (torch.float16, torch.bfloat16) else src


def group_sizes(src: Tensor, by: Grouping) -> Tensor:
    """Return the sizes of the groups, in a shape that broadcasts to the result."""
    if by.order == "offsets":
        counts = by.ids.diff()
    else:
        slices = Grouping(by.order, by.ids, 0, by.size) if by.ids.dim() == 1 else by
        counts = reduce_groups("sum", torch.ones_like(by.ids, dtype=torch.int64), slices)[0]
    return with_rank(counts, src.dim(), by.dim)


def softmax(op: str, src: Tensor, by: Grouping) -> Tensor:
    """Return a softmax or its logarithm. Autograd saves it, so users get a copy to change."""
    result = apply_op(op, src, by)[0]
    return result.clone() if may_need_grad(result) else result


def logsumexp(src: Tensor, by: Grouping, out: Tensor | None) -> Tensor:
    if out is None and (torch.compiler.is_compiling() or src.numel() > STEPWISE_ELEMENTS):
        return apply_op("logsumexp", src, by)[0]
    # Add the maximum to the logarithm of the shifted sum, rounding at each step.
    index = by.broadcast(src.shape)
    if out is None:
        peaks = reduce_groups("max", src.detach(), by)[0]
    else:
        peaks = shoal.scatter_reduce(out.detach(), by.dim, index, src.detach(), "max")
    shifts = widen(peaks).nan_to_num()
    terms = _exponentials(src - shoal.gather(shifts, by.dim, index))
    if out is None:
        totals = reduce_groups("sum", terms, by)[0]
    else:
        totals = shoal.scatter_add(_exponentials(out - shifts), by.dim, index, terms)
    result = totals.masked_fill(totals == 0, 1).log() + peaks
    return result.to(src.dtype) if out is None else out.copy_(result)


def _exponentials(shifted: Tensor) -> Tensor:
    """Exponentiate in place. Only an infinity can be positive, and it must not overflow."""
    return shifted.masked_fill_(shifted > 0, 0).exp_()


def std(src: Tensor, by: Grouping, out: Tensor | None, correction: int) -> Tensor:
    """Return standard deviations. The old values of `out` are added to the squared deviations.

    As in shoal, the gradient at 0 is 0. The variance is float64, because it may overflow a dtype
    that can hold its square root.
    """
    if out is None:
        return apply_op("std", src, by, correction=correction)[0]
    variance = apply_op("var", src.double(), by, correction=correction)[0]
    counts = group_sizes(src, by)
    variance = variance + out.double() / (counts - correction).clamp(min=1)
    is_zero = (counts == 0) | (variance == 0)
    deviation = variance.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0)
    return out.copy_(torch.where(counts == 0, out, deviation))
