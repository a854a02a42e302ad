"""What a workload is, and what measuring one gives."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from benchmarks.machine import Machine


class Target(NamedTuple):
    ms: float | None = None  # on the GPU, for an H100 80GB
    lead: float | None = None  # the fastest peer's time over shoal's


AHEAD = Target(lead=1)
NO_CLIFF = Target(lead=1 / 1.1)  # on any shape
SMALL_CALL = Target(lead=1 / 1.3)  # beside torch's own call


class Outcome(NamedTuple):
    """How one contender did. It has no time if it is wrong, failed or lacks the operation."""

    seconds: float | None = None
    note: str = ""
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Result:
    name: str
    target: Target
    shoal: Outcome
    peers: dict[str, Outcome] = field(default_factory=dict)
    floor_seconds: float | None = None

    @property
    def lead(self) -> float | None:
        """The fastest peer's time over shoal's."""
        times = [peer.seconds for peer in self.peers.values() if peer.seconds]
        return min(times) / self.shoal.seconds if times and self.shoal.seconds else None


class Workload(Protocol):
    @property
    def name(self) -> str: ...

    def measure(self, machine: Machine, peers: Sequence[str]) -> Result:
        """`peers` are patterns for the names or the modules of the peers to run."""


def matching(workloads: Sequence[Workload], patterns: Sequence[str]) -> list[Workload]:
    """The workloads that match any of the patterns; all of them if there is none."""
    return [w for w in workloads if any(_matches(w.name, pattern) for pattern in patterns or [""])]


def _matches(name: str, pattern: str) -> bool:
    return all(fnmatch.filter(name.lower().split(), word) for word in pattern.lower().split())
