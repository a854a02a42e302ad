"""The workloads of the segment statistics, and their targets."""

from itertools import product

from benchmarks.inputs import K, M
from benchmarks.race import Race
from benchmarks.startup import first_calls
from benchmarks.statistics.contenders import GEOMETRIC, PEERS, SHOAL
from benchmarks.statistics.problem import Statistic
from benchmarks.workload import NO_CLIFF, Target, Workload

_ORDERS = ("sorted", "unsorted")
_ROWS_PER_SEGMENT = 16

# Operation, spread, widths; each for both orders. A softmax is followed by its backward pass.
_SWEEP = [
    ("softmax", "zipf", (1, 2, 3, 4, 8, 12, 16, 64)),
    ("softmax", "uniform", (1, 8)),
    ("softmax", "all-in-one", (8,)),
    ("var", "zipf", (1, 8, 64)),
    ("logsumexp", "zipf", (1, 8, 64)),
]


def _problem(order: str, op: str, rows: int, width: int, spread: str) -> Statistic:
    segments = rows // _ROWS_PER_SEGMENT
    return Statistic(order, op, rows, width, segments, spread, gradient=op == "softmax")


def _main(edges: int, target: Target, device: str) -> list[Workload]:
    """Attention over a graph's edges, beside PyTorch Geometric's. The sweep has the other peers."""
    problems = [_problem(order, "softmax", edges, 8, "zipf") for order in _ORDERS]
    setup = "data, ids = xp.ones((65536, 8), dtype=xp.float32), xp.arange(65536) // 16"
    return [
        *(Race(problem, SHOAL, GEOMETRIC, target, reports_memory=True) for problem in problems),
        *first_calls("sorted softmax", setup, "shoal.segment_softmax(data, ids, 4096)", device),
    ]


def _sweep(elements: int) -> list[Workload]:
    return [
        Race(_problem(order, op, elements // width // K * K, width, spread), SHOAL, PEERS, NO_CLIFF)
        for (op, spread, widths), order in product(_SWEEP, _ORDERS)
        for width in widths
    ]


SUITES = {
    "main": {"cpu": _main(M, NO_CLIFF, "cpu"), "cuda": _main(16 * M, Target(lead=3), "cuda")},
    "sweep": {"cpu": _sweep(4 * M), "cuda": _sweep(32 * M)},
}
