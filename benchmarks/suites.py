"""The main, middling, sweep and random suites, which gather the workloads of every family."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import geometric_mean

from benchmarks.changing import workloads as changing
from benchmarks.harness.comparison import Comparison, Shrinkable
from benchmarks.harness.sampling import log_uniform
from benchmarks.harness.startup import IMPORT
from benchmarks.harness.workload import NO_CLIFF, Result, Target, Workload, matching
from benchmarks.ops import (
    attention,
    histogram,
    messages,
    ragged,
    scatter,
    search,
    segment,
    sort,
    statistics,
    unique,
)

# The results are reported in this order.
FAMILIES = (
    *(segment, messages, attention, statistics, scatter),
    *(sort, ragged, unique, search, histogram),
)

# These families define `random_workload`. One that is listed twice is chosen twice as often.
# A change here changes every random problem, so the published results must be measured again.
_RANDOM_FAMILIES = (
    *(segment, segment, segment, messages, attention, statistics, scatter, scatter),
    *(sort, sort, ragged, ragged, unique, search, histogram, changing, changing),
)
_RANDOM_PROBLEMS = 200
_MIN_ELEMENTS, _MAX_ELEMENTS = 1000, {"cpu": 4_000_000, "cuda": 100_000_000}
# The published results use this seed. Tune with any other, so that its problems stay unseen.
PUBLISHED_SEED = 1
_MIDDLING_TARGET = Target(speedup=0.95)


def select(
    suite: str, device: str, patterns: Sequence[str] = (), seed: int = PUBLISHED_SEED
) -> list[Workload]:
    """Return the suite's workloads that match any pattern, or all of them if none is given."""
    if suite == "random":
        workloads = _random_suite(device, seed)
    elif suite == "middling":
        workloads = _middling_suite()
    else:
        suites = [family.SUITES[suite] for family in FAMILIES if suite in family.SUITES]
        workloads = [workload for by_device in suites for workload in by_device[device]]
    if suite == "main":
        workloads.append(IMPORT)
    return matching(workloads, patterns)


def _middling_suite() -> list[Workload]:
    """Return the GPU's workloads that have a target time, at smaller and odd sizes."""
    return [
        replace(workload, problem=workload.problem.middling(), target=_MIDDLING_TARGET)
        for workload in select("main", "cuda")
        if isinstance(workload, Comparison) and isinstance(workload.problem, Shrinkable)
        if workload.target.ms and workload.target.speedup
    ]


def _random_suite(device: str, seed: int) -> list[Workload]:
    """Return seeded random problems, which find performance cliffs that the sweeps miss."""
    rng = Random(seed)
    sizes = [
        log_uniform(rng, _MIN_ELEMENTS, _MAX_ELEMENTS[device]) for _ in range(_RANDOM_PROBLEMS)
    ]
    return [
        rng.choice(_RANDOM_FAMILIES).random_workload(rng, size, NO_CLIFF) for size in sorted(sizes)
    ]


def summary(results: Sequence[Result]) -> dict[str, str]:
    """Return the geometric mean of the speedups, and the number of workloads that are behind."""
    speedups = [result.speedup for result in results if result.speedup]
    if not speedups:
        return {}
    behind = sum(result.is_behind for result in results)
    return {
        "Geometric mean speedup": f"{geometric_mean(speedups):.2f}x",
        "Over 10% slower than a baseline": f"{behind} of {len(speedups)} workloads",
    }
