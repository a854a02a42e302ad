"""The workloads of `unique` and `unique_consecutive`, and their targets."""

from benchmarks.inputs import M
from benchmarks.race import Race
from benchmarks.startup import first_calls
from benchmarks.unique.contenders import PEERS, SHOAL
from benchmarks.unique.problem import Distinct
from benchmarks.workload import NO_CLIFF, Target, Workload

# Whether the inverse and the counts are asked for.
_ENDS = [(False, False), (True, True)]
_ALL = [*_ENDS, (True, False), (False, True)]

# Operation, type, spreads, outputs.
_SWEEP = [
    ("unique", "int64", ("random", "few", "constant"), _ALL),
    ("unique", "int64", ("ids", "zipf"), _ENDS),
    ("unique", "int32", ("ids", "voxels"), _ENDS),
    ("unique", "float32", ("random", "few"), _ENDS),
    ("unique_consecutive", "int64", ("random", "runs", "constant"), _ENDS),
    ("unique_consecutive", "float32", ("runs",), _ENDS),
]


def _race(problem: Distinct, target: Target) -> Workload:
    return Race(problem, SHOAL, PEERS[problem.op], target)


def _main(items: int, target: Target, device: str) -> list[Workload]:
    setup, statement = f"x = xp.arange({M}) % 1000", "shoal.unique(x, return_inverse=True)"
    return [
        _race(Distinct("unique", items, "zipf", inverse=True), target),
        *first_calls("unique+inverse", setup, statement, device),
    ]


def _sweep(total: int) -> list[Workload]:
    problems = [
        Distinct(op, total // 4 if spread == "voxels" else total, spread, dtype, *output)
        for op, dtype, spreads, outputs in _SWEEP
        for spread in spreads
        for output in outputs
    ]
    return [_race(problem, NO_CLIFF) for problem in problems]


SUITES = {
    "main": {"cpu": _main(4 * M, NO_CLIFF, "cpu"), "cuda": _main(64 * M, Target(5.0, 2.8), "cuda")},
    "sweep": {"cpu": _sweep(2 * M), "cuda": _sweep(64 * M)},
}
