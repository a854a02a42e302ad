"""A sort or a selection to solve: its keys and its exact reference, made on the device."""

from dataclasses import dataclass
from typing import Any

import torch

from benchmarks.check import Exact
from benchmarks.inputs import keys, size_word, type_word


@dataclass(frozen=True)
class Ordering:
    op: str  # sort, topk or kthvalue
    rows: int  # a single row is a vector
    length: int
    k: int = 0
    dtype: str = "float32"
    spread: str = "random"  # see `inputs.keys`
    position_bits: int = 32
    axis: int = -1  # with 0, a sort's rows are the columns of its input
    prefix: str = ""

    @property
    def shape_word(self) -> str:
        shape = (self.rows, self.length) if self.axis else (self.length, self.rows)
        return "x".join(map(size_word, shape))

    @property
    def name(self) -> str:
        words = [
            self.prefix,
            self.op,
            self.shape_word,
            f"k{self.k}" if self.k else "",
            type_word(self.dtype),
            self.spread,
            f"pos{self.position_bits}",
        ]
        return " ".join(filter(None, words))

    def generate(self, device: str) -> "Keys":
        torch.manual_seed(0)
        shape = (self.rows, self.length) if self.rows > 1 else (self.length,)
        x = keys(self.spread, shape, self.dtype, device)
        return Keys(self, x.movedim(-1, self.axis).contiguous())

    def kept(self, values: Any, positions: Any) -> tuple[Any, Any]:
        """The results, as views of those of a whole sort: a descending one for top-k."""
        if self.op == "sort":
            return values, positions
        part = slice(self.k) if self.op == "topk" else self.k - 1
        return values[..., part], positions[..., part]


@dataclass(frozen=True)
class Keys:
    problem: Ordering
    x: torch.Tensor

    @property
    def floor_bytes(self) -> int:
        problem = self.problem
        kept = {"sort": problem.length, "topk": problem.k, "kthvalue": 1}[problem.op]
        return self.x.nbytes + problem.rows * kept * (self.x.itemsize + problem.position_bits // 8)

    def expected(self) -> list[Exact]:
        problem = self.problem
        whole = self.x.sort(dim=problem.axis, descending=problem.op == "topk", stable=True)
        values, positions = problem.kept(*whole)

        def point_at_the_values(others: torch.Tensor) -> bool:
            index = others[..., None] if problem.op == "kthvalue" else others
            # A position outside the row would fault the GPU for the rest of the run.
            inside = index.long().clamp(0, problem.length - 1)
            found = self.x.gather(problem.axis, inside).reshape(values.shape)
            return bool((inside == index).all()) and torch.equal(found, values)

        return [Exact(values), Exact(positions, point_at_the_values)]
