"""The message passing workloads and their targets."""

from dataclasses import replace

from benchmarks.inputs import K, M
from benchmarks.messages.contenders import PEERS, SHOAL
from benchmarks.messages.problem import Passing
from benchmarks.race import Race
from benchmarks.startup import first_calls
from benchmarks.workload import NO_CLIFF, Target, Workload

_EDGES_PER_NODE = 16
_WIDTHS = (1, 2, 3, 4, 8, 16, 32, 33, 64, 128, 256, 1024)
_GRADIENT_WIDTHS = (1, 8, 33, 256)


def _main(edges: int, target: Target, device: str) -> list[Workload]:
    plain = Passing("sum", edges, 64, edges // _EDGES_PER_NODE)
    others = [
        replace(plain, weighted=True),
        replace(plain, gradient=True),
        replace(plain, weighted=True, gradient=True),
        replace(plain, grouped=True),
        replace(plain, grouped=True, gradient=True),
        replace(plain, op="max"),
    ]
    setup = "data, steps = xp.ones((4096, 64), dtype=xp.float32), xp.arange(65536); "
    setup += "ids, rows = steps // 16, steps % 4096"
    statement = "shoal.segment_sum(data, ids, 4096, rows=rows)"
    return [
        Race(plain, SHOAL, PEERS, target, reports_memory=True),
        *(Race(problem, SHOAL, PEERS, NO_CLIFF, reports_memory=True) for problem in others),
        *first_calls("gather+sum", setup, statement, device),
    ]


def _sweep(elements: int) -> list[Workload]:
    """The messages have about `elements`, and narrow ones no more edges than those of width 4."""
    workloads: list[Workload] = []
    for widths, both in [(_WIDTHS, False), (_GRADIENT_WIDTHS, True)]:
        for width in widths:
            edges = elements // max(width, 4) // K * K
            problem = Passing("sum", edges, width, edges // _EDGES_PER_NODE, both, both)
            workloads.append(Race(problem, SHOAL, PEERS, NO_CLIFF))
    return workloads


SUITES = {
    "main": {"cpu": _main(M, NO_CLIFF, "cpu"), "cuda": _main(16 * M, Target(0.80, 2.2), "cuda")},
    "sweep": {"cpu": _sweep(8 * M), "cuda": _sweep(64 * M)},
}
