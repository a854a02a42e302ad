"""The workloads of `histogram`, `histogramdd` and `bincount`, and their targets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.histogram.contenders import PEERS, SHOAL
from benchmarks.histogram.problem import Counting
from benchmarks.inputs import K, M
from benchmarks.race import Race
from benchmarks.startup import first_calls
from benchmarks.workload import AHEAD, NO_CLIFF, Target, Workload

_line = partial(Counting, "histogram")
_points = partial(Counting, "histogramdd")
_ids = partial(Counting, "bincount", spread="zipf", dtype="int32")

_MAIN = {
    "cpu": {
        _line(16 * M, 256): AHEAD,
        _points(4 * M, 32, 3): Target(lead=2.3),
        _points(4 * M, 32, 3, edges=True): Target(lead=4),
        _ids(16 * M, 1000): Target(lead=1.6),
    },
    "cuda": {
        _line(256 * M, 256): Target(0.38, 4.2),
        _points(64 * M, 32, 3): Target(0.32, 44.2),
        _points(64 * M, 32, 3, weighted=True, deterministic=True): AHEAD,
        _points(64 * M, 1024, 2): Target(1.0, 18.3),
        _ids(128 * M, 1000): Target(0.45, 4.8),
    },
}


def _race(problem: Counting, target: Target) -> Workload:
    return Race(problem, SHOAL, PEERS[problem.op], target)


def _variants(problem: Counting) -> Iterator[Counting]:
    """The problem, and if it is plain, the same with weights, with edges and in one bin."""
    yield problem
    if not (problem.edges or problem.weighted):
        yield replace(problem, weighted=True)
        yield replace(problem, edges=problem.op != "bincount")
        yield replace(problem, spread="all-in-one")


def _main(device: str) -> list[Workload]:
    targets = _MAIN[device]
    problems = dict.fromkeys(each for problem in targets for each in _variants(problem))
    setup = f"x = xp.arange({M}, dtype=xp.float32)"
    return [
        *(_race(problem, targets.get(problem, AHEAD)) for problem in problems),
        *first_calls("histogram", setup, f"shoal.histogram(x, 256, (0, {M}))", device),
    ]


def _shapes(total: int) -> Iterator[Counting]:
    yield from (_line(total, bins) for bins in (2, 4 * K, 64 * K, M, 16 * M))
    yield _line(total, M, weighted=True)
    for items, bins in [(total // 16, 256), (4 * K, 256), (64, 16)]:
        yield _line(items, bins, rows=total // items)
    yield from (_line(total, 256, dtype=dtype) for dtype in ("float64", "bfloat16"))
    yield _line(total, 256, automatic=True)
    yield _points(total // 4, 32, 3, columns=True)
    yield _points(total // 4, 256, 3)
    yield _points(total // 8, 4, 8)
    yield _ids(total, 1000, dtype="int64")
    yield from (_ids(total, bins, spread="uniform") for bins in (M, 16 * M))
    yield _ids(total, 16 * M)


def _sweep(total: int) -> list[Workload]:
    return [_race(problem, NO_CLIFF) for problem in _shapes(total)]


SUITES = {
    "main": {device: _main(device) for device in _MAIN},
    "sweep": {"cpu": _sweep(2 * M), "cuda": _sweep(64 * M)},
}
