"""A gather or a scatter to do: its inputs and its float64 reference, made on the device."""

import functools
import math
from dataclasses import dataclass

import torch

from benchmarks.check import Exact, Expected, rounding
from benchmarks.inputs import K, segment_ids, size_word, unusual_type_word, words


@dataclass(frozen=True)
class Scattering:
    op: str  # gather, or the add, max or mean of a scatter
    shape: tuple[int, ...]  # of the int64 index
    axis: int
    size: int  # of the input, on that axis
    spread: str = "uniform"  # or zipf or all-in-one
    dtype: str = "float32"
    broadcast: bool = False  # one line of the index serves all the others
    deterministic: bool = False
    in_place: bool = False
    prefix: str = ""

    @property
    def name(self) -> str:
        return words(
            self.prefix,
            "gather" if self.op == "gather" else f"scatter_{self.op}",
            "x".join(map(size_word, self.shape)),
            f"dim{self.axis}",
            f"->{self.size if self.size <= K else size_word(self.size)}",
            "broadcast" * self.broadcast,
            unusual_type_word(self.dtype),
            self.spread * (self.spread != "uniform"),
            "deterministic" * self.deterministic,
            "in-place" * self.in_place,
        )

    def generate(self, device: str) -> "Operands":
        torch.manual_seed(0)
        normal = functools.partial(torch.randn, dtype=getattr(torch, self.dtype), device=device)
        axes = list(enumerate(self.shape))
        stored = [n if axis == self.axis or not self.broadcast else 1 for axis, n in axes]
        index = segment_ids(self.spread, math.prod(stored), self.size, device)
        return Operands(
            self,
            input=normal([self.size if axis == self.axis else n for axis, n in axes]),
            stored=index.view(stored),
            updates=normal(0 if self.op == "gather" else self.shape),
        )


@dataclass(frozen=True)
class Operands:
    problem: Scattering
    input: torch.Tensor
    stored: torch.Tensor  # the index, before it is broadcast
    updates: torch.Tensor

    @property
    def index(self) -> torch.Tensor:
        return self.stored.expand(self.problem.shape)

    @property
    def is_one_line(self) -> bool:
        return self.problem.broadcast or self.input.ndim == 1

    @property
    def floor_bytes(self) -> int:
        problem, listed = self.problem, self.index.numel() * self.input.itemsize
        reached = min(self.input.nbytes, listed)
        if problem.op != "gather":
            reached = 2 * (reached if problem.in_place else self.input.nbytes)
        return self.stored.nbytes + listed + reached

    def expected(self) -> list[Expected | Exact]:
        op, axis, index = self.problem.op, self.problem.axis, self.index
        if op == "gather":
            return [Exact(self.input.gather(axis, index))]
        input, updates = self.input.double(), self.updates.double()
        if op == "max":
            return [Expected(input.scatter_reduce(axis, index, updates, "amax"))]
        counts = torch.ones_like(input).scatter_add_(
            axis, index, input.new_ones(()).expand_as(index)
        )
        divisor = counts if op == "mean" else 1
        value = input.scatter_add(axis, index, updates) / divisor
        magnitude = input.abs().scatter_add_(axis, index, updates.abs()) / divisor
        tolerance = rounding(value, magnitude, self.input.dtype)
        return [Expected(value, tolerance, 0.05 * counts.sqrt() / divisor)]
