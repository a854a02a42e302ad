"""Benchmarks of `unique` and `unique_consecutive`. Only JAX is given the size of the result."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from random import Random
from typing import Any

import torch

from benchmarks.harness.check import Exact
from benchmarks.harness.comparison import Call, Comparison, Implementation
from benchmarks.harness.inputs import M, dtype_label, keys, middling_size, size_label, zipf
from benchmarks.harness.peers import jitted, polars_peer, require, series, view
from benchmarks.harness.startup import first_calls
from benchmarks.harness.workload import NO_CLIFF, Target, Workload

# Each value repeats this often on average in "zipf", "ids" and "runs", and roughly so in "voxels".
_ITEMS_PER_VALUE = 16


@dataclass(frozen=True)
class UniqueProblem:
    """A search for distinct items.

    The distribution is one of `keys`, whose random int64 keys are all distinct, or one of these:

    - "zipf" draws from random keys by Zipf's law.
    - "ids" has uniform small integers.
    - "runs" has the same integers, sorted.
    - "voxels" has rows of 3 integers, which are coordinates in a cubic grid.
    """

    op: str  # It is "unique" or "unique_consecutive".
    items: int
    distribution: str
    dtype: str = "int64"
    inverse: bool = False
    counts: bool = False

    @property
    def name(self) -> str:
        op = self.op + "+inverse" * self.inverse + "+counts" * self.counts
        shape = size_label(self.items) + "x3" * self.has_rows
        return f"{op} {shape} {dtype_label(self.dtype)} {self.distribution}"

    @property
    def has_rows(self) -> bool:
        return self.distribution == "voxels"

    @property
    def flags(self) -> dict[str, bool]:
        return {"return_inverse": self.inverse, "return_counts": self.counts}

    def middling(self) -> "UniqueProblem":
        return replace(self, items=middling_size(self.items))

    def generate(self, device: str) -> "UniqueCase":
        torch.manual_seed(0)
        return UniqueCase(self, self._input(device))

    def _input(self, device: str) -> torch.Tensor:
        values = self.items // _ITEMS_PER_VALUE
        integers = partial(torch.randint, dtype=getattr(torch, self.dtype), device=device)
        if self.distribution == "zipf":
            return zipf(keys("random", (values,), self.dtype, device), self.items)
        if self.distribution in ("ids", "runs"):
            ids = integers(values, (self.items,))
            return ids.sort().values if self.distribution == "runs" else ids
        if self.has_rows:
            radius = round(values ** (1 / 3) / 2)
            return integers(-radius, radius, (self.items, 3))
        return keys(self.distribution, (self.items,), self.dtype, device)


@dataclass(frozen=True)
class UniqueCase:
    problem: UniqueProblem
    x: torch.Tensor

    @cached_property
    def results(self) -> list[torch.Tensor]:
        """The reference values, followed by the inverse and the counts if they are requested."""
        problem, rows = self.problem, self.x.view(len(self.x), -1)
        order = torch.arange(len(rows), device=rows.device)
        if problem.op == "unique":
            for column in reversed(rows.unbind(1)):
                order = order[column[order].argsort(stable=True)]
        rows = rows[order]
        is_start = torch.ones_like(order, dtype=torch.bool)
        is_start[1:] = (rows[1:] != rows[:-1]).any(1)
        starts = is_start.nonzero().flatten()
        results = [self.x[order[starts]]]
        if problem.inverse:
            results.append(torch.empty_like(order).scatter_(0, order, is_start.cumsum(0) - 1))
        if problem.counts:
            results.append(starts.diff(append=starts.new_tensor([len(rows)])))
        return results

    @property
    def floor_bytes(self) -> int:
        return self.x.nbytes + sum(result.nbytes for result in self.results)

    def expected(self) -> list[Exact]:
        return [Exact(result) for result in self.results]


# Implementations


def _options(case: UniqueCase, axis: str = "axis") -> dict[str, Any]:
    return {**case.problem.flags, axis: 0 if case.problem.has_rows else None}


def _shoal(shoal: Any, case: UniqueCase) -> Call:
    return partial(getattr(shoal, case.problem.op), case.x, **_options(case))


def _torch(_: Any, case: UniqueCase) -> Call:
    return partial(getattr(torch, case.problem.op), case.x, **_options(case, "dim"))


def _jax(jax: Any, case: UniqueCase) -> Call:
    size = len(case.results[0])
    return jitted(jax, partial(jax.numpy.unique, size=size, **_options(case)), case.x)


def _unique(xp: Any, case: UniqueCase) -> Call:
    require(not (case.problem.has_rows and case.x.is_cuda), "does not sort rows on the device")
    return partial(xp.unique, view(xp, case.x), **_options(case))


def _mask(xp: Any, case: UniqueCase) -> Call:
    """Find the runs of equal values by comparing neighbors."""
    x, problem = view(xp, case.x), case.problem

    def call() -> tuple[Any, ...]:
        is_start = xp.ones(len(x) + 1, bool)
        xp.not_equal(x[1:], x[:-1], out=is_start[1:-1])
        bounds = xp.flatnonzero(is_start)
        results = [x[bounds[:-1]]]
        if problem.inverse:
            is_start[0] = False
            results.append(xp.cumsum(is_start[:-1]))
        if problem.counts:
            results.append(xp.diff(bounds))
        return tuple(results)

    return call


def _polars(polars: Any, case: UniqueCase) -> Call:
    x, problem = series(polars, case.x), case.problem

    def call() -> tuple[Any, ...]:
        table = x.value_counts().sort("x") if problem.counts else x.unique().sort().to_frame()
        values, *counts = (column.to_numpy() for column in table)
        inverse = [(x.rank("dense") - 1).to_numpy()] if problem.inverse else []
        return values, *(each.view("int32") for each in (*inverse, *counts))

    return call


SHOAL = Implementation("shoal", "shoal", _shoal)
PEERS = {
    "unique": (
        Implementation("torch.unique", "torch", _torch),
        Implementation("jax.unique", "jax", _jax),
        Implementation("cupy.unique", "cupy", _unique, ("cuda",)),
        Implementation("numpy.unique", "numpy", _unique, ("cpu",)),
        polars_peer(_polars),
    ),
    "unique_consecutive": (
        Implementation("torch.unique_consecutive", "torch", _torch),
        Implementation("cupy.mask", "cupy", _mask, ("cuda",)),
        Implementation("numpy.mask", "numpy", _mask, ("cpu",)),
    ),
}


# Workloads


# Each pair says whether the inverse and the counts are requested.
_NEITHER_OR_BOTH = [(False, False), (True, True)]
_EVERY_OUTPUT = [*_NEITHER_OR_BOTH, (True, False), (False, True)]

# Each entry is an operation, a dtype, distributions and the requested outputs.
_SWEEP = [
    ("unique", "int64", ("random", "few", "constant"), _EVERY_OUTPUT),
    ("unique", "int64", ("ids", "zipf"), _NEITHER_OR_BOTH),
    ("unique", "int32", ("ids", "voxels"), _NEITHER_OR_BOTH),
    ("unique", "float32", ("random", "few"), _NEITHER_OR_BOTH),
    ("unique_consecutive", "int64", ("random", "runs", "constant"), _NEITHER_OR_BOTH),
    ("unique_consecutive", "float32", ("runs",), _NEITHER_OR_BOTH),
]


def _compare(problem: UniqueProblem, target: Target) -> Workload:
    return Comparison(problem, SHOAL, PEERS[problem.op], target)


def _main(items: int, target: Target, device: str) -> list[Workload]:
    setup, statement = f"x = xp.arange({M}) % 1000", "shoal.unique(x, return_inverse=True)"
    return [
        _compare(UniqueProblem("unique", items, "zipf", inverse=True), target),
        *first_calls("unique+inverse", setup, statement, device),
    ]


def _sweep(total: int) -> list[Workload]:
    problems = [
        UniqueProblem(
            op, total // 4 if distribution == "voxels" else total, distribution, dtype, *output
        )
        for op, dtype, distributions, outputs in _SWEEP
        for distribution in distributions
        for output in outputs
    ]
    return [_compare(problem, NO_CLIFF) for problem in problems]


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    op = rng.choice(["unique", "unique", "unique_consecutive"])
    distribution = rng.choice(
        ["random", "few", "ids", "zipf"] if op == "unique" else ["random", "runs"]
    )
    dtype, inverse, counts = rng.choice(["int32", "int64"]), rng.random() < 0.5, rng.random() < 0.5
    return Comparison(
        UniqueProblem(op, size, distribution, dtype, inverse, counts), SHOAL, PEERS[op], target
    )


SUITES = {
    "main": {"cpu": _main(4 * M, NO_CLIFF, "cpu"), "cuda": _main(64 * M, Target(2.2, 2.8), "cuda")},
    "sweep": {"cpu": _sweep(2 * M), "cuda": _sweep(64 * M)},
}
