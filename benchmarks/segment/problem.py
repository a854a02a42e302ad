"""A segment reduction to solve: its inputs and its float64 reference, made on the device."""

import functools
from dataclasses import dataclass

import torch

from benchmarks.check import Expected, rounding
from benchmarks.inputs import offsets_of, segment_ids, size_word, unusual_type_word, words


@dataclass(frozen=True)
class Reduction:
    # Sorted, offsets or unsorted; grouped, which is unsorted with a ready `Groups`; or shuffled,
    # which passes unsorted ids to the function for sorted ones.
    order: str
    op: str  # sum, mean or max
    rows: int
    width: int  # rows of width 1 are scalars
    segments: int
    spread: str  # uniform, zipf, all-in-one or one-each
    dtype: str = "float32"
    gradient: bool = False
    deterministic: bool = False
    prefix: str = ""

    @property
    def name(self) -> str:
        return words(
            self.prefix,
            self.order,
            self.op + "+grad" * self.gradient,
            f"{size_word(self.rows)}x{self.width}",
            unusual_type_word(self.dtype),
            self.spread,
            "deterministic" * self.deterministic,
        )

    @property
    def is_sorted(self) -> bool:
        return self.order in ("sorted", "offsets")

    def generate(self, device: str) -> "Segments":
        torch.manual_seed(0)
        row = (self.width,) if self.width > 1 else ()
        normal = functools.partial(torch.randn, dtype=getattr(torch, self.dtype), device=device)
        ids = segment_ids(self.spread, self.rows, self.segments, device).int()
        return Segments(
            self,
            data=normal(self.rows, *row),
            ids=ids.sort().values if self.is_sorted else ids,
            offsets=offsets_of(ids, self.segments),
            upstream=normal(self.segments, *row) if self.gradient else None,
        )


@dataclass(frozen=True)
class Segments:
    problem: Reduction
    data: torch.Tensor
    ids: torch.Tensor
    offsets: torch.Tensor  # of the rows once they are sorted
    upstream: torch.Tensor | None  # the gradient of the output

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.problem.segments, *self.data.shape[1:])

    @property
    def column_shape(self) -> tuple[int, ...]:
        """Makes a vector broadcast along the width."""
        return (-1, 1) if self.data.ndim > 1 else (-1,)

    @property
    def floor_bytes(self) -> int:
        problem = self.problem
        values = (problem.rows + problem.segments) * problem.width * self.data.itemsize
        ids = self.offsets if problem.order == "offsets" else self.ids
        return values * (2 if problem.gradient else 1) + ids.nbytes

    def expanded_index(self) -> torch.Tensor:
        return self.ids.long().view(self.column_shape).expand_as(self.data)

    def expected(self) -> list[Expected]:
        data, index = self.data.double(), self.expanded_index()
        zeros = data.new_zeros(self.output_shape)
        counts = self.offsets.diff().view(self.column_shape).double()
        if self.problem.op == "max":
            value = zeros.scatter_reduce(0, index, data, "amax", include_self=False)
            output = Expected(value, by_convention=counts == 0)
            return [output, *self._max_gradient(value)]
        divisor = counts.clamp(min=1) if self.problem.op == "mean" else 1
        value = zeros.scatter_add(0, index, data) / divisor
        magnitude = zeros.scatter_add(0, index, data.abs()) / divisor
        tolerance = rounding(value, magnitude, self.data.dtype)
        return [Expected(value, tolerance, 0.05 * counts.sqrt() / divisor, counts == 0)]

    def _max_gradient(self, maxima: torch.Tensor) -> list[Expected]:
        """The first row that holds a maximum takes its whole gradient."""
        if self.upstream is None:
            return []
        ids, rows = self.ids.long(), self.problem.rows
        row = torch.arange(rows, device=ids.device).view(self.column_shape)
        holders = torch.where(self.data == maxima[ids], row, rows)
        first = holders.new_full(self.output_shape, rows)
        first.scatter_reduce_(0, self.expanded_index(), holders, "amin")
        return [Expected(torch.where(first[ids] == row, self.upstream[ids], 0))]
