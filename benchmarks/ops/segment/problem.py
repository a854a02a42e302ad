"""The inputs of a segment reduction, and its reference result."""

from dataclasses import dataclass, replace
from functools import partial

import torch

from benchmarks.harness.check import Expected, rounding_tolerance
from benchmarks.harness.inputs import (
    join_labels,
    middling_size,
    offsets_of,
    optional_dtype_label,
    segment_ids,
    size_label,
)


@dataclass(frozen=True)
class SegmentProblem:
    """A segment reduction. `order` says how the segments are given:

    - "sorted" and "unsorted" pass such ids to the function that is made for them.
    - "offsets" passes CSR offsets.
    - "grouped" passes a prebuilt `Groups` of unsorted ids.
    - "shuffled" passes unsorted ids to the function for sorted ids.
    """

    order: str
    op: str  # It is "sum", "mean" or "max".
    rows: int
    width: int  # With a width of 1, the data is a vector.
    segments: int
    distribution: str  # See `segment_ids`.
    dtype: str = "float32"
    gradient: bool = False
    deterministic: bool = False
    prefix: str = ""  # The name starts with this word, such as "small".

    @property
    def name(self) -> str:
        return join_labels(
            self.prefix,
            self.order,
            self.op + "+grad" * self.gradient,
            f"{size_label(self.rows)}x{self.width}",
            optional_dtype_label(self.dtype),
            self.distribution,
            "deterministic" * self.deterministic,
        )

    @property
    def is_sorted(self) -> bool:
        return self.order in ("sorted", "offsets")

    def middling(self) -> "SegmentProblem":
        return replace(self, rows=middling_size(self.rows), segments=middling_size(self.segments))

    def generate(self, device: str) -> "SegmentCase":
        torch.manual_seed(0)
        row = (self.width,) if self.width > 1 else ()
        normal = partial(torch.randn, dtype=getattr(torch, self.dtype), device=device)
        ids = segment_ids(self.distribution, self.rows, self.segments, device).int()
        return SegmentCase(
            self,
            data=normal(self.rows, *row),
            ids=ids.sort().values if self.is_sorted else ids,
            offsets=offsets_of(ids, self.segments),
            grad_output=normal(self.segments, *row) if self.gradient else None,
        )


@dataclass(frozen=True)
class SegmentCase:
    problem: SegmentProblem
    data: torch.Tensor
    ids: torch.Tensor
    offsets: torch.Tensor  # These apply to the rows once they are sorted by id.
    grad_output: torch.Tensor | None

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.problem.segments, *self.data.shape[1:])

    @property
    def column_shape(self) -> tuple[int, ...]:
        """The shape that broadcasts a vector along the width of the data."""
        return (-1, 1) if self.data.ndim > 1 else (-1,)

    @property
    def ids_or_offsets(self) -> torch.Tensor:
        return self.offsets if self.problem.order == "offsets" else self.ids

    @property
    def floor_bytes(self) -> int:
        problem = self.problem
        values = (problem.rows + problem.segments) * problem.width * self.data.itemsize
        return values * (2 if problem.gradient else 1) + self.ids_or_offsets.nbytes

    def expanded_index(self) -> torch.Tensor:
        return self.ids.long().view(self.column_shape).expand_as(self.data)

    def expected(self) -> list[Expected]:
        data, index = self.data.double(), self.expanded_index()
        zeros = data.new_zeros(self.output_shape)
        counts = self.offsets.diff().view(self.column_shape).double()
        if self.problem.op == "max":
            value = zeros.scatter_reduce(0, index, data, "amax", include_self=False)
            output = Expected(value, peer_may_differ=counts == 0)
            return [output, *self._max_gradient(value)]
        divisor = counts.clamp(min=1) if self.problem.op == "mean" else 1
        value = zeros.scatter_add(0, index, data) / divisor
        magnitude = zeros.scatter_add(0, index, data.abs()) / divisor
        tolerance = rounding_tolerance(value, magnitude, self.data.dtype)
        output = Expected(value, tolerance, 0.05 * counts.sqrt() / divisor, counts == 0)
        if self.grad_output is None:
            return [output]
        gradient = (self.grad_output.double() / divisor)[self.ids]
        return [output, Expected(gradient, 2 * torch.finfo(self.data.dtype).eps * gradient.abs())]

    def _max_gradient(self, maxima: torch.Tensor) -> list[Expected]:
        """Return the gradient of a maximum, which goes entirely to the first row that holds it."""
        if self.grad_output is None:
            return []
        ids, rows = self.ids.long(), self.problem.rows
        row = torch.arange(rows, device=ids.device).view(self.column_shape)
        max_rows = torch.where(self.data == maxima[ids], row, rows)
        first = max_rows.new_full(self.output_shape, rows)
        first.scatter_reduce_(0, self.expanded_index(), max_rows, "amin")
        return [Expected(torch.where(first[ids] == row, self.grad_output[ids], 0))]
