"""A search to do: its inputs and its exact reference, made on the device."""

from dataclasses import dataclass

import torch

from benchmarks.check import Exact
from benchmarks.inputs import keys, size_word, unusual_type_word, words

_CLUSTERS = 64


@dataclass(frozen=True)
class Searching:
    """The table and the queries have one spread. It is one of `inputs.keys`, or clustered."""

    queries: int  # of each row
    entries: int
    spread: str = "random"
    dtype: str = "float32"
    rows: int | None = None  # each with a table of its own
    sorter: bool = False
    int32: bool = True  # the type of the positions; otherwise it is int64
    prefix: str = ""

    @property
    def name(self) -> str:
        rows = f"{size_word(self.rows)}x" if self.rows else ""
        return words(
            self.prefix,
            f"searchsorted {rows}{size_word(self.queries)} in {rows}{size_word(self.entries)}",
            unusual_type_word(self.dtype),
            self.spread * (self.spread != "random"),
            "sorter" * self.sorter,
        )

    def generate(self, device: str) -> "Tables":
        torch.manual_seed(0)
        table, queries = (self._keys(size, device) for size in (self.entries, self.queries))
        ordered, order = table.sort()
        return (
            Tables(self, table, queries, order) if self.sorter else Tables(self, ordered, queries)
        )

    def _keys(self, size: int, device: str) -> torch.Tensor:
        shape = (self.rows, size) if self.rows else (size,)
        if self.spread != "clustered":
            return keys(self.spread, shape, self.dtype, device)
        centres = torch.logspace(-6, 6, _CLUSTERS, device=device)
        nearby = 1 + 0.01 * keys("random", shape, self.dtype, device)
        return nearby * centres[torch.randint(_CLUSTERS, shape, device=device)]


@dataclass(frozen=True)
class Tables:
    problem: Searching
    table: torch.Tensor
    queries: torch.Tensor
    sorter: torch.Tensor | None = None

    @property
    def floor_bytes(self) -> int:
        """Few queries do not read all of a table."""
        problem = self.problem
        tables = self.table.nbytes + (0 if self.sorter is None else self.sorter.nbytes)
        share = min(1, problem.queries * problem.entries.bit_length() / problem.entries)
        positions = self.queries.numel() * (4 if problem.int32 else 8)
        return int(share * tables) + self.queries.nbytes + positions

    def expected(self) -> list[Exact]:
        table = self.table if self.sorter is None else self.table.gather(-1, self.sorter)
        return [Exact(torch.searchsorted(table, self.queries))]
