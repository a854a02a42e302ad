"""The main, sweep and random suites, which gather the workloads of every family."""

from collections.abc import Sequence
from random import Random

from benchmarks.harness.inputs import M
from benchmarks.harness.sampling import log_uniform
from benchmarks.harness.startup import IMPORT
from benchmarks.harness.workload import NO_CLIFF, SMALL_CALL, Workload, matching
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
    *(segment, segment, messages, scatter, scatter),
    *(sort, sort, unique, search, histogram),
)
_RANDOM_PROBLEMS = 200
_MIN_ELEMENTS, _MAX_ELEMENTS = 1000, {"cpu": 4_000_000, "cuda": 100_000_000}
# Below this many elements, the overhead of a call dominates its time.
_OVERHEAD_BOUND = {"cpu": M // 64, "cuda": M}


def select(suite: str, device: str, patterns: Sequence[str] = ()) -> list[Workload]:
    """Return the suite's workloads that match any pattern, or all of them if none is given."""
    if suite == "random":
        workloads = _random_suite(device)
    else:
        suites = [family.SUITES[suite] for family in FAMILIES if suite in family.SUITES]
        workloads = [workload for by_device in suites for workload in by_device[device]]
    if suite == "main":
        workloads.append(IMPORT)
    return matching(workloads, patterns)


def _random_suite(device: str) -> list[Workload]:
    """Return seeded random problems, which find performance cliffs that the sweeps miss."""
    rng = Random(0)
    sizes = [
        log_uniform(rng, _MIN_ELEMENTS, _MAX_ELEMENTS[device]) for _ in range(_RANDOM_PROBLEMS)
    ]
    return [
        rng.choice(_RANDOM_FAMILIES).random_workload(
            rng, size, SMALL_CALL if size < _OVERHEAD_BOUND[device] else NO_CLIFF
        )
        for size in sorted(sizes)
    ]
