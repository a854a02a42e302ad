"""The search workloads and their targets."""

from collections.abc import Iterator

from benchmarks.inputs import K, M
from benchmarks.race import Race
from benchmarks.search.contenders import PEERS, SHOAL, TORCH
from benchmarks.search.problem import Searching
from benchmarks.startup import first_calls
from benchmarks.workload import AHEAD, NO_CLIFF, SMALL_CALL, Target, Workload

_MAIN = {
    "cpu": {Searching(4 * M, K): Target(lead=5), Searching(4 * M, 4 * M): Target(lead=2.5)},
    "cuda": {
        Searching(64 * M, K): Target(0.22, 3.5),
        Searching(64 * M, 16 * M): Target(3.0, 2.8),
        Searching(64 * M, 16 * M, "clustered"): AHEAD,
        Searching(64 * M, 16 * M, "few"): AHEAD,
    },
}


def _main(device: str) -> list[Workload]:
    small = Searching(1000, 1000, int32=False, prefix="small")
    setup = f"x = xp.arange({M}, dtype=xp.float32)"
    return [
        *(Race(problem, SHOAL, PEERS, target) for problem, target in _MAIN[device].items()),
        Race(small, SHOAL, [TORCH], SMALL_CALL, has_floor=False),
        *first_calls("searchsorted", setup, "shoal.searchsorted(x[:1024], x)", device),
    ]


def _shapes(total: int) -> Iterator[Searching]:
    yield from (Searching(total, entries) for entries in (2, 32, 8 * K, 64 * K, M, 16 * M))
    yield from (Searching(queries, 16 * M) for queries in (K, 64 * K))
    yield from (Searching(size, size, rows=total // size) for size in (16, K, total // 4))
    yield Searching(total, K, dtype="int64")
    yield Searching(total, M, dtype="float64")
    yield Searching(total, K, dtype="float16")
    yield from (Searching(total, entries, sorter=True) for entries in (K, M))


def _sweep(total: int) -> list[Workload]:
    return [Race(problem, SHOAL, PEERS, NO_CLIFF) for problem in _shapes(total)]


SUITES = {
    "main": {device: _main(device) for device in _MAIN},
    "sweep": {"cpu": _sweep(M), "cuda": _sweep(16 * M)},
}
