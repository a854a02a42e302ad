"""Applies shoal's segment functions to PyG's `index`, `ptr` and `dim`, with PyG's dtypes."""

from collections.abc import Collection
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import Index

import shoal
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.sizes import as_axis, as_size
from shoal._core.symbolic import expect_true
from shoal._interop import as_arrays
from shoal._ops.aggregation.api import aggregate, blocks_for
from shoal._ops.grouping.op import Order, check_ids
from shoal._ops.indexing.api import check_bounds
from shoal._ops.public import internal
from shoal._ops.reading import infer_size
from shoal.compat._functions import SORTED, UNSORTED
from shoal.compat.pyg._reductions import nodes_back, nodes_first


class Segments(NamedTuple):
    """The groups of a call, as yet unchecked. `ids` is PyG's `index`, or its `ptr` for offsets."""

    ids: Tensor
    order: Order
    size: int | None = None
    deterministic: bool | None = None

    @classmethod
    def of(
        cls,
        index: Tensor | None,
        ptr: Tensor | None,
        size: int | None,
        deterministic: bool | None = None,
    ) -> "Segments":
        """Prefer `index`, which unlike `ptr` reveals a row that is in no group."""
        if index is None:
            if ptr is None:
                raise InvalidProblemError("pass index or ptr; neither was given")
            return cls(plain(ptr), "offsets")
        is_sorted = ptr is not None or (isinstance(index, Index) and index.is_sorted)
        return cls(plain(index), "sorted" if is_sorted else "unsorted", size, deterministic)


def plain(index: Tensor) -> Tensor:
    """Unwrap PyG's `Index`, which has no memory of its own."""
    return index.as_tensor() if isinstance(index, Index) else index


def checked(rows: Tensor, ids: Tensor, order: Order, dim_size: int | None) -> tuple[Tensor, int]:
    """Return a checked copy of the index or the offsets, and the number of groups."""
    name = "ptr" if order == "offsets" else "index"
    framework, (rows, ids) = as_arrays(("the input", name), rows, ids)
    check_ids(spec := framework.spec(ids, name), name)
    if order == "offsets":
        if not expect_true(spec.shape[0] > 0):
            raise InvalidProblemError("ptr is empty; S groups need S + 1 boundaries")
        return check_bounds(ids, name, rows.shape[0] + 1, True), spec.shape[0] - 1
    if not expect_true(spec.shape[0] == rows.shape[0]):
        raise InvalidProblemError(
            f"index has {spec.shape[0]} entries, but the input has {rows.shape[0]} along dim"
        )
    if dim_size is None:
        dim_size = infer_size(framework, ids, spec, name, "dim_size")
    size = as_size(dim_size, "dim_size")
    return check_bounds(ids, name, size), size


def _share_ties(
    ops: tuple[str, ...], rows: Tensor, ids: Tensor, order: Order, size: int, deterministic: Any
) -> Tensor:
    """PyG reduces into zeros unless it has only `ptr`, and those count among the ties."""
    result: Tensor = aggregate(ops, rows, (order, ids), size, order != "offsets", deterministic)
    return result


@internal
def _apply_several(
    ops: tuple[str, ...],
    rows: Tensor,
    ids: Tensor,
    order: Order,
    dim_size: int | None,
    deterministic: Any,
) -> Tensor:
    ids, size = checked(rows, ids, order, dim_size)
    return _share_ties(ops, rows, ids, order, size, deterministic)


@internal
def _apply(
    op: str, rows: Tensor, ids: Tensor, order: Order, dim_size: int | None, deterministic: Any
) -> Tensor:
    """Check the ids and apply the segment function `op`, in one traced call."""
    ids, size = checked(rows, ids, order, dim_size)
    if op in ("max", "min") and rows.dtype.is_floating_point:
        return _share_ties((op,), rows, ids, order, size, deterministic)
    options: dict[str, Any] = {}
    if op in ("sum", "prod") and not rows.dtype.is_floating_point:
        if rows.dtype is torch.bool:  # PyTorch adds bools by "or", and multiplies them by "and".
            op, options = ("max", {}) if op == "sum" else ("min", {"fill_value": True})
        else:
            options["dtype"] = rows.dtype  # By default shoal widens integers.
    function = shoal.segment_last if op == "last" else SORTED[op]
    if order == "unsorted" and op != "last":
        function, options["deterministic"] = UNSORTED[op], deterministic
    options["offsets" if order == "offsets" else "segment_ids"] = ids
    result: Tensor = function(rows, num_segments=size, **options)
    return result


def to_rows(x: Tensor, dim: int) -> Tensor:
    """Move the axis `dim` to the front."""
    if not isinstance(x, Tensor):
        raise UnsupportedError(f"the input is a {type(x).__name__}; it must be a tensor")
    if x.ndim and dim in (0, -x.ndim):
        return x
    return nodes_first(x, as_axis(dim, tuple(x.shape), "dim"))


def from_rows(rows: Tensor, dim: int) -> Tensor:
    """Undo `to_rows`. The result is contiguous like PyG's, so that callers can `view` it."""
    return nodes_back(rows, dim).contiguous()


def reduce(op: str, x: Tensor, by: Segments, dim: int) -> Tensor:
    """Reduce groups along `dim`. `op` is "any", or the name of one of shoal's reductions."""
    rows = to_rows(x, dim)
    if op == "any":
        out = _apply("last", rows.detach(), *by)
        # PyG's gradient is that of a sum. An exported program may be asked for it in any run.
        if torch.compiler.is_exporting() and rows.is_floating_point():
            zeros = (rows.detach() - rows).nan_to_num()
            out = out - _apply("sum", zeros, *by._replace(size=out.shape[0]))
        elif rows.requires_grad and torch.is_grad_enabled():
            last, out = out, _apply("sum", rows, *by._replace(size=out.shape[0]))
            with torch.no_grad():
                out.copy_(last)
    elif op == "mean" and not (rows.is_floating_point() or rows.is_complex()):
        sums = _apply("sum", rows, *by)
        ones = rows.new_ones(rows.shape[:1] + (1,) * (rows.ndim - 1))
        out = sums / _apply("sum", ones, *by._replace(size=sums.shape[0])).clamp(min=1)
    else:
        out = _apply(op, rows, *by)
    return from_rows(out, dim)


def reduce_together(ops: Collection[str], x: Tensor, by: Segments, dim: int) -> dict[str, Tensor]:
    """Return at least the reductions `ops`, and "mean" beside "var". Some may be views."""
    blocks, found = blocks_for(ops), {}
    if len(blocks) > 1 and x.is_floating_point():
        parts = (
            _apply_several(blocks, to_rows(x, dim), *by).unflatten(0, (len(blocks), -1)).unbind()
        )
        found = {op: from_rows(part, dim) for op, part in zip(blocks, parts, strict=True)}
    for op in (*blocks, *ops):
        if op not in found:
            found[op] = reduce(op, to_floats(x) if op == "var" else x, by, dim)
    return found


def to_floats(x: Tensor) -> Tensor:
    return x if x.is_floating_point() or x.is_complex() else x.to(torch.get_default_dtype())


def to_scores(x: Tensor) -> Tensor:
    """Cast to the dtype of PyG's softmax, whose `exp` is widened by autocast on a GPU."""
    widens = x.itemsize == 2 and x.is_cuda and torch.is_autocast_enabled("cuda")
    return x.float() if widens else to_floats(x)


def normalize(x: Tensor, by: Segments, dim: int) -> Tensor:
    """Return the softmax of each group along `dim`."""
    return from_rows(_apply("softmax", to_scores(to_rows(x, dim)), *by), dim)


def can_run(x: Tensor, index: Tensor | None, dim: int) -> bool:
    """Return whether shoal takes a call that a converted module could also leave to PyG."""
    return (
        not torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        and (x.is_cuda or x.is_cpu)
        and x.layout is torch.strided
        and not x.is_complex()
        and (index is None or index.shape == (x.shape[dim],))  # PyG broadcasts a single index.
    )
