"""Messages to pass along a graph's edges: the inputs and the float64 reference, on the device."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from benchmarks.check import Expected, rounding
from benchmarks.inputs import offsets_of, segment_ids, size_word, words

_CHUNK = 2**26  # the reference builds this many elements of the messages at a time


@dataclass(frozen=True)
class Passing:
    """Each node reduces the rows at the sources of its edges. Both ends of the edges are zipf."""

    op: str  # sum or max
    edges: int
    width: int
    nodes: int
    weighted: bool = False
    gradient: bool = False  # of a sum, by the rows and by any weights
    grouped: bool = False  # the edges are in any order, with a ready `Groups` for each end

    @property
    def name(self) -> str:
        op = "gather" + "+scale" * self.weighted + f"+{self.op}" + "+grad" * self.gradient
        size = f"{size_word(self.edges)} edges x{self.width}"
        return words("grouped" * self.grouped, op, size, "zipf")

    def generate(self, device: str) -> "Graph":
        torch.manual_seed(0)
        normal = functools.partial(torch.randn, device=device)
        ids, sources = (segment_ids("zipf", self.edges, self.nodes, device).int() for _ in range(2))
        return Graph(
            self,
            data=normal(self.nodes, self.width),
            ids=ids if self.grouped else ids.sort().values,
            sources=sources,
            weights=normal(self.edges) if self.weighted else None,
            upstream=normal(self.nodes, self.width) if self.gradient else None,
        )


@dataclass(frozen=True)
class Graph:
    problem: Passing
    data: torch.Tensor
    ids: torch.Tensor  # the node that each edge leads to
    sources: torch.Tensor
    weights: torch.Tensor | None
    upstream: torch.Tensor | None  # the gradient of the output

    @property
    def inputs(self) -> list[torch.Tensor]:
        """Those that have a gradient."""
        return [self.data] if self.weights is None else [self.data, self.weights]

    @property
    def floor_bytes(self) -> int:
        values = self.data.nbytes + sum(tensor.nbytes for tensor in self.inputs)
        return values * (2 if self.problem.gradient else 1) + self.ids.nbytes + self.sources.nbytes

    def expected(self) -> list[Expected]:
        if self.problem.op == "max":
            return [self._maxima()]
        expected = [self._sums(self.data, self.sources, self.ids)]
        if self.upstream is not None:
            expected.append(self._sums(self.upstream, self.ids, self.sources))
            if self.weights is not None:
                expected.append(self._products(self.upstream))
        return expected

    def _chunks(self) -> Iterator[slice]:
        step = _CHUNK // self.problem.width
        return (slice(start, start + step) for start in range(0, self.problem.edges, step))

    def _messages(self, table: torch.Tensor, sources: torch.Tensor, at: slice) -> torch.Tensor:
        rows = table.index_select(0, sources[at]).double()
        return rows if self.weights is None else rows.mul_(self.weights[at, None])

    def _counts(self, ids: torch.Tensor) -> torch.Tensor:
        return offsets_of(ids, self.problem.nodes).diff()[:, None]

    def _sums(self, table: torch.Tensor, sources: torch.Tensor, ids: torch.Tensor) -> Expected:
        value, magnitude = table.new_zeros((2, *table.shape), dtype=torch.float64)
        for at in self._chunks():
            messages, index = self._messages(table, sources, at), ids[at].long()
            value.index_add_(0, index, messages)
            magnitude.index_add_(0, index, messages.abs_())
        tolerance = rounding(value, magnitude, table.dtype)
        return Expected(value, tolerance, 0.05 * self._counts(ids).sqrt())

    def _maxima(self) -> Expected:
        value, empty = torch.full_like(self.data, -math.inf), self._counts(self.ids) == 0
        for at in self._chunks():
            messages = self._messages(self.data, self.sources, at).to(value.dtype)
            index = self.ids[at, None].long().expand_as(messages)
            value.scatter_reduce_(0, index, messages, "amax")
        return Expected(value.masked_fill_(empty, 0), by_convention=empty)

    def _products(self, upstream: torch.Tensor) -> Expected:
        """The gradient of the weights."""
        value, magnitude = upstream.new_empty((2, self.problem.edges), dtype=torch.float64)
        for at in self._chunks():
            terms = self.data.index_select(0, self.sources[at]).double()
            terms *= upstream.index_select(0, self.ids[at])
            value[at] = terms.sum(1)
            magnitude[at] = terms.abs_().sum(1)
        return Expected(value, rounding(value, magnitude, upstream.dtype), 0.01 * magnitude)
