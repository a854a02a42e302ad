"""Finds the implementation of each public function, and applies it to the arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

import shoal
from shoal._core.errors import InvalidProblemError, ShoalError, prefix_error
from shoal.compat._sizes import max_plus_one
from shoal.compat.torch_scatter import _operands, _reductions
from shoal.compat.torch_scatter._operands import Grouping, Order, out_size, with_size
from shoal.compat.torch_scatter._segments import broadcast_rows, reduce_rows

_SORTED_OPS = {"sum": "sum", "add": "sum", "mean": "mean", "min": "min", "max": "max"}
_OPS = {"unsorted": {**_SORTED_OPS, "mul": "prod"}, "sorted": _SORTED_OPS, "offsets": _SORTED_OPS}
_BOOL_OPS = {"sum": "max", "prod": "min"}  # PyTorch adds bools by "or" and multiplies by "and".


class _Arguments(NamedTuple):
    src: Tensor
    index_or_indptr: Tensor
    out: Tensor | None
    dim_size: int | None
    dim: int
    reduce: str
    unbiased: bool


def _is_common_case(order: Order, src: Tensor, index: Tensor, dim: int) -> bool:
    """Return whether `reduce_rows` accepts these arguments unchanged."""
    shape = src.shape
    if not (shape and index.ndim == 1 and src.is_floating_point()):
        return False
    if order == "offsets":
        return index.shape[0] > 0
    is_first = order == "sorted" or (type(dim) is int and dim in (0, -len(shape)))
    return is_first and index.shape[0] == shape[0]


def _reduction(order: Order, named: str, given: _Arguments) -> list[Tensor]:
    """Reduce groups. `named` is the reduction in the function's name, if it has one."""
    src, index, out, dim_size, dim, reduce, _ = given
    ops, reduce, positions = _OPS[order], named or reduce, named in ("min", "max")
    if not isinstance(reduce, str) or reduce not in ops:
        raise InvalidProblemError(f"reduce is {reduce!r}; it must be one of {', '.join(ops)}")
    if out is None and _is_common_case(order, src, index, dim):
        size = 0 if order == "offsets" else _operands.number_of_groups(index, dim_size)
        result = reduce_rows(src, index, order, ops[reduce], size, positions)
        return list(result) if positions else [result]
    if order == "offsets":
        by = _operands.by_offsets(src, index)
        if out is not None:
            out_size(out, src, by.dim, by.size)
        by = by.checked(src.shape[by.dim])
    else:
        by = _operands.by_index(order, src, index, dim, out, dim_size)
    op = ops[reduce]
    if src.dtype is torch.bool and op in _BOOL_OPS:
        if op == "prod" and out is None:
            out = src.new_ones(with_size(src, by.dim, by.size))
        op = _BOOL_OPS[op]
    if out is None:
        return _reductions.reduce_groups(op, src, by, positions)
    if order != "offsets":
        return _reductions.reduce_into(op, src, by, out, positions)
    results = _reductions.reduce_groups(op, src, by, positions)
    return [out.copy_(results[0]), *results[1:]]


def _statistic(order: Order, op: str, given: _Arguments) -> list[Tensor]:
    src, index, out, dim_size, dim, _, unbiased = given
    if not src.is_floating_point():
        # torch_scatter also raises a ValueError.
        if op != "std" or out is not None or src.is_complex():
            raise InvalidProblemError(f"src has type {src.dtype}; it must be of floats")
        src = src.to(torch.get_default_dtype())
    by = _operands.by_index(order, src, index, dim, out, dim_size)
    if op == "std":
        return [_reductions.std(src, by, out, 1 if unbiased else 0)]
    if op == "logsumexp":
        return [_reductions.logsumexp(src, by, out)]
    return [_reductions.softmax(op, src, by)]


def _gather(order: Order, _: str, given: _Arguments) -> list[Tensor]:
    src, index, out = given[:3]
    is_common_case = out is None and index.ndim == 1 and src.ndim > 0 and src.is_floating_point()
    if order == "offsets":
        by = _operands.by_offsets(src, index)
        length = _length(src, by, out)
        if is_common_case:
            return [broadcast_rows(src, by.ids, True, length)]
        index = _ids_from_offsets(by, length)
    elif is_common_case:
        return [broadcast_rows(src, index, False, index.shape[0])]
    dim = _operands.last_axis(src, index, "index")
    shape = with_size(src, dim, index.shape[-1])
    ids, size = _operands.ids_for(shape, index, dim), src.shape[dim]
    if out is not None:
        out_size(out, src, dim, shape[dim])
    checked = ids if order == "offsets" else _operands.checked_copy(ids, "index", size)
    by = Grouping(order, checked, dim, size)
    result: Tensor = shoal.gather(src, dim, by.broadcast(shape))
    if out is not None and order == "offsets":  # Rows outside the offsets keep their values.
        inside = by._replace(ids=(ids >= 0) & (ids < size))
        result = result.where(inside.broadcast(shape), out)
    return [result if out is None else out.copy_(result)]


def _length(src: Tensor, by: Grouping, out: Tensor | None) -> int:
    """Return the number of rows in the result of `gather_csr`."""
    if src.shape[by.dim] != by.size:
        raise InvalidProblemError(
            f"indptr bounds {by.size} groups, but src has size {src.shape[by.dim]} on axis "
            f"{by.dim}; it must have one row for each"
        )
    if out is None:
        length: int = torch.sym_max(max_plus_one(by.ids[..., -1], "indptr", "out") - 1, 0)
        return length
    return out_size(out, src, by.dim)


def _ids_from_offsets(by: Grouping, length: int) -> Tensor:
    """Return the group of each row. A row outside the offsets gets an id that is out of range."""
    offsets = by.checked(length).ids.long()
    zeros = offsets.new_zeros(()).expand(with_size(offsets, by.dim, length + 1))
    starting: Tensor = shoal.scatter_add(zeros, by.dim, offsets, torch.ones_like(offsets))
    return starting[..., :length].cumsum(-1).sub_(1)


_Body = Callable[[Order, str, _Arguments], list[Tensor]]
_PATTERNS: dict[Order, str] = {
    "unsorted": "scatter{}",
    "sorted": "segment{}_coo",
    "offsets": "segment{}_csr",
}
# The keys are the names of the public functions, which saved TorchScript files contain.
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


def dispatch(function: str, *arguments: Any) -> list[Tensor]:
    """Run the public `function` on `_Arguments`. Return its values, and then any positions."""
    (body, order, op), given = _FUNCTIONS[function], _Arguments(*arguments)
    name = "indptr" if order == "offsets" else "index"
    try:
        _operands.check_tensors(given.src, given.index_or_indptr, name, given.out)
        return body(order, op, given)
    except ShoalError as error:
        prefix_error(error, function)
        raise
