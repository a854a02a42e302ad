"""A workload in which shoal and its peers solve one problem, each checked and then timed."""

import fnmatch
import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from benchmarks.check import Exact, Expected, WrongResultError, check
from benchmarks.machine import Machine
from benchmarks.workload import Outcome, Result, Target

Call = Callable[[], Any]


class Case(Protocol):
    """The inputs of a problem, as torch tensors on the device."""

    @property
    def floor_bytes(self) -> int:
        """The inputs read once, and the outputs written once."""

    def expected(self) -> Sequence[Expected | Exact]: ...


class Problem(Protocol):
    @property
    def name(self) -> str: ...

    def generate(self, device: str) -> Case: ...


class Contender(NamedTuple):
    """`prepare(module, case)` gives the call to time, or raises NotImplementedError."""

    name: str
    module: str
    prepare: Callable[[Any, Any], Call]
    devices: tuple[str, ...] = ("cpu", "cuda")


@dataclass(frozen=True)
class Race:
    problem: Problem
    shoal: Contender
    peers: Sequence[Contender]
    target: Target
    has_floor: bool = True  # not when the time is all overhead
    reports_memory: bool = False  # on the GPU, of the contenders that allocate through torch

    @property
    def name(self) -> str:
        return self.problem.name

    def measure(self, machine: Machine, peers: Sequence[str]) -> Result:
        case = self.problem.generate(machine.device)
        expected = case.expected()

        def run(contender: Contender) -> Outcome:
            try:
                machine.wait()
                call = contender.prepare(importlib.import_module(contender.module), case)
                outputs = call()
                machine.wait(outputs)
                note = check(outputs, expected, is_peer=contender is not self.shoal)
                machine.wait()
                del outputs
                is_torch = contender.module.startswith(("shoal", "torch"))
                weighed = self.reports_memory and machine.device == "cuda" and is_torch
                peak = machine.peak_bytes(call) if weighed else None
                return Outcome(machine.time(call), note, peak)
            except WrongResultError as error:
                return Outcome(note=f"wrong: {error}")
            except NotImplementedError as error:
                return Outcome(note=f"n/a: {_first_line(error)}")
            except Exception as error:
                return Outcome(note=f"failed: {type(error).__name__}: {_first_line(error)}")

        ours = run(self.shoal)
        theirs = {
            peer.name: run(peer)
            for peer in self.peers
            if machine.device in peer.devices
            if any(fnmatch.filter((peer.name, peer.module), pattern) for pattern in peers)
            if importlib.util.find_spec(peer.module)
        }
        floor = case.floor_bytes / machine.bandwidth if self.has_floor else None
        return Result(self.name, self.target, ours, theirs, floor)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
