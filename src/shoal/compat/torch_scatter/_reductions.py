"""Reductions of groups, and how each is combined with `out`."""

import torch
from torch import Tensor

import shoal
from shoal.compat.torch_scatter._operands import INTEGERS, Grouping, resized, with_rank
from shoal.compat.torch_scatter._segments import lies_in_rows, segmented


def reduced(op: str, src: Tensor, by: Grouping, positions: bool = False) -> list[Tensor]:
    """The values, then the positions if they are wanted."""
    if positions:
        return segmented(op, src, by, return_indices=True)
    if op == "mean" and src.dtype in INTEGERS:
        return [_mean(src, by, None).to(src.dtype)]
    if _suits_segments(op, src, by):
        return segmented(op, src, by)
    start = src.new_full((), int(op == "prod")).expand(resized(src, by.dim, by.size))
    index, is_neutral = by.broadcast(src.shape), op in ("sum", "prod")
    return [shoal.scatter_reduce(start, by.dim, index, src, op, include_self=is_neutral)]


def _suits_segments(op: str, src: Tensor, by: Grouping) -> bool:
    """A scatter takes `src` and the index as they lie; segments may need either rearranged."""
    if by.dim == 0 and by.ids.dim() == 1:
        return True
    if op in ("min", "max") and src.requires_grad:
        return True  # a scatter's gradient needs its result, which users change in place
    return (by.order != "unsorted" or by.ids.dim() == 1) and lies_in_rows(src, by)


def combined(op: str, src: Tensor, by: Grouping, out: Tensor, positions: bool) -> list[Tensor]:
    """`reduced`, into what `out` holds."""
    if op == "mean":
        return [out.copy_(_mean(src, by, out))]
    if by.order == "unsorted" and not positions:
        shoal.scatter_reduce(out, by.dim, by.broadcast(src.shape), src, op, out=out)
        return [out]
    if op == "sum":
        return [out.add_(reduced(op, src, by)[0])]
    (values, found), length = reduced(op, src, by, positions=True), src.shape[by.dim]
    kept = (found == length) | out.isnan() | (out >= values if op == "max" else out <= values)
    return [out.copy_(torch.where(kept, out, values)), found.masked_fill(kept, length)]


def _mean(src: Tensor, by: Grouping, old: Tensor | None) -> Tensor:
    """(old + sum) / count, in the widened type. Integers are rounded as in torch_scatter."""
    total = reduced("sum", widened(src), by)[0]
    total, counts = total if old is None else total + old, counts_of(src, by).clamp(min=1)
    if src.dtype not in INTEGERS:
        return total / counts
    return total.div(counts, rounding_mode="trunc" if by.order == "offsets" else "floor")


def widened(src: Tensor) -> Tensor:
    """In a type that holds its sums."""
    if src.dtype in INTEGERS:
        return src.long()
    return src.float() if src.dtype in (torch.float16, torch.bfloat16) else src


def counts_of(src: Tensor, by: Grouping) -> Tensor:
    """The sizes of the groups, in a shape that broadcasts to the result."""
    if by.order == "offsets":
        counts = by.ids.diff()
    else:
        lines = Grouping(by.order, by.ids, 0, by.size) if by.ids.dim() == 1 else by
        counts = reduced("sum", torch.ones_like(by.ids, dtype=torch.int64), lines)[0]
    return with_rank(counts, src.dim(), by.dim)
