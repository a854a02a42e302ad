"""How shoal and each peer pass messages. What is outside the returned call is not timed."""

import functools
import importlib
import math
import warnings
from typing import Any

import numpy as np
import torch

from benchmarks.inputs import offsets_of
from benchmarks.messages.problem import Graph
from benchmarks.peers import (
    differentiated,
    jitted_with_gradient,
    require,
    require_short_segments,
    view,
)
from benchmarks.race import Call, Contender


def _shoal(shoal: Any, case: Graph) -> Call:
    problem, ids, sources = case.problem, case.ids, case.sources
    function = getattr(shoal, f"segment_{problem.op}")
    if problem.grouped:
        ids, sources = (shoal.group(end, problem.nodes) for end in (ids, sources))

    def reduce(x: torch.Tensor, weights: torch.Tensor | None = None) -> Any:
        return function(x, ids, problem.nodes, rows=sources, weights=weights)

    return differentiated(reduce, case.inputs, case.upstream)


def _compressed(case: Graph, transposed: bool = False) -> tuple[torch.Tensor, ...]:
    """New arrays of the offsets, the columns and the values of the graph's CSR matrix."""
    rows, columns = (case.sources, case.ids) if transposed else (case.ids, case.sources)
    order = rows.argsort(stable=True)
    values = case.data.new_ones(len(order)) if case.weights is None else case.weights[order]
    return offsets_of(rows, case.problem.nodes), columns[order], values


def _matrix(case: Graph, transposed: bool = False) -> torch.Tensor:
    offsets, columns, values = _compressed(case, transposed)
    shape = (case.problem.nodes,) * 2
    with warnings.catch_warnings(action="ignore"):  # that the format is in beta
        return torch.sparse_csr_tensor(offsets, columns, values, shape, check_invariants=False)


def _sparse_mm(_: Any, case: Graph) -> Call:
    problem, data, upstream = case.problem, case.data, case.upstream
    require(problem.op == "sum" or not data.is_cuda, "only adds")
    require(not (problem.gradient and problem.weighted), "has no gradient for a repeated edge")
    multiply = functools.partial(torch.sparse.mm, _matrix(case))
    if problem.op == "max":
        return functools.partial(multiply, data, "amax")
    if upstream is not None and problem.grouped:
        transposed = _matrix(case, transposed=True)
        return lambda: (multiply(data), torch.sparse.mm(transposed, upstream))
    return differentiated(multiply, [data], upstream)


def _embedding_bag(_: Any, case: Graph) -> Call:
    require(not (case.problem.grouped and case.problem.weighted), "needs sorted weights")
    offsets, sources, _ = _compressed(case)
    require_short_segments(offsets)
    options: dict[str, Any] = {"mode": case.problem.op, "include_last_offset": True}

    def reduce(x: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
        bag = torch.nn.functional.embedding_bag
        return bag(sources, x, offsets, per_sample_weights=weights, **options)

    return differentiated(reduce, case.inputs, case.upstream)


def _unfused(_: Any, case: Graph, method: str) -> Call:
    """Build the messages, and then reduce them by `method`: "index_add" or "scatter"."""
    require(case.problem.op == "sum" or method == "scatter", "only adds")
    ids, sources = case.ids.long(), case.sources.long()
    index = ids[:, None].expand(-1, case.problem.width)

    def reduce(x: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
        messages = x.index_select(0, sources)
        messages = messages if weights is None else messages * weights[:, None]
        if case.problem.op == "max":
            return torch.full_like(x, -math.inf).scatter_reduce_(0, index, messages, "amax")
        if method == "scatter":
            return torch.zeros_like(x).scatter_add_(0, index, messages)
        return torch.zeros_like(x).index_add_(0, ids, messages)

    return differentiated(reduce, case.inputs, case.upstream)


def _jax(jax: Any, case: Graph) -> Call:
    problem = case.problem
    segment = getattr(jax.ops, f"segment_{problem.op}")

    def reduce(x: Any, *others: Any) -> Any:
        *weights, ids, sources = others
        messages = x[sources] * weights[0][:, None] if weights else x[sources]
        return segment(messages, ids, problem.nodes, indices_are_sorted=not problem.grouped)

    return jitted_with_gradient(jax, reduce, case.inputs, [case.ids, case.sources], case.upstream)


def _scipy_sparse(library: Any, case: Graph) -> Call:
    """SciPy's own matrix, or CuPy's version of it."""
    require(case.problem.op == "sum", "only adds")
    require(not case.problem.gradient, "has no gradients")
    xp, package = (library, "cupyx.scipy") if case.data.is_cuda else (np, "scipy")
    data, offsets, columns, values = (view(xp, x) for x in (case.data, *_compressed(case)))
    sparse = importlib.import_module(f"{package}.sparse")
    matrix = sparse.csr_matrix((values, columns, offsets), shape=(case.problem.nodes,) * 2)
    matrix.has_canonical_format = True  # or repeated edges would be merged
    return lambda: matrix @ data


SHOAL = Contender("shoal", "shoal", _shoal)
PEERS = (
    Contender("torch.sparse.mm", "torch", _sparse_mm),
    Contender("torch.embedding_bag", "torch", _embedding_bag),
    Contender("torch.gather+index_add", "torch", functools.partial(_unfused, method="index_add")),
    Contender("torch.gather+scatter", "torch", functools.partial(_unfused, method="scatter")),
    Contender("jax", "jax", _jax),
    Contender("cupy.sparse", "cupy", _scipy_sparse, ("cuda",)),
    Contender("scipy.sparse", "scipy", _scipy_sparse, ("cpu",)),
)
