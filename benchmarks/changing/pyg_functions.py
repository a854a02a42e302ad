"""Cases that time shoal's versions of PyG's functions and aggregations against PyG's own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn, utils

from benchmarks.changing.calls import ROWS_PER_SEGMENT
from benchmarks.changing.comparison import Case
from benchmarks.harness.comparison import Call
from benchmarks.harness.peers import with_backward
from shoal.compat import pyg
from shoal.compat.pyg import aggr

_WIDTH, _HEADS = 64, 8
_PNA = ["mean", "min", "max", "std"], ["identity", "amplification", "attenuation"]

_Grouped = Callable[[Tensor, Tensor, int], Tensor]


def _with_gradient(
    ours: _Grouped,
    theirs: _Grouped,
    row_shape: tuple[int, ...],
    max_rows: int,
    device: str,
    is_sorted: bool = False,
) -> Case:
    """Time two functions of rows, a uniform index and a number of groups, and their gradients."""
    data = torch.randn(max_rows, *row_shape, device=device)

    def inputs(rows: int) -> tuple[Any, ...]:
        groups = rows // ROWS_PER_SEGMENT
        index = torch.randint(groups, (rows,), device=device)
        arguments = data[:rows], index.sort().values if is_sorted else index, groups
        return *arguments, torch.randn_like(theirs(*arguments))

    def prepare(function: _Grouped, x: Tensor, index: Tensor, groups: int, grad: Tensor) -> Call:
        return with_backward(lambda x: function(x, index, groups), [x], grad)

    return Case(inputs, partial(prepare, ours), {"PyG": partial(prepare, theirs)})


def scatter(reduce: str, max_rows: int, device: str) -> Case:
    def call(library: Any, x: Tensor, index: Tensor, groups: int) -> Any:
        return library.scatter(x, index, 0, groups, reduce)

    return _with_gradient(partial(call, pyg), partial(call, utils), (_WIDTH,), max_rows, device)


def softmax(max_rows: int, device: str) -> Case:
    def call(library: Any, x: Tensor, index: Tensor, groups: int) -> Any:
        return library.softmax(x, index, None, groups)

    return _with_gradient(partial(call, pyg), partial(call, utils), (_HEADS,), max_rows, device)


def to_dense_batch(max_rows: int, device: str) -> Case:
    def call(library: Any, x: Tensor, batch: Tensor, graphs: int) -> Any:
        return library.to_dense_batch(x, batch, batch_size=graphs)[0]

    functions = partial(call, pyg), partial(call, utils)
    return _with_gradient(*functions, (_WIDTH,), max_rows, device, is_sorted=True)


def global_mean_pool(max_rows: int, device: str) -> Case:
    functions = pyg.global_mean_pool, nn.global_mean_pool
    return _with_gradient(*functions, (_WIDTH,), max_rows, device, is_sorted=True)


def pna(max_rows: int, device: str) -> Case:
    """Time the aggregation of `PNAConv`, on messages of one tower."""

    def bind(library: Any) -> _Grouped:
        module = library.DegreeScalerAggregation(*_PNA, torch.ones(2 * ROWS_PER_SEGMENT)).to(device)
        return lambda x, index, groups: module(x, index, dim_size=groups, dim=0)

    return _with_gradient(bind(aggr), bind(nn), (1, _WIDTH), max_rows, device)


def coalesce(max_rows: int, device: str) -> Case:
    weights = torch.randn(max_rows, device=device)

    def inputs(edges: int) -> tuple[Any, ...]:
        nodes = edges // ROWS_PER_SEGMENT
        return torch.randint(nodes, (2, edges), device=device), weights[:edges], nodes

    return Case(inputs, partial(partial, pyg.coalesce), {"PyG": partial(partial, utils.coalesce)})
