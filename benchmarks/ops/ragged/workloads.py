"""The workloads on ragged segments, and their targets."""

from itertools import product
from random import Random
from typing import Any

from benchmarks.harness.comparison import Comparison
from benchmarks.harness.inputs import K, M
from benchmarks.harness.sampling import GRADIENT_SHARE, log_uniform
from benchmarks.harness.workload import AHEAD, Target, Workload
from benchmarks.ops.ragged.compositions import BY_SORTING
from benchmarks.ops.ragged.implementations import SHOAL, peers
from benchmarks.ops.ragged.problem import RaggedProblem

_MEAN_LENGTHS = {"uniform": 32, "zipf": 128}

# Each operation has a target on an H100 80GB for each distribution.
_GPU_TARGETS = {
    "sort": {"uniform": Target(0.45, 12.7), "zipf": Target(1.2, 4.8)},
    "topk": {"uniform": Target(0.30, 18.3), "zipf": Target(0.40, 13.8)},
    "median": {"uniform": Target(0.30, 18.3), "zipf": Target(0.60, 9.2)},
    "cumsum": {"uniform": Target(0.16, 3.0), "zipf": Target(0.16, 2.7)},
}
_CPU_TARGET = Target(speedup=3)

_SWEEP_LENGTHS = (*(2**power for power in range(15)), 64 * K, 256 * K, M, 4 * M, 16 * M)
# The sweep has many workloads, so it times each for this share of the usual time.
_SWEEP_BUDGET_SHARE = 0.2


def _problem(
    op: str, elements: int, distribution: str, form: str = "offsets", width: int = 1, **options: Any
) -> RaggedProblem:
    rows = elements // width
    segments = rows // _MEAN_LENGTHS[distribution]
    return RaggedProblem(op, rows, segments, distribution, form, width, **options)


def _compare(problem: RaggedProblem, target: Target, budget_share: float = 1) -> Comparison:
    return Comparison(problem, SHOAL, peers(problem), target, budget_share=budget_share)


def _variants(elements: int) -> list[RaggedProblem]:
    """Return the other functions, forms of ids and shapes, which need only be ahead of torch."""
    uniform = ("cumprod", "cummax", "first", "to_padded", "from_padded")
    return [
        *(_problem("sort", elements, each, position_bits=32) for each in _MEAN_LENGTHS),
        *(_problem(op, elements, "zipf") for op in ("rank", "quantile")),
        *(_problem(op, elements, "uniform") for op in uniform),
        *(_problem(op, elements, "zipf", "shuffled") for op in ("count", "sort")),
        _problem("cumsum", elements, "zipf", "sorted"),
        *(_problem(op, elements, "uniform", width=64) for op in ("median", "cumsum")),
        *(_problem(op, elements, "uniform", gradient=True) for op in ("sort", "median", "cumprod")),
    ]


def _gpu(rows: int) -> list[Workload]:
    problems = [
        (_problem(op, rows, distribution), target)
        for op, targets in _GPU_TARGETS.items()
        for distribution, target in targets.items()
    ]
    problems += [(problem, AHEAD) for problem in _variants(rows)]
    return [_compare(problem, target) for problem, target in problems]


def _cpu(rows: int) -> list[Workload]:
    return [
        _compare(_problem(op, rows, distribution), _CPU_TARGET)
        for op, distribution in product(_GPU_TARGETS, _MEAN_LENGTHS)
    ]


def _sweep(rows: int) -> list[Workload]:
    shapes = [
        (rows // length, distribution)
        for distribution, length in product(_MEAN_LENGTHS, _SWEEP_LENGTHS)
        if length < rows
    ]
    shapes += [(1, "uniform"), (rows, "one-each"), (rows, "mostly-empty")]
    return [
        _compare(RaggedProblem(op, rows, segments, distribution), AHEAD, _SWEEP_BUDGET_SHARE)
        for op, (segments, distribution) in product(_GPU_TARGETS, shapes)
    ]


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    op = rng.choice([*_GPU_TARGETS, *_GPU_TARGETS, "rank", "quantile", "cumprod", "first"])
    form = rng.choice(["offsets", "sorted", "shuffled" if op in BY_SORTING else "offsets"])
    gradient = op in ("sort", "median", "cumsum", "cumprod") and rng.random() < GRADIENT_SHARE
    segments, distribution = log_uniform(rng, 2, size // 4), rng.choice([*_MEAN_LENGTHS])
    return _compare(RaggedProblem(op, size, segments, distribution, form, 1, gradient), target)


SUITES = {
    "main": {"cpu": _cpu(8 * M), "cuda": _gpu(32 * M)},
    "sweep": {"cpu": _sweep(2 * M), "cuda": _sweep(32 * M)},
}
