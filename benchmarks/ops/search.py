"""Benchmarks of `searchsorted`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import torch

from benchmarks.harness.check import Exact
from benchmarks.harness.comparison import Call, Comparison, Implementation
from benchmarks.harness.inputs import (
    K,
    M,
    join_labels,
    keys,
    middling_size,
    optional_dtype_label,
    size_label,
)
from benchmarks.harness.peers import cub, jitted, polars_peer, require, series, view
from benchmarks.harness.sampling import log_uniform
from benchmarks.harness.startup import first_calls
from benchmarks.harness.workload import AHEAD, NO_CLIFF, SMALL_CALL, Target, Workload

_CLUSTERS = 64
# JAX can compare each query with every entry, which is only practical for short tables.
_MAX_COMPARE_ALL_ENTRIES = 32
# NumPy waits for one cache miss at a time, so it takes seconds if both the queries and the
# entries number more than this.
_MAX_NUMPY_SIZE = 2**20


@dataclass(frozen=True)
class SearchProblem:
    """A search. The table and the queries share a distribution: one of `keys`, or "clustered"."""

    queries: int  # Each table is searched for this many values.
    entries: int
    distribution: str = "random"
    dtype: str = "float32"
    rows: int | None = None  # If set, this is the size of a batch of tables.
    sorter: bool = False
    int32: bool = True  # The positions are int32, not int64. CuPy and NumPy ignore this.
    prefix: str = ""  # The name starts with this word, such as "small".

    @property
    def name(self) -> str:
        rows = f"{size_label(self.rows)}x" if self.rows else ""
        return join_labels(
            self.prefix,
            f"searchsorted {rows}{size_label(self.queries)} in {rows}{size_label(self.entries)}",
            optional_dtype_label(self.dtype),
            self.distribution * (self.distribution != "random"),
            "sorter" * self.sorter,
        )

    def middling(self) -> "SearchProblem":
        entries = max(middling_size(self.entries), K - 1)
        return replace(self, queries=middling_size(self.queries), entries=entries)

    def generate(self, device: str) -> "SearchCase":
        torch.manual_seed(0)
        table, queries = (self._keys(size, device) for size in (self.entries, self.queries))
        ordered, order = table.sort()
        return (
            SearchCase(self, table, queries, order)
            if self.sorter
            else SearchCase(self, ordered, queries)
        )

    def _keys(self, size: int, device: str) -> torch.Tensor:
        shape = (self.rows, size) if self.rows else (size,)
        if self.distribution != "clustered":
            return keys(self.distribution, shape, self.dtype, device)
        centers = torch.logspace(-6, 6, _CLUSTERS, device=device)
        nearby = 1 + 0.01 * keys("random", shape, self.dtype, device)
        return nearby * centers[torch.randint(_CLUSTERS, shape, device=device)]


@dataclass(frozen=True)
class SearchCase:
    problem: SearchProblem
    table: torch.Tensor
    queries: torch.Tensor
    sorter: torch.Tensor | None = None

    @property
    def floor_bytes(self) -> int:
        """The least memory traffic possible. A few queries read only part of the table."""
        problem = self.problem
        tables = self.table.nbytes + (0 if self.sorter is None else self.sorter.nbytes)
        share = min(1, problem.queries * problem.entries.bit_length() / problem.entries)
        positions = self.queries.numel() * (4 if problem.int32 else 8)
        return int(share * tables) + self.queries.nbytes + positions

    def expected(self) -> list[Exact]:
        table = self.table if self.sorter is None else self.table.gather(-1, self.sorter)
        return [Exact(torch.searchsorted(table, self.queries))]


# Implementations


def _shoal(shoal: Any, case: SearchCase) -> Call:
    options: dict[str, Any] = {"index_dtype": "int32"} if case.problem.int32 else {}
    return partial(shoal.searchsorted, case.table, case.queries, sorter=case.sorter, **options)


def _torch(_: Any, case: SearchCase) -> Call:
    search, int32 = torch.searchsorted, case.problem.int32
    return partial(search, case.table, case.queries, sorter=case.sorter, out_int32=int32)


def _jax(method: str, jax: Any, case: SearchCase) -> Call:
    require(
        method != "compare_all" or case.problem.entries <= _MAX_COMPARE_ALL_ENTRIES, "a long table"
    )

    def search(table: Any, queries: Any, sorter: Any = None) -> Any:
        return jax.numpy.searchsorted(table, queries, sorter=sorter, method=method)

    sorter = [] if case.sorter is None else [case.sorter.int()]
    function = jax.vmap(search) if case.problem.rows else search
    return jitted(jax, function, case.table, case.queries, *sorter)


def _searchsorted(xp: Any, case: SearchCase) -> Call:
    require(not case.problem.rows, "takes one table")
    size = min(case.problem.queries, case.problem.entries)
    require(case.table.is_cuda or size <= _MAX_NUMPY_SIZE, "takes seconds")
    sorter = None if case.sorter is None else view(xp, case.sorter)
    return partial(xp.searchsorted, view(xp, case.table), view(xp, case.queries), sorter=sorter)


def _cub(compute: Any, case: SearchCase) -> Call:
    problem, queries = case.problem, case.queries
    require(not (problem.rows or problem.sorter), "takes one sorted table")
    sizes = {"num_items": problem.entries, "num_values": problem.queries}

    def call() -> torch.Tensor:
        positions = torch.empty_like(queries, dtype=torch.uint64)
        compute.lower_bound(d_data=case.table, d_values=queries, d_out=positions, **sizes)
        return positions.view(torch.int64)

    return call


def _polars(polars: Any, case: SearchCase) -> Call:
    require(case.sorter is None, "takes a sorted table")
    table, queries = series(polars, case.table), series(polars, case.queries)
    return lambda: table.search_sorted(queries, "left").to_numpy().view("int32")


SHOAL = Implementation("shoal", "shoal", _shoal)
TORCH = Implementation("torch", "torch", _torch)
PEERS = (
    TORCH,
    Implementation("jax.scan", "jax", partial(_jax, "scan"), ("cpu",)),
    Implementation("jax.scan_unrolled", "jax", partial(_jax, "scan_unrolled")),
    Implementation("jax.compare_all", "jax", partial(_jax, "compare_all")),
    Implementation("jax.sort", "jax", partial(_jax, "sort"), ("cuda",)),
    cub("lower_bound", _cub),
    polars_peer(_polars),
    Implementation("cupy", "cupy", _searchsorted, ("cuda",)),
    Implementation("numpy", "numpy", _searchsorted, ("cpu",)),
)


# Workloads


_MAIN = {
    "cpu": {
        SearchProblem(4 * M, K): Target(speedup=5),
        SearchProblem(4 * M, 4 * M): Target(speedup=2.5),
    },
    "cuda": {
        SearchProblem(64 * M, K): Target(0.22, 3.5),
        SearchProblem(64 * M, 16 * M): Target(1.5, 2.8),
        SearchProblem(64 * M, 16 * M, "clustered"): AHEAD,
        SearchProblem(64 * M, 16 * M, "few"): AHEAD,
    },
}


def _main(device: str) -> list[Workload]:
    small = SearchProblem(1000, 1000, int32=False, prefix="small")
    setup = f"x = xp.arange({M}, dtype=xp.float32)"
    return [
        *(Comparison(problem, SHOAL, PEERS, target) for problem, target in _MAIN[device].items()),
        Comparison(small, SHOAL, [TORCH], SMALL_CALL, has_floor=False),
        *first_calls("searchsorted", setup, "shoal.searchsorted(x[:1024], x)", device),
    ]


def _shapes(total: int) -> Iterator[SearchProblem]:
    yield from (SearchProblem(total, entries) for entries in (2, 32, 8 * K, 64 * K, M, 16 * M))
    yield from (SearchProblem(queries, 16 * M) for queries in (K, 64 * K))
    yield from (SearchProblem(size, size, rows=total // size) for size in (16, K, total // 4))
    yield SearchProblem(total, K, dtype="int64")
    yield SearchProblem(total, M, dtype="float64")
    yield SearchProblem(total, K, dtype="float16")
    yield from (SearchProblem(total, entries, sorter=True) for entries in (K, M))


def _sweep(total: int) -> list[Workload]:
    return [Comparison(problem, SHOAL, PEERS, NO_CLIFF) for problem in _shapes(total)]


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    distribution, dtype = rng.choice(["random", "few"]), rng.choice(["float32", "float64", "int64"])
    problem = SearchProblem(size, log_uniform(rng, 2, size), distribution, dtype)
    return Comparison(problem, SHOAL, PEERS, target)


SUITES = {
    "main": {device: _main(device) for device in _MAIN},
    "sweep": {"cpu": _sweep(M), "cuda": _sweep(16 * M)},
}
