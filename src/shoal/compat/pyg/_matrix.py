"""A propagation with fixed weights, as a sparse matrix that is stored beside its transpose.

The general derivative reads the edges through their sort by source, and counts degrees every time.
With the transpose, a backward pass is one call. On a small graph, calls dominate a step's time.
"""

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from shoal._core.dtypes import FLOAT32, FLOAT64
from shoal._interop import as_arrays
from shoal._interop.torch.internals import direct_apply
from shoal._ops.graph.op import ADJACENCY, Adjacency
from shoal._ops.indexing.api import check_bounds
from shoal._ops.public import internal
from shoal._ops.segment.op import REDUCE, Op, Reduce
from shoal._ops.segment.reduce import reduce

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
    """Return the outputs of the `Adjacency` primitive."""
    framework, inputs = as_arrays(("targets", "sources"), targets, sources)
    params = Adjacency(op, num_sources, num_targets, FLOAT64 if is_double else FLOAT32, loops)
    return tuple(framework.apply(ADJACENCY, params, inputs, True))


@internal
def multiply(
    x: Tensor, op: Op, size: int, ids: Tensor, rows: Tensor, weights: Tensor | None
) -> Tensor:
    """Multiply a `Matrix`, passed as its fields, by `x`. This has the general derivative."""
    framework, _ = as_arrays(("x", "edge_index"), x, ids)
    params, inputs = Reduce(op, "sorted", size, fill=0), (x, ids, rows, weights)
    out: Tensor = framework.apply(REDUCE, params, inputs, True)[0]
    return out


@internal
def multiply_once(x: Tensor, op: Op, size: int, sources: Tensor, targets: Tensor) -> Tensor:
    """Check, sort and reduce in one call, which costs the host less than building a `Matrix`."""
    as_arrays(("x", "edge_index"), x, targets)
    rows = check_bounds(sources, "edge_index", x.shape[0])
    ids = check_bounds(targets, "edge_index", size)
    out: Tensor = reduce(op, x, ("unsorted", ids), size, rows, None)
    return out


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrices: tuple[Matrix, Matrix]) -> Tensor:
        matrix, ctx.transpose = matrices
        return multiply(x, *matrix)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return multiply(gradient, *ctx.transpose), None


# This is `multiply`, given a matrix and its transpose. It does not support `torch.func`.
product = direct_apply(_Product)
