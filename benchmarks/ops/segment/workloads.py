"""The sizes and targets of the segment reductions."""

from itertools import product
from random import Random

from benchmarks.harness.comparison import Comparison
from benchmarks.harness.inputs import (
    K,
    M,
)
from benchmarks.harness.sampling import (
    FLOAT_DTYPES,
    GRADIENT_SHARE,
    ID_DISTRIBUTIONS,
    log_uniform,
    random_shape,
)
from benchmarks.harness.startup import first_calls
from benchmarks.harness.workload import NO_CLIFF, SMALL_CALL, Target, Workload
from benchmarks.ops.segment.implementations import PEERS, SCATTER_ADD, SHOAL
from benchmarks.ops.segment.problem import SegmentProblem

_ORDERS = ("sorted", "unsorted")

# Each entry is a problem, its target milliseconds on an H100 80GB, and its target speedup.
_GPU = [
    (SegmentProblem("sorted", "sum", 4 * M, 64, 256 * K, "uniform"), 0.42, 1.0),
    (SegmentProblem("sorted", "sum", 4 * M, 64, 256 * K, "zipf"), 0.43, 1.5),
    (SegmentProblem("sorted", "max", 4 * M, 64, 256 * K, "zipf"), 0.45, 1.1),
    (SegmentProblem("sorted", "sum", 4 * M, 128, 256 * K, "zipf", "bfloat16"), 0.45, 18.5),
    (SegmentProblem("sorted", "sum", 64 * M, 1, M, "zipf"), 0.24, 7.3),
    (SegmentProblem("sorted", "mean", 32 * M, 3, M, "uniform"), 0.19, 0.9),
    (SegmentProblem("sorted", "max", 4 * M, 64, 256 * K, "zipf", gradient=True), 1.10, 7.4),
    (SegmentProblem("offsets", "sum", 4 * M, 64, 256 * K, "uniform"), 0.39, 1.0),
    (SegmentProblem("offsets", "mean", 32 * M, 3, M, "uniform"), 0.18, 1.0),
    (SegmentProblem("unsorted", "sum", 4 * M, 64, 256 * K, "uniform"), 0.49, 1.7),
    (SegmentProblem("unsorted", "sum", 4 * M, 64, 256 * K, "zipf"), 0.49, 2.5),
    (SegmentProblem("unsorted", "mean", 4 * M, 64, 256 * K, "uniform"), 0.49, 1.8),
    (SegmentProblem("unsorted", "max", 4 * M, 64, 256 * K, "uniform"), 0.49, 2.3),
    (SegmentProblem("unsorted", "sum", 4 * M, 128, 256 * K, "zipf", "bfloat16"), 0.49, 6.0),
    (SegmentProblem("unsorted", "sum", 64 * M, 1, M, "uniform"), 0.86, 1.0),
    (
        SegmentProblem("unsorted", "sum", 4 * M, 64, 256 * K, "zipf", deterministic=True),
        0.49,
        237.8,
    ),
    (
        SegmentProblem("unsorted", "sum", 4 * M, 64, 256 * K, "uniform", deterministic=True),
        0.49,
        2.3,
    ),
    (SegmentProblem("grouped", "sum", 4 * M, 64, 256 * K, "uniform"), 0.47, None),
    (SegmentProblem("grouped", "sum", 4 * M, 64, 256 * K, "zipf"), 0.47, None),
    (SegmentProblem("shuffled", "sum", 4 * M, 64, 256 * K, "uniform"), None, None),
    (SegmentProblem("shuffled", "sum", 64 * M, 1, M, "uniform"), None, None),
]

# Each entry is an order, a width and a target speedup. It runs as the sum and the max of 1M rows,
# with uniform and with zipf ids.
_CPU = [("sorted", 64, 1.1), ("unsorted", 64, 1.3), ("sorted", 1, 1.0), ("unsorted", 1, 1.0)]

# Each entry is an operation, a dtype and widths. It runs in both orders and every distribution.
_SWEEP = [
    ("sum", "float32", (1, 2, 3, 4, 7, 8, 16, 31, 32, 33, 64, 100, 128, 257, 512, 1024)),
    ("max", "float32", (1, 3, 33, 64, 1024)),
    ("sum", "float64", (1, 3, 64)),
]


def _gpu() -> list[Workload]:
    return [Comparison(problem, SHOAL, PEERS, Target(ms, speedup)) for problem, ms, speedup in _GPU]


def _cpu() -> list[Workload]:
    return [
        Comparison(
            SegmentProblem(order, op, M, width, 64 * K, distribution),
            SHOAL,
            PEERS,
            Target(speedup=speedup),
        )
        for (order, width, speedup), op, distribution in product(
            _CPU, ("sum", "max"), ("uniform", "zipf")
        )
    ]


def _latency(device: str) -> list[Workload]:
    workloads: list[Workload] = []
    for order in _ORDERS:
        problem = SegmentProblem(order, "sum", 1000, 1, 100, "uniform", prefix="small")
        workloads.append(Comparison(problem, SHOAL, [SCATTER_ADD], SMALL_CALL, has_floor=False))
    setup = "data, ids = xp.ones((65536, 64), dtype=xp.float32), xp.arange(65536) // 16"
    for order, function in zip(_ORDERS, ("segment_sum", "unsorted_segment_sum"), strict=True):
        statement = f"shoal.{function}(data, ids, 4096)"
        workloads += first_calls(f"{order} sum", setup, statement, device)
    return workloads


def _sweep(data_bytes: int) -> list[Workload]:
    workloads: list[Workload] = []
    distributions = ("uniform", "zipf", "all-in-one", "one-each")
    for (op, dtype, widths), order, distribution in product(_SWEEP, _ORDERS, distributions):
        for width in widths:
            rows = data_bytes // (width * (8 if dtype == "float64" else 4)) // K * K
            segments = rows if distribution == "one-each" else rows // 16
            problem = SegmentProblem(order, op, rows, width, segments, distribution, dtype)
            workloads.append(Comparison(problem, SHOAL, PEERS, NO_CLIFF))
    return workloads


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    rows, width = random_shape(rng, size, min(1024, size // 16))
    order, op = rng.choice(["sorted", "offsets", "unsorted"]), rng.choice(["sum", "mean", "max"])
    segments, distribution = log_uniform(rng, 2, rows), rng.choice(ID_DISTRIBUTIONS)
    dtype = rng.choice(FLOAT_DTYPES)
    # The peers split a gradient between tied maxima, and bfloat16 has many ties.
    gradient = rng.random() < GRADIENT_SHARE and (op, dtype) != ("max", "bfloat16")
    problem = SegmentProblem(order, op, rows, width, segments, distribution, dtype, gradient)
    return Comparison(problem, SHOAL, PEERS, target)


SUITES = {
    "main": {"cpu": _cpu() + _latency("cpu"), "cuda": _gpu() + _latency("cuda")},
    "sweep": {"cpu": _sweep(32 * M), "cuda": _sweep(256 * M)},
}
