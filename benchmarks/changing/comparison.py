"""A workload in which shoal and its peers take turns, with a new row count in every call."""

import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils.dlpack import from_dlpack

from benchmarks.harness.check import WrongResultError
from benchmarks.harness.comparison import Call
from benchmarks.harness.machine import Machine
from benchmarks.harness.workload import Measurement, Result, Target

ROUNDS = 7
# This fraction of the values may differ, since a peer splits the gradient between tied maxima.
_MAX_MISMATCH_FRACTION = 1e-4


class Case(NamedTuple):
    """`inputs(rows)` creates the arguments, and each implementation binds them into a call."""

    inputs: Callable[[int], Sequence[Any]]
    shoal: Callable[..., Call]
    peers: Mapping[str, Callable[..., Call]]


@dataclass(frozen=True)
class ChangingComparison:
    name: str
    generate: Callable[[int, str], Case]  # It takes the largest row count and the device.
    rows: int  # The row counts of the calls are centred on this one.
    calls: int  # An implementation makes this many calls in each turn.
    target: Target

    def turns(self) -> tuple[list[list[int]], list[list[int]]]:
        """Return the row counts of each turn, for shoal and for the peers.

        The first turn is a warm-up. The two sides share no row count, because one would otherwise
        warm the caches of the libraries that both call.
        """
        half = (ROUNDS + 1) * self.calls
        sides = []
        for side in range(2):
            least, *counts, most = range(self.rows - half + side, self.rows + half, 2)
            random.Random(0).shuffle(counts)
            counts = [most, least, *counts]
            sides.append([counts[at : at + self.calls] for at in range(0, half, self.calls)])
        return sides[0], sides[1]

    def measure(self, machine: Machine, peers: Sequence[str] = ()) -> Result:
        """Check and time shoal and all its peers. `peers` is ignored."""
        torch.manual_seed(0)
        ours, theirs = self.turns()
        max_rows = theirs[0][0] + 1
        case = self.generate(max_rows, machine.device)
        try:
            _check(case, max_rows)
        except WrongResultError as error:
            return Result(self.name, self.target, Measurement(note=f"wrong: {error}"))
        implementations = {"shoal": case.shoal, **case.peers}
        seconds: dict[str, list[float]] = {name: [] for name in implementations}
        for turn in range(ROUNDS + 1):
            for name, prepare in implementations.items():
                counts = (ours if name == "shoal" else theirs)[turn]
                seconds[name].append(_time(machine, [prepare(*case.inputs(n)) for n in counts]))
        measurements = {
            name: Measurement(statistics.median(each[1:])) for name, each in seconds.items()
        }
        return Result(self.name, self.target, measurements.pop("shoal"), measurements)


def _time(machine: Machine, calls: Sequence[Call]) -> float:
    """Return the mean seconds per call, with one synchronization after the last call."""
    *earlier, last = calls
    machine.wait()
    start = time.perf_counter()
    for call in earlier:
        call()
    machine.wait(last())
    return (time.perf_counter() - start) / len(calls)


def _check(case: Case, rows: int) -> None:
    inputs = case.inputs(rows)
    ours = _tensors(case.shoal(*inputs)())
    for name, prepare in case.peers.items():
        for got, want in zip(ours, _tensors(prepare(*inputs)()), strict=True):
            if got.shape != want.shape:
                raise WrongResultError(f"shape {tuple(got.shape)}; {name} has {tuple(want.shape)}")
            error = max(8 * torch.finfo(want.dtype).eps, 1e-4) if want.is_floating_point() else 0
            close = got.isclose(want, error, error) if error else got == want
            if (mismatches := int((~close).count_nonzero())) > _MAX_MISMATCH_FRACTION * got.numel():
                raise WrongResultError(
                    f"{mismatches:,} of {got.numel():,} values differ from {name}'s"
                )


def _tensors(outputs: Any) -> list[torch.Tensor]:
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    return [x if isinstance(x, torch.Tensor) else from_dlpack(x) for x in outputs]
