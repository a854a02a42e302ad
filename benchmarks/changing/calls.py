"""Single calls. Ids are int64, and uniform over a sixteenth as many segments as rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric import utils

import shoal
from benchmarks.changing.race import Case
from benchmarks.peers import differentiated
from benchmarks.race import Call

_ROWS_PER_SEGMENT, _K, _ENTRIES = 16, 50, 1000

_Segmented = Callable[[Tensor, Tensor, int], Tensor]


def _ids(rows: int, device: str) -> Tensor:
    return torch.randint(rows // _ROWS_PER_SEGMENT, (rows,), device=device)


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


def segmented(op: str, row: tuple[int, ...], gradient: bool, most: int, device: str) -> Case:
    """`row` is the shape of one row."""
    data, upstream = torch.randn(2, most, *row, device=device)

    def inputs(rows: int) -> tuple[Any, ...]:
        segments = rows // _ROWS_PER_SEGMENT
        above = upstream[: rows if op == "softmax" else segments]
        return data[:rows], _ids(rows, device), segments, above

    def prepare(function: _Segmented, x: Tensor, ids: Tensor, segments: int, above: Tensor) -> Call:
        if not gradient:
            return partial(function, x, ids, segments)
        return differentiated(lambda x: function(x, ids, segments), [x], above)

    ours, name, theirs = _SEGMENTED[op]
    return Case(inputs, partial(prepare, ours), {name: partial(prepare, theirs)})


def _beside_torch(name: str, inputs: Callable[[int], tuple[Any, ...]], **options: Any) -> Case:
    """shoal's function and torch's of one name."""
    ours, theirs = (partial(partial, getattr(each, name), **options) for each in (shoal, torch))
    return Case(inputs, ours, {f"torch.{name}": theirs})


def sort(most: int, device: str) -> Case:
    x = torch.randn(most, device=device)
    return _beside_torch("sort", lambda rows: (x[:rows],))


def topk(most: int, device: str) -> Case:
    x = torch.randn(most, device=device)
    return _beside_torch("topk", lambda rows: (x[:rows], _K))


def unique(most: int, device: str) -> Case:
    return _beside_torch("unique", lambda rows: (_ids(rows, device),), return_inverse=True)


def search(most: int, device: str) -> Case:
    table, x = torch.randn(_ENTRIES, device=device).sort().values, torch.randn(most, device=device)
    return _beside_torch("searchsorted", lambda rows: (table, x[:rows]))
