"""Benchmarks of message passing: segment reductions with `rows` and `weights`."""

import importlib
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import numpy as np
import torch

import shoal
from benchmarks.harness.check import Expected, rounding_tolerance
from benchmarks.harness.comparison import Call, Comparison, Implementation
from benchmarks.harness.inputs import (
    K,
    M,
    join_labels,
    middling_size,
    offsets_of,
    segment_ids,
    size_label,
)
from benchmarks.harness.peers import (
    compiled,
    jitted_with_gradient,
    require,
    require_short_segments,
    view,
    with_backward,
)
from benchmarks.harness.sampling import GRADIENT_SHARE, log_uniform, random_shape
from benchmarks.harness.startup import first_calls
from benchmarks.harness.workload import NO_CLIFF, Target, Workload

_CHUNK = 2**26  # The reference builds this many message elements at a time.


@dataclass(frozen=True)
class MessageProblem:
    """Each node reduces the features of its edges' sources. Both ends follow Zipf's law."""

    op: str  # It is "sum" or "max".
    edges: int
    width: int
    nodes: int
    weighted: bool = False
    gradient: bool = False  # A sum also computes the gradients of its data and any weights.
    grouped: bool = False  # The edges are unsorted, and each end has a prebuilt `Groups`.

    @property
    def name(self) -> str:
        op = "gather" + "+scale" * self.weighted + f"+{self.op}" + "+grad" * self.gradient
        size = f"{size_label(self.edges)} edges x{self.width}"
        return join_labels("grouped" * self.grouped, op, size, "zipf")

    def middling(self) -> "MessageProblem":
        return replace(self, edges=middling_size(self.edges), nodes=middling_size(self.nodes))

    def generate(self, device: str) -> "MessageCase":
        torch.manual_seed(0)
        normal = partial(torch.randn, device=device)
        ids, sources = (segment_ids("zipf", self.edges, self.nodes, device).int() for _ in range(2))
        return MessageCase(
            self,
            data=normal(self.nodes, self.width),
            ids=ids if self.grouped else ids.sort().values,
            sources=sources,
            weights=normal(self.edges) if self.weighted else None,
            grad_output=normal(self.nodes, self.width) if self.gradient else None,
        )


@dataclass(frozen=True)
class MessageCase:
    problem: MessageProblem
    data: torch.Tensor
    ids: torch.Tensor  # These are the target nodes of the edges.
    sources: torch.Tensor
    weights: torch.Tensor | None
    grad_output: torch.Tensor | None

    @property
    def inputs(self) -> list[torch.Tensor]:
        """The tensors that get a gradient."""
        return [self.data] if self.weights is None else [self.data, self.weights]

    @property
    def floor_bytes(self) -> int:
        values = self.data.nbytes + sum(tensor.nbytes for tensor in self.inputs)
        return values * (2 if self.problem.gradient else 1) + self.ids.nbytes + self.sources.nbytes

    def expected(self) -> list[Expected]:
        if self.problem.op == "max":
            return [self._maxima()]
        expected = [self._sums(self.data, self.sources, self.ids)]
        if self.grad_output is not None:
            expected.append(self._sums(self.grad_output, self.ids, self.sources))
            if self.weights is not None:
                expected.append(self._weight_gradient(self.grad_output))
        return expected

    def _chunks(self) -> Iterator[slice]:
        step = _CHUNK // self.problem.width
        return (slice(start, start + step) for start in range(0, self.problem.edges, step))

    def _messages(self, table: torch.Tensor, sources: torch.Tensor, chunk: slice) -> torch.Tensor:
        rows = table.index_select(0, sources[chunk]).double()
        return rows if self.weights is None else rows.mul_(self.weights[chunk, None])

    def _counts(self, ids: torch.Tensor) -> torch.Tensor:
        return offsets_of(ids, self.problem.nodes).diff()[:, None]

    def _sums(self, table: torch.Tensor, sources: torch.Tensor, ids: torch.Tensor) -> Expected:
        value, magnitude = table.new_zeros((2, *table.shape), dtype=torch.float64)
        for chunk in self._chunks():
            messages, index = self._messages(table, sources, chunk), ids[chunk].long()
            value.index_add_(0, index, messages)
            magnitude.index_add_(0, index, messages.abs_())
        tolerance = rounding_tolerance(value, magnitude, table.dtype)
        return Expected(value, tolerance, 0.05 * self._counts(ids).sqrt())

    def _maxima(self) -> Expected:
        value, empty = torch.full_like(self.data, -math.inf), self._counts(self.ids) == 0
        for chunk in self._chunks():
            messages = self._messages(self.data, self.sources, chunk).to(value.dtype)
            index = self.ids[chunk, None].long().expand_as(messages)
            value.scatter_reduce_(0, index, messages, "amax")
        return Expected(value.masked_fill_(empty, 0), peer_may_differ=empty)

    def _weight_gradient(self, grad_output: torch.Tensor) -> Expected:
        """Return the gradient of the weights, which is one dot product for each edge."""
        value, magnitude = grad_output.new_empty((2, self.problem.edges), dtype=torch.float64)
        for chunk in self._chunks():
            terms = self.data.index_select(0, self.sources[chunk]).double()
            terms *= grad_output.index_select(0, self.ids[chunk])
            value[chunk] = terms.sum(1)
            magnitude[chunk] = terms.abs_().sum(1)
        return Expected(
            value, rounding_tolerance(value, magnitude, grad_output.dtype), 0.01 * magnitude
        )


# Implementations


def _shoal(_: Any, case: MessageCase) -> Call:
    problem, ends = case.problem, (case.ids, case.sources)
    function = getattr(shoal, f"segment_{problem.op}")
    ids, sources = (shoal.group(end, problem.nodes) if problem.grouped else end for end in ends)

    def reduce(x: torch.Tensor, weights: torch.Tensor | None = None) -> Any:
        return function(x, ids, problem.nodes, rows=sources, weights=weights)

    return with_backward(reduce, case.inputs, case.grad_output)


def _shoal_in_jax(jax: Any, case: MessageCase) -> Call:
    """Under `jit`, shoal is given the same ids as JAX, and never a ready-made `Groups`."""
    problem = case.problem
    function = getattr(shoal, "unsorted_" * problem.grouped + f"segment_{problem.op}")

    def reduce(x: Any, *others: Any) -> Any:
        *weights, ids, sources = others
        return function(
            x, ids, problem.nodes, rows=sources, weights=weights[0] if weights else None
        )

    ends = [case.ids, case.sources]
    return jitted_with_gradient(jax, reduce, case.inputs, ends, case.grad_output)


def _csr_arrays(case: MessageCase, transposed: bool = False) -> tuple[torch.Tensor, ...]:
    """Return new offsets, column indices and values for the graph's CSR matrix."""
    rows, columns = (case.sources, case.ids) if transposed else (case.ids, case.sources)
    order = rows.argsort(stable=True)
    values = case.data.new_ones(len(order)) if case.weights is None else case.weights[order]
    return offsets_of(rows, case.problem.nodes), columns[order], values


def _require_sparse(case: MessageCase) -> None:
    fits = case.problem.edges <= case.problem.nodes**2
    require(fits or not case.data.is_cuda, "cuSPARSE takes no more entries than cells")


def _csr_matrix(case: MessageCase, transposed: bool = False) -> torch.Tensor:
    offsets, columns, values = _csr_arrays(case, transposed)
    shape = (case.problem.nodes,) * 2
    with warnings.catch_warnings(action="ignore"):  # torch warns that CSR support is in beta.
        return torch.sparse_csr_tensor(offsets, columns, values, shape, check_invariants=False)


def _sparse_mm(_: Any, case: MessageCase) -> Call:
    problem, data, grad_output = case.problem, case.data, case.grad_output
    require(problem.op == "sum" or not data.is_cuda, "only adds")
    require(not (problem.gradient and problem.weighted), "has no gradient for a repeated edge")
    _require_sparse(case)
    multiply = partial(torch.sparse.mm, _csr_matrix(case))
    if problem.op == "max":
        return partial(multiply, data, "amax")
    if grad_output is not None and problem.grouped:
        transposed = _csr_matrix(case, transposed=True)
        return lambda: (multiply(data), torch.sparse.mm(transposed, grad_output))
    return with_backward(multiply, [data], grad_output)


def _embedding_bag(_: Any, case: MessageCase) -> Call:
    require(not (case.problem.grouped and case.problem.weighted), "needs sorted weights")
    offsets, sources, _ = _csr_arrays(case)
    require_short_segments(offsets)
    options: dict[str, Any] = {"mode": case.problem.op, "include_last_offset": True}

    def reduce(x: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
        bag = torch.nn.functional.embedding_bag
        return bag(sources, x, offsets, per_sample_weights=weights, **options)

    return with_backward(reduce, case.inputs, case.grad_output)


def _unfused(_: Any, case: MessageCase, method: str) -> Call:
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

    return with_backward(reduce, case.inputs, case.grad_output)


def _jax(jax: Any, case: MessageCase) -> Call:
    problem = case.problem
    segment = getattr(jax.ops, f"segment_{problem.op}")

    def reduce(x: Any, *others: Any) -> Any:
        *weights, ids, sources = others
        messages = x[sources] * weights[0][:, None] if weights else x[sources]
        return segment(messages, ids, problem.nodes, indices_are_sorted=not problem.grouped)

    return jitted_with_gradient(
        jax, reduce, case.inputs, [case.ids, case.sources], case.grad_output
    )


def _scipy_sparse(library: Any, case: MessageCase) -> Call:
    """Multiply by a CSR matrix, with SciPy on the CPU and with CuPy on the GPU."""
    require(case.problem.op == "sum", "only adds")
    require(not case.problem.gradient, "has no gradients")
    _require_sparse(case)
    xp, package = (library, "cupyx.scipy") if case.data.is_cuda else (np, "scipy")
    data, offsets, columns, values = (view(xp, x) for x in (case.data, *_csr_arrays(case)))
    sparse = importlib.import_module(f"{package}.sparse")
    matrix = sparse.csr_matrix((values, columns, offsets), shape=(case.problem.nodes,) * 2)
    matrix.has_canonical_format = True  # Otherwise, repeated edges would be merged.
    return lambda: matrix @ data


SHOAL = Implementation("shoal", "shoal", _shoal, in_jax=_shoal_in_jax)
_UNFUSED = Implementation("torch.gather+scatter", "torch", partial(_unfused, method="scatter"))
PEERS = (
    Implementation("torch.sparse.mm", "torch", _sparse_mm),
    Implementation("torch.embedding_bag", "torch", _embedding_bag),
    Implementation("torch.gather+index_add", "torch", partial(_unfused, method="index_add")),
    _UNFUSED,
    compiled(_UNFUSED),
    Implementation("jax", "jax", _jax),
    Implementation("cupy.sparse", "cupy", _scipy_sparse, ("cuda",)),
    Implementation("scipy.sparse", "scipy", _scipy_sparse, ("cpu",)),
)


# Workloads


_EDGES_PER_NODE = 16
_WIDTHS = (1, 2, 3, 4, 8, 16, 32, 33, 64, 128, 256, 1024)
_GRADIENT_WIDTHS = (1, 8, 33, 256)


def _main(edges: int, target: Target, device: str) -> list[Workload]:
    plain = MessageProblem("sum", edges, 64, edges // _EDGES_PER_NODE)
    others = [
        replace(plain, weighted=True),
        replace(plain, gradient=True),
        replace(plain, weighted=True, gradient=True),
        replace(plain, grouped=True),
        replace(plain, grouped=True, gradient=True),
        replace(plain, op="max"),
    ]
    setup = "data, steps = xp.ones((4096, 64), dtype=xp.float32), xp.arange(65536); "
    setup += "ids, rows = steps // 16, steps % 4096"
    statement = "shoal.segment_sum(data, ids, 4096, rows=rows)"
    return [
        Comparison(plain, SHOAL, PEERS, target, reports_memory=True),
        *(Comparison(problem, SHOAL, PEERS, NO_CLIFF, reports_memory=True) for problem in others),
        *first_calls("gather+sum", setup, statement, device),
    ]


def _sweep(elements: int) -> list[Workload]:
    """Size the messages to about `elements`. Widths below 4 get as many edges as width 4."""
    workloads: list[Workload] = []
    for widths, both in [(_WIDTHS, False), (_GRADIENT_WIDTHS, True)]:
        for width in widths:
            edges = elements // max(width, 4) // K * K
            problem = MessageProblem("sum", edges, width, edges // _EDGES_PER_NODE, both, both)
            workloads.append(Comparison(problem, SHOAL, PEERS, NO_CLIFF))
    return workloads


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    edges, width = random_shape(rng, size, min(256, size // 16))
    weighted, gradient = rng.random() < 0.5, rng.random() < GRADIENT_SHARE
    problem = MessageProblem("sum", edges, width, log_uniform(rng, 2, edges), weighted, gradient)
    return Comparison(problem, SHOAL, PEERS, target)


SUITES = {
    "main": {"cpu": _main(M, NO_CLIFF, "cpu"), "cuda": _main(16 * M, Target(0.55, 2.2), "cuda")},
    "sweep": {"cpu": _sweep(8 * M), "cuda": _sweep(64 * M)},
}
