"""Samples to count: the inputs and the float64 reference, made on the device."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import torch

from benchmarks.check import Expected
from benchmarks.inputs import K, keys, segment_ids, size_word, unusual_type_word, words

RANGE = (-4.0, 4.0)


@dataclass(frozen=True)
class Counting:
    """Values are standard normal or all-in-one. For bincount, see `inputs.segment_ids`."""

    op: str  # histogram, histogramdd or bincount
    items: int  # of each row
    bins: int  # of each dimension
    dimensions: int = 1
    spread: str = ""
    dtype: str = "float32"
    rows: int | None = None  # each with a histogram of its own
    columns: bool = False  # each dimension has an array of its own
    edges: bool = False  # the bins are unequal
    automatic: bool = False  # no range is given
    weighted: bool = False
    deterministic: bool = False

    @property
    def name(self) -> str:
        sizes = [self.rows, self.items, self.dimensions * (self.dimensions > 1)]
        bins = size_word(self.bins) if self.bins > K else str(self.bins)
        switches = ("columns", "edges", "automatic", "weighted", "deterministic")
        return words(
            self.op,
            "x".join(size_word(size) for size in sizes if size),
            f"{bins}^{self.dimensions}" if self.dimensions > 1 else f"{bins} bins",
            unusual_type_word(self.dtype),
            self.spread,
            *(switch for switch in switches if getattr(self, switch)),
        )

    @property
    def points(self) -> tuple[int, ...]:
        return (self.rows, self.items) if self.rows else (self.items,)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the result."""
        return (*self.points[:-1], *[self.bins] * self.dimensions)

    def generate(self, device: str) -> "Samples":
        torch.manual_seed(0)
        weights = torch.rand(self.points, device=device) if self.weighted else None
        if self.op == "bincount":
            ids = segment_ids(self.spread, self.items, self.bins, device)
            return Samples(self, ids.to(getattr(torch, self.dtype)), weights)
        shape = self.points if self.op == "histogram" else (self.items, self.dimensions)
        x = keys("constant" if self.spread else "random", shape, self.dtype, device)
        return Samples(self, x.T.contiguous().T if self.columns else x, weights)


@dataclass(frozen=True)
class Samples:
    problem: Counting
    x: torch.Tensor
    weights: torch.Tensor | None

    @property
    def columns(self) -> list[torch.Tensor]:
        return list(self.x.unbind(1)) if self.problem.op == "histogramdd" else [self.x]

    @functools.cached_property
    def edges(self) -> torch.Tensor:
        """Of each dimension. Unequal ones are float32, and equal ones float64."""
        problem = self.problem
        low, high = map(float, self.x.aminmax()) if problem.automatic else RANGE
        steps = torch.arange(problem.bins + 1, dtype=torch.float64, device=self.x.device)
        edges = steps * ((high - low) / problem.bins) + low
        edges[-1] = high
        return (high * (edges / 2).sinh() / math.sinh(high / 2)).float() if problem.edges else edges

    def binning(self, edges: Any) -> dict[str, Any]:
        """NumPy's arguments `bins` and `range`, given `edges` as the contender's kind of array."""
        problem = self.problem
        given = {"bins": edges if problem.edges else problem.bins}
        given |= {} if problem.edges or problem.automatic else {"range": RANGE}
        if problem.op == "histogram":
            return given
        return {name: [value] * problem.dimensions for name, value in given.items()}

    @property
    def floor_bytes(self) -> int:
        cells = math.prod(self.problem.shape)
        if self.weights is None:
            return self.x.nbytes + 8 * cells
        return self.x.nbytes + self.weights.nbytes + self.weights.itemsize * cells

    def _cells(self) -> torch.Tensor:
        """The position of each sample in the flattened result, or one past its end."""
        problem = self.problem
        if problem.op == "bincount":
            return self.x
        edges = self.edges.double()
        cells = torch.arange(problem.rows or 1, device=edges.device)[:, None]
        outside = torch.zeros(problem.points, dtype=torch.bool, device=edges.device)
        for column in self.columns:
            x = column.double().contiguous()
            outside |= (x < edges[0]) | (x > edges[-1])
            cells = cells * problem.bins + torch.bucketize(x, edges[1:-1], right=True)
        return cells.masked_fill_(outside, math.prod(problem.shape)).flatten()

    def expected(self) -> list[Expected]:
        """A peer may put a value that is near an edge on its other side."""
        cells, shape = self._cells(), self.problem.shape
        totals = torch.zeros(math.prod(shape) + 1, dtype=torch.float64, device=cells.device)
        terms = totals.new_ones(()).expand(len(cells)) if self.weights is None else self.weights
        value = totals.index_add_(0, cells, terms.double().flatten())[:-1].view(shape)
        tolerance = 0.0 if self.weights is None else torch.finfo(self.weights.dtype).eps * value
        return [Expected(value, tolerance, 0.01 * value + 3 * value.sqrt() + 1)]
