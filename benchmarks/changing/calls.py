"""Cases that time a single call. Ids are int64 and uniform, with 16 rows to a segment."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric import utils

import shoal
from benchmarks.changing.comparison import Case
from benchmarks.harness.comparison import Call
from benchmarks.harness.peers import with_backward

ROWS_PER_SEGMENT, _K, _ENTRIES = 16, 50, 1000

_Segmented = Callable[[Tensor, Tensor, int], Tensor]


def _ids(rows: int, device: str) -> Tensor:
    return torch.randint(rows // ROWS_PER_SEGMENT, (rows,), device=device)


def _index_add(x: Tensor, ids: Tensor, segments: int) -> Tensor:
    return x.new_zeros((segments, *x.shape[1:])).index_add_(0, ids, x)


_SEGMENTED: dict[str, tuple[_Segmented, str, _Segmented]] = {
    "sum": (shoal.unsorted_segment_sum, "torch.index_add_", _index_add),
    "max": (
        shoal.unsorted_segment_max,
        "PyG scatter",
        lambda x, ids, segments: utils.scatter(x, ids, 0, segments, "max"),
    ),
    "softmax": (
        shoal.unsorted_segment_softmax,
        "PyG softmax",
        lambda x, ids, segments: utils.softmax(x, ids, None, segments),
    ),
}


def segmented(
    op: str, row_shape: tuple[int, ...], gradient: bool, max_rows: int, device: str
) -> Case:
    """Return the case of an unsorted segment operation, with its backward pass if `gradient`."""
    data, grad_output = torch.randn(2, max_rows, *row_shape, device=device)

    def inputs(rows: int) -> tuple[Any, ...]:
        segments = rows // ROWS_PER_SEGMENT
        grad = grad_output[: rows if op == "softmax" else segments]
        return data[:rows], _ids(rows, device), segments, grad

    def prepare(function: _Segmented, x: Tensor, ids: Tensor, segments: int, grad: Tensor) -> Call:
        if not gradient:
            return partial(function, x, ids, segments)
        return with_backward(lambda x: function(x, ids, segments), [x], grad)

    ours, name, theirs = _SEGMENTED[op]
    return Case(inputs, partial(prepare, ours), {name: partial(prepare, theirs)})


def _versus_torch(name: str, inputs: Callable[[int], tuple[Any, ...]], **options: Any) -> Case:
    """Return a case that compares the functions that shoal and torch both call `name`."""
    ours, theirs = (partial(partial, getattr(each, name), **options) for each in (shoal, torch))
    return Case(inputs, ours, {f"torch.{name}": theirs})


def sort(max_rows: int, device: str) -> Case:
    x = torch.randn(2 * max_rows, device=device).unique()  # torch's sort may reorder ties
    x = x[torch.randperm(len(x), device=device)]
    return _versus_torch("sort", lambda rows: (x[:rows],))


def topk(max_rows: int, device: str) -> Case:
    x = torch.randn(max_rows, device=device)
    return _versus_torch("topk", lambda rows: (x[:rows], _K))


def unique(max_rows: int, device: str) -> Case:
    return _versus_torch("unique", lambda rows: (_ids(rows, device),), return_inverse=True)


def search(max_rows: int, device: str) -> Case:
    table, x = (
        torch.randn(_ENTRIES, device=device).sort().values,
        torch.randn(max_rows, device=device),
    )
    return _versus_torch("searchsorted", lambda rows: (table, x[:rows]))
