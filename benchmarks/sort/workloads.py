"""The sorting and selection workloads and their targets.

In the sweep, a name's first word is its series: lengths, data, types, axis0 or light.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from benchmarks.inputs import K, M
from benchmarks.race import Race
from benchmarks.sort.contenders import PEERS, SHOAL
from benchmarks.sort.problem import Ordering
from benchmarks.startup import first_calls
from benchmarks.workload import NO_CLIFF, SMALL_CALL, Target, Workload

# Problem, milliseconds on an H100 80GB, lead.
_GPU = [
    (Ordering("sort", 2 * M, 32), 0.34, 9.3),
    (Ordering("sort", 256 * K, 256), 0.66, 3.6),
    (Ordering("sort", 64 * K, K), 1.00, 2.3),
    (Ordering("sort", 8 * K, 8 * K), 1.10, 5.1),
    (Ordering("sort", 256, 128 * K), 1.30, 2.2),
    (Ordering("sort", 256, 128 * K, dtype="bfloat16"), 0.65, 2.0),
    (Ordering("sort", 1, 64 * M), 2.15, 1.6),
    (Ordering("sort", 1, 64 * M, dtype="int64"), 6.20, 1.5),
    (Ordering("topk", 256 * K, 256, 8), 0.25, 9.6),
    (Ordering("topk", 256, 128 * K, 50), 0.12, 5.3),
    (Ordering("topk", 1, 64 * M, 1024), 0.25, 5.6),
]

# Problem, lead.
_CPU = [
    (Ordering("sort", 4 * K, K), 6.0),
    (Ordering("sort", 64 * K, 32), 4.0),
    (Ordering("sort", 1, 4 * M), 6.0),
    (Ordering("topk", 64, 128 * K, 50), 3.0),
]

# Row lengths of the sweep. Those above a device's total become one row of that total.
_EVERY_LENGTH = (
    *(2, 3, 5, 8, 16, 17, 32, 33, 64, 100, 129, 256, 257, 513, 1000, K, K + 1, 2 * K + 1, 4 * K),
    *(4 * K + 1, 8 * K, 8 * K + 1, 16 * K, 16 * K + 1, 32 * K + 1, 50_257, 128 * K, 256 * K + 1),
    *(M, M + 1, 4 * M + 1, 10_000_019, 16 * M, 32 * M + 1, 64 * M),
)
_SOME_LENGTHS = (32, K, 8 * K, 128 * K, 64 * M)
_TOPK_LENGTHS = (8, 64, 257, K, 8 * K + 1, 128 * K, 2 * M, 64 * M)
_LIGHT_LENGTHS = (10 * K, 100 * K, M)


def _race(problem: Ordering, target: Target) -> Workload:
    return Race(problem, SHOAL, PEERS[problem.op], target)


def _gpu() -> list[Workload]:
    return [
        *(_race(problem, Target(ms, lead)) for problem, ms, lead in _GPU),
        *(_race(replace(problem, position_bits=64), NO_CLIFF) for problem, _, _ in _GPU),
    ]


def _cpu() -> list[Workload]:
    return [_race(problem, Target(lead=lead)) for problem, lead in _CPU]


def _latency(device: str) -> list[Workload]:
    workloads: list[Workload] = []
    for op, k in [("sort", 0), ("topk", 10)]:
        problem = Ordering(op, 1, 1000, k, position_bits=64, prefix="small")
        workloads.append(Race(problem, SHOAL, PEERS[op][:1], SMALL_CALL, has_floor=False))
    for op, rows, length in [("sort", K, K), ("sort", 1, M), ("topk", 8, 128 * K)]:
        problem = Ordering(op, rows, length)
        setup = f"x = xp.sin(xp.arange({rows * length}, dtype=xp.float32)).reshape({rows}, -1)"
        statement = "shoal.sort(x)" if op == "sort" else "shoal.topk(x, 50)"
        workloads += first_calls(f"{op} {problem.shape_word}", setup, statement, device)
    return workloads


def _sweep_problems(total: int) -> Iterator[Ordering]:
    def filled(prefix: str, op: str, length: int, k: int = 0, **options: Any) -> Ordering:
        length = min(length, total)
        rows = total // length
        rows -= rows % K if rows > 16 * K else 0
        return Ordering(op, rows, length, min(k, length // 2), prefix=prefix, **options)

    for length in _EVERY_LENGTH:
        yield filled("lengths", "sort", length)
    for spread, length in product(("presorted", "reversed", "constant", "few"), _SOME_LENGTHS):
        yield filled("data", "sort", length, spread=spread)
    for dtype, length in product(("int64", "float64", "bfloat16", "uint8"), _SOME_LENGTHS):
        yield filled("types", "sort", length, dtype=dtype)
    for length in (128 * K, 64 * M):
        yield filled("data", "sort", length, dtype="int64", spread="few")
    for length in (4, 32, K, 128 * K):
        yield filled("axis0", "sort", length, axis=0)

    half = total  # `filled` cuts k to half the row
    for length, k in product(_TOPK_LENGTHS, (1, 8, 100, 2 * K, half)):
        yield filled("lengths", "topk", length, k)
    for spread, length in product(("constant", "presorted", "reversed"), (256, 128 * K, 64 * M)):
        yield filled("data", "topk", length, 50, spread=spread)
    for dtype, length in product(("bfloat16", "float64"), (256, 128 * K)):
        yield filled("types", "topk", length, 50, dtype=dtype)
    for length in (9, *_SOME_LENGTHS):
        yield filled("lengths", "kthvalue", length, half)

    for (op, k), length in product([("sort", 0), ("topk", 50)], _LIGHT_LENGTHS):
        yield Ordering(op, 1, length, k, prefix="light")


def _sweep(total: int) -> list[Workload]:
    return [_race(problem, NO_CLIFF) for problem in dict.fromkeys(_sweep_problems(total))]


SUITES = {
    "main": {"cpu": _cpu() + _latency("cpu"), "cuda": _gpu() + _latency("cuda")},
    "sweep": {"cpu": _sweep(2 * M), "cuda": _sweep(64 * M)},
}
