"""What a workload is, and what measuring one gives."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from benchmarks.machine import Machine


class Target(NamedTuple):
    ms: float | None = None  # on the GPU, for an H100 80GB
    lead: float | None = None  # the fastest peer's time over shoal's


class Outcome(NamedTuple):
    """How one contender did. It has no time if it is wrong, failed or lacks the operation."""

    seconds: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Result:
    name: str
    target: Target
    shoal: Outcome
    peers: dict[str, Outcome] = field(default_factory=dict)
    floor_seconds: float | None = None


class Workload(Protocol):
    @property
    def name(self) -> str: ...

    def measure(self, machine: Machine, with_peers: bool) -> Result: ...
