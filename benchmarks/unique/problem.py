"""Distinct items to find: the input and its exact reference, made on the device."""

import functools
from dataclasses import dataclass

import torch

from benchmarks.check import Exact
from benchmarks.inputs import keys, size_word, type_word, zipf

_ITEMS_PER_VALUE = 16  # in the spreads zipf, ids and runs, and about that in voxels


@dataclass(frozen=True)
class Distinct:
    """The spreads are those of `inputs.keys`, whose random int64 keys are all distinct, and:

    - zipf: draws from random keys.
    - ids: uniform small integers.
    - runs: such integers, sorted.
    - voxels: rows of 3 integers, the cells of a cube.
    """

    op: str  # unique or unique_consecutive
    items: int
    spread: str
    dtype: str = "int64"
    inverse: bool = False
    counts: bool = False

    @property
    def name(self) -> str:
        op = self.op + "+inverse" * self.inverse + "+counts" * self.counts
        shape = size_word(self.items) + "x3" * self.has_rows
        return f"{op} {shape} {type_word(self.dtype)} {self.spread}"

    @property
    def has_rows(self) -> bool:
        return self.spread == "voxels"

    @property
    def switches(self) -> dict[str, bool]:
        return {"return_inverse": self.inverse, "return_counts": self.counts}

    def generate(self, device: str) -> "Items":
        torch.manual_seed(0)
        return Items(self, self._input(device))

    def _input(self, device: str) -> torch.Tensor:
        values = self.items // _ITEMS_PER_VALUE
        integers = functools.partial(torch.randint, dtype=getattr(torch, self.dtype), device=device)
        if self.spread == "zipf":
            return zipf(keys("random", (values,), self.dtype, device), self.items)
        if self.spread in ("ids", "runs"):
            ids = integers(values, (self.items,))
            return ids.sort().values if self.spread == "runs" else ids
        if self.has_rows:
            reach = round(values ** (1 / 3) / 2)
            return integers(-reach, reach, (self.items, 3))
        return keys(self.spread, (self.items,), self.dtype, device)


@dataclass(frozen=True)
class Items:
    problem: Distinct
    x: torch.Tensor

    @functools.cached_property
    def results(self) -> list[torch.Tensor]:
        """The values, then the inverse and the counts if they are asked for."""
        problem, rows = self.problem, self.x.view(len(self.x), -1)
        order = torch.arange(len(rows), device=rows.device)
        if problem.op == "unique":
            for column in reversed(rows.unbind(1)):
                order = order[column[order].argsort(stable=True)]
        rows = rows[order]
        heads = torch.ones_like(order, dtype=torch.bool)
        heads[1:] = (rows[1:] != rows[:-1]).any(1)
        starts = heads.nonzero().flatten()
        results = [self.x[order[starts]]]
        if problem.inverse:
            results.append(torch.empty_like(order).scatter_(0, order, heads.cumsum(0) - 1))
        if problem.counts:
            results.append(starts.diff(append=starts.new_tensor([len(rows)])))
        return results

    @property
    def floor_bytes(self) -> int:
        return self.x.nbytes + sum(result.nbytes for result in self.results)

    def expected(self) -> list[Exact]:
        return [Exact(result) for result in self.results]
