"""The workload protocol, its performance targets, and the results of measuring it."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from benchmarks.harness.machine import Machine


class Target(NamedTuple):
    ms: float | None = None  # GPU times are for an H100 80GB.
    speedup: float | None = None  # This is the fastest peer's time divided by shoal's.


_MIN_LEVEL_SPEEDUP = 1 / 1.1
AHEAD = Target(speedup=1)
NO_CLIFF = Target(
    speedup=_MIN_LEVEL_SPEEDUP
)  # No shape may be over 10% slower than the fastest peer.
SMALL_CALL = Target(speedup=1 / 1.3)  # A tiny call may be 30% slower than torch's own.


class Measurement(NamedTuple):
    """One implementation's result. `seconds` is None if it was wrong, failed or was skipped."""

    seconds: float | None = None
    note: str = ""
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Result:
    name: str
    target: Target
    shoal: Measurement
    peers: dict[str, Measurement] = field(default_factory=dict)
    floor_seconds: float | None = None
    shoal_in_jax: Measurement | None = None

    @property
    def failures(self) -> list[str]:
        """Why shoal has no time, in each framework in which it has none."""
        return [each.note for each in (self.shoal, self.shoal_in_jax) if each and not each.seconds]

    @property
    def may_be_retried(self) -> bool:
        """Whether a library raised an error, and no result of shoal's was wrong."""
        if any(note.startswith("wrong") for note in self.failures):
            return False
        return bool(self.failures) or any(p.note.startswith("failed") for p in self.peers.values())

    @property
    def speedups(self) -> dict[str, float]:
        """Each peer's time divided by shoal's, which for JAX is `shoal_in_jax` if that was run."""
        speedups = {}
        for name, peer in self.peers.items():
            ours = (name == "jax" and self.shoal_in_jax) or self.shoal
            if peer.seconds and ours.seconds:
                speedups[name] = peer.seconds / ours.seconds
        return speedups

    @property
    def speedup(self) -> float | None:
        return min(self.speedups.values(), default=None)

    @property
    def is_behind(self) -> bool:
        """Whether shoal takes over 10% longer than the fastest peer."""
        return self.speedup is not None and self.speedup < _MIN_LEVEL_SPEEDUP


class Workload(Protocol):
    @property
    def name(self) -> str: ...

    def measure(self, machine: Machine, peers: Sequence[str]) -> Result:
        """Run shoal, and the peers whose name or module matches a pattern in `peers`."""


def matching(workloads: Sequence[Workload], patterns: Sequence[str]) -> list[Workload]:
    """Return the workloads that match any pattern, or all of them if none is given."""
    return [w for w in workloads if any(_matches(w.name, pattern) for pattern in patterns or [""])]


def _matches(name: str, pattern: str) -> bool:
    return all(fnmatch.filter(name.lower().split(), word) for word in pattern.lower().split())
