"""A propagation with fixed weights, as a sparse matrix that is stored beside its transpose.

The general derivative reads the edges through their sort by source, and counts degrees each time.
With the transpose at hand a backward pass is one call, which decides a step on a small graph.
"""

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from shoal._core.dtypes import FLOAT32, FLOAT64
from shoal._interop import as_arrays
from shoal._interop.torch.internals import direct_apply
from shoal._ops.graph.op import ADJACENCY, Adjacency
from shoal._ops.public import internal
from shoal._ops.segment.op import REDUCE, Op, Reduce

Propagation = Literal["sum", "mean", "gcn"]


class Matrix(NamedTuple):
    """The sum or the mean of `x[rows] * weights` in `size` segments, by sorted `ids`."""

    op: Op
    size: int
    ids: Tensor
    rows: Tensor
    weights: Tensor | None = None


@internal
def adjacency(
    targets: Tensor,
    sources: Tensor,
    op: Propagation,
    num_sources: int,
    num_targets: int,
    is_double: bool,
    loops: bool,
) -> tuple[Tensor, ...]:
    """The outputs of `Adjacency`."""
    framework, inputs = as_arrays(("targets", "sources"), targets, sources)
    params = Adjacency(op, num_sources, num_targets, FLOAT64 if is_double else FLOAT32, loops)
    return tuple(framework.apply(ADJACENCY, params, inputs, True))


@internal
def multiply(
    x: Tensor, op: Op, size: int, ids: Tensor, rows: Tensor, weights: Tensor | None
) -> Tensor:
    """The product of a `Matrix` and `x`, with the general derivative."""
    framework, _ = as_arrays(("x", "edge_index"), x, ids)
    params, inputs = Reduce(op, "sorted", size, fill=0), (x, ids, rows, weights)
    table: Tensor = framework.apply(REDUCE, params, inputs, True)[0]
    return table


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrices: tuple[Matrix, Matrix]) -> Tensor:
        matrix, ctx.transpose = matrices
        return multiply(x, *matrix)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return multiply(gradient, *ctx.transpose), None


# `multiply`, given a matrix and its transpose. `Function.apply` adds only `torch.func`.
product = direct_apply(_Product)
