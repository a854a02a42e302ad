"""Every workload, by suite and device, and choosing among them."""

from collections.abc import Sequence

from benchmarks.drawn import drawn
from benchmarks.histogram import workloads as histogram
from benchmarks.messages import workloads as messages
from benchmarks.scatter import workloads as scatter
from benchmarks.search import workloads as search
from benchmarks.segment import workloads as segment
from benchmarks.sort import workloads as sort
from benchmarks.startup import IMPORT
from benchmarks.statistics import workloads as statistics
from benchmarks.unique import workloads as unique
from benchmarks.workload import Workload, matching

FAMILIES = [
    family.SUITES
    for family in (segment, messages, statistics, scatter, sort, unique, search, histogram)
]


def select(suite: str, device: str, patterns: Sequence[str] = ()) -> list[Workload]:
    """The workloads that match any of the patterns; all of them if there is none."""
    if suite == "random":
        workloads = drawn(device)
    else:
        workloads = [workload for family in FAMILIES for workload in family[suite][device]]
    if suite == "main":
        workloads.append(IMPORT)
    return matching(workloads, patterns)
