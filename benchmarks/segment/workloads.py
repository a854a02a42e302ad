"""The segment workloads and their targets."""

from itertools import product

from benchmarks.inputs import K, M
from benchmarks.race import Race
from benchmarks.segment.contenders import PEERS, SCATTER_ADD, SHOAL
from benchmarks.segment.problem import Reduction
from benchmarks.startup import first_calls
from benchmarks.workload import NO_CLIFF, SMALL_CALL, Target, Workload

_ORDERS = ("sorted", "unsorted")

# Problem, milliseconds on an H100 80GB, lead.
_GPU = [
    (Reduction("sorted", "sum", 4 * M, 64, 256 * K, "uniform"), 0.42, 1.0),
    (Reduction("sorted", "sum", 4 * M, 64, 256 * K, "zipf"), 0.43, 1.5),
    (Reduction("sorted", "max", 4 * M, 64, 256 * K, "zipf"), 0.45, 1.1),
    (Reduction("sorted", "sum", 4 * M, 128, 256 * K, "zipf", "bfloat16"), 0.45, 18.5),
    (Reduction("sorted", "sum", 64 * M, 1, M, "zipf"), 0.24, 7.3),
    (Reduction("sorted", "mean", 32 * M, 3, M, "uniform"), 0.22, 0.9),
    (Reduction("sorted", "max", 4 * M, 64, 256 * K, "zipf", gradient=True), 1.10, 7.4),
    (Reduction("offsets", "sum", 4 * M, 64, 256 * K, "uniform"), 0.39, 1.0),
    (Reduction("offsets", "mean", 32 * M, 3, M, "uniform"), 0.18, 1.0),
    (Reduction("unsorted", "sum", 4 * M, 64, 256 * K, "uniform"), 0.68, 1.7),
    (Reduction("unsorted", "sum", 4 * M, 64, 256 * K, "zipf"), 0.68, 2.5),
    (Reduction("unsorted", "mean", 4 * M, 64, 256 * K, "uniform"), 0.68, 1.8),
    (Reduction("unsorted", "max", 4 * M, 64, 256 * K, "uniform"), 0.70, 2.3),
    (Reduction("unsorted", "sum", 4 * M, 128, 256 * K, "zipf", "bfloat16"), 0.70, 6.0),
    (Reduction("unsorted", "sum", 64 * M, 1, M, "uniform"), 0.86, 1.0),
    (Reduction("unsorted", "sum", 4 * M, 64, 256 * K, "zipf", deterministic=True), 0.70, 237.8),
    (Reduction("unsorted", "sum", 4 * M, 64, 256 * K, "uniform", deterministic=True), 0.70, 2.3),
    (Reduction("grouped", "sum", 4 * M, 64, 256 * K, "uniform"), 0.47, None),
    (Reduction("grouped", "sum", 4 * M, 64, 256 * K, "zipf"), 0.47, None),
    (Reduction("shuffled", "sum", 4 * M, 64, 256 * K, "uniform"), None, None),
    (Reduction("shuffled", "sum", 64 * M, 1, M, "uniform"), None, None),
]

# Order, width, lead; each for the sum and the max of 1M rows, spread uniformly and by zipf.
_CPU = [("sorted", 64, 1.1), ("unsorted", 64, 1.3), ("sorted", 1, 1.0), ("unsorted", 1, 1.0)]

# Operation, type, widths; each for both orders and every spread.
_SWEEP = [
    ("sum", "float32", (1, 2, 3, 4, 7, 8, 16, 31, 32, 33, 64, 100, 128, 257, 512, 1024)),
    ("max", "float32", (1, 3, 33, 64, 1024)),
    ("sum", "float64", (1, 3, 64)),
]


def _gpu() -> list[Workload]:
    return [Race(problem, SHOAL, PEERS, Target(ms, lead)) for problem, ms, lead in _GPU]


def _cpu() -> list[Workload]:
    return [
        Race(Reduction(order, op, M, width, 64 * K, spread), SHOAL, PEERS, Target(lead=lead))
        for (order, width, lead), op, spread in product(_CPU, ("sum", "max"), ("uniform", "zipf"))
    ]


def _latency(device: str) -> list[Workload]:
    workloads: list[Workload] = []
    for order in _ORDERS:
        problem = Reduction(order, "sum", 1000, 1, 100, "uniform", prefix="small")
        workloads.append(Race(problem, SHOAL, [SCATTER_ADD], SMALL_CALL, has_floor=False))
    setup = "data, ids = xp.ones((65536, 64), dtype=xp.float32), xp.arange(65536) // 16"
    for order, function in zip(_ORDERS, ("segment_sum", "unsorted_segment_sum"), strict=True):
        statement = f"shoal.{function}(data, ids, 4096)"
        workloads += first_calls(f"{order} sum", setup, statement, device)
    return workloads


def _sweep(data_bytes: int) -> list[Workload]:
    workloads: list[Workload] = []
    spreads = ("uniform", "zipf", "all-in-one", "one-each")
    for (op, dtype, widths), order, spread in product(_SWEEP, _ORDERS, spreads):
        for width in widths:
            rows = data_bytes // (width * (8 if dtype == "float64" else 4)) // K * K
            segments = rows if spread == "one-each" else rows // 16
            problem = Reduction(order, op, rows, width, segments, spread, dtype)
            workloads.append(Race(problem, SHOAL, PEERS, NO_CLIFF))
    return workloads


SUITES = {
    "main": {"cpu": _cpu() + _latency("cpu"), "cuda": _gpu() + _latency("cuda")},
    "sweep": {"cpu": _sweep(32 * M), "cuda": _sweep(256 * M)},
}
