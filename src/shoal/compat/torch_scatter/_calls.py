"""What each function does with its arguments."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

import shoal
from shoal._core.errors import InvalidProblemError, ShoalError, prefix_error
from shoal.compat.torch_scatter._operands import (
    Grouping,
    Order,
    by_index,
    by_offsets,
    check_tensors,
    ids_for,
    in_range,
    last_axis,
    number_of_groups,
    past_greatest,
    resized,
    size_of,
)
from shoal.compat.torch_scatter._reductions import combined, reduced
from shoal.compat.torch_scatter._segments import reduce_rows, spread_rows
from shoal.compat.torch_scatter._statistics import logsumexp, normalised, std

_SORTED_OPS = {"sum": "sum", "add": "sum", "mean": "mean", "min": "min", "max": "max"}
_OPS = {"unsorted": {**_SORTED_OPS, "mul": "prod"}, "sorted": _SORTED_OPS, "offsets": _SORTED_OPS}
_OF_BOOLS = {"sum": "max", "prod": "min"}  # PyTorch adds them by "or", and multiplies by "and"


class _Arguments(NamedTuple):
    src: Tensor
    index_or_indptr: Tensor
    out: Tensor | None
    dim_size: int | None
    dim: int
    reduce: str
    unbiased: bool


def _groups_rows(order: Order, src: Tensor, index: Tensor, dim: int) -> bool:
    """Whether `reduce_rows` takes these as they are."""
    shape = src.shape
    if not (shape and index.ndim == 1 and src.is_floating_point()):
        return False
    if order == "offsets":
        return index.shape[0] > 0
    is_first = order == "sorted" or (type(dim) is int and dim in (0, -len(shape)))
    return is_first and index.shape[0] == shape[0]


def _reduction(order: Order, named: str, given: _Arguments) -> list[Tensor]:
    """`named` is the reducer in the function's name, if it has one."""
    src, index, out, dim_size, dim, reduce, _ = given
    ops, reduce, positions = _OPS[order], named or reduce, named in ("min", "max")
    if not isinstance(reduce, str) or reduce not in ops:
        raise InvalidProblemError(f"reduce is {reduce!r}; it must be one of {', '.join(ops)}")
    if out is None and _groups_rows(order, src, index, dim):
        size = 0 if order == "offsets" else number_of_groups(index, dim_size)
        result = reduce_rows(src, index, order, ops[reduce], size, positions)
        return list(result) if positions else [result]
    if order == "offsets":
        by = by_offsets(src, index)
        if out is not None:
            size_of(out, src, by.dim, by.size)
        by = by.within(src.shape[by.dim])
    else:
        by = by_index(order, src, index, dim, out, dim_size)
    op = ops[reduce]
    if src.dtype is torch.bool and op in _OF_BOOLS:
        if op == "prod" and out is None:
            out = src.new_ones(resized(src, by.dim, by.size))
        op = _OF_BOOLS[op]
    if out is None:
        return reduced(op, src, by, positions)
    if order != "offsets":
        return combined(op, src, by, out, positions)
    results = reduced(op, src, by, positions)
    return [out.copy_(results[0]), *results[1:]]


def _statistic(order: Order, op: str, given: _Arguments) -> list[Tensor]:
    src, index, out, dim_size, dim, _, unbiased = given
    if not src.is_floating_point():
        if op != "std" or out is not None:  # a ValueError, as in torch_scatter
            raise InvalidProblemError(f"src has type {src.dtype}; it must be of floats")
        src = src.to(torch.get_default_dtype())
    by = by_index(order, src, index, dim, out, dim_size)
    if op == "std":
        return [std(src, by, out, 1 if unbiased else 0)]
    return [logsumexp(src, by, out) if op == "logsumexp" else normalised(op, src, by)]


def _gather(order: Order, _: str, given: _Arguments) -> list[Tensor]:
    src, index, out = given[:3]
    spreads = out is None and index.ndim == 1 and src.ndim > 0 and src.is_floating_point()
    if order == "offsets":
        by = by_offsets(src, index)
        length = _length(src, by, out)
        if spreads:
            return [spread_rows(src, by.ids, True, length)]
        index = _labels(by, length)
    elif spreads:
        return [spread_rows(src, index, False, index.shape[0])]
    dim = last_axis(src, index, "index")
    shape = resized(src, dim, index.shape[-1])
    ids, size = ids_for(shape, index, dim), src.shape[dim]
    if out is not None:
        size_of(out, src, dim, shape[dim])
    by = Grouping(order, ids if order == "offsets" else in_range(ids, "index", size), dim, size)
    result: Tensor = shoal.gather(src, dim, by.broadcast(shape))
    if out is not None and order == "offsets":  # rows outside the offsets keep their values
        inside = by._replace(ids=(ids >= 0) & (ids < size))
        result = result.where(inside.broadcast(shape), out)
    return [result if out is None else out.copy_(result)]


def _length(src: Tensor, by: Grouping, out: Tensor | None) -> int:
    """The number of rows that a gather by offsets gives."""
    if src.shape[by.dim] != by.size:
        raise InvalidProblemError(
            f"indptr bounds {by.size} groups, but src has size {src.shape[by.dim]} on axis "
            f"{by.dim}; it must have one row for each"
        )
    if out is None:
        return max(past_greatest(by.ids[..., -1], "indptr", "out") - 1, 0)
    return size_of(out, src, by.dim)


def _labels(by: Grouping, length: int) -> Tensor:
    """The group of each row between the offsets. That of any other is out of range."""
    offsets = by.within(length).ids.long()
    zeros = offsets.new_zeros(()).expand(resized(offsets, by.dim, length + 1))
    starting: Tensor = shoal.scatter_add(zeros, by.dim, offsets, torch.ones_like(offsets))
    return starting[..., :length].cumsum(-1).sub_(1)


_Body = Callable[[Order, str, _Arguments], list[Tensor]]
_PATTERNS: dict[Order, str] = {
    "unsorted": "scatter{}",
    "sorted": "segment{}_coo",
    "offsets": "segment{}_csr",
}
_FUNCTIONS: dict[str, tuple[_Body, Order, str]] = {
    **{
        pattern.format(reduce and f"_{reduce}"): (_reduction, order, reduce)
        for order, pattern in _PATTERNS.items()
        for reduce in ("", *_OPS[order])
    },
    **{
        f"scatter_{op}": (_statistic, "unsorted", op)
        for op in ("softmax", "log_softmax", "logsumexp", "std")
    },
    "gather_coo": (_gather, "sorted", ""),
    "gather_csr": (_gather, "offsets", ""),
}


def serve(
    function: str,
    src: Tensor,
    index: Tensor,
    out: Tensor | None,
    dim_size: int | None,
    dim: int,
    reduce: str,
    unbiased: bool,
) -> list[Tensor]:
    """The values that the public `function` gives, then any positions."""
    body, order, op = _FUNCTIONS[function]
    try:
        check_tensors(src, index, "indptr" if order == "offsets" else "index", out)
        return body(order, op, _Arguments(src, index, out, dim_size, dim, reduce, unbiased))
    except ShoalError as error:
        prefix_error(error, function)
        raise
