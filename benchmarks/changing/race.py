"""A workload whose contenders take turns, with a new number of rows in every call."""

import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils.dlpack import from_dlpack

from benchmarks.check import WrongResultError
from benchmarks.machine import Machine
from benchmarks.race import Call
from benchmarks.workload import Outcome, Result, Target

ROUNDS = 7
_ODD_SHARE = 1e-4  # of the values may differ, since a peer splits the gradient of tied maxima


class Case(NamedTuple):
    """`inputs` makes the arguments for a number of rows, and a contender makes its call of them."""

    inputs: Callable[[int], Sequence[Any]]
    shoal: Callable[..., Call]
    peers: Mapping[str, Callable[..., Call]]


@dataclass(frozen=True)
class Race:
    name: str
    generate: Callable[[int, str], Case]  # for the most rows that any call has, and a device
    rows: int  # the middle of the calls' numbers of rows
    calls: int  # in one contender's turn
    target: Target

    def turns(self) -> tuple[list[list[int]], list[list[int]]]:
        """The rows of each call of each turn, for shoal and for a peer. The first turn warms up.

        The two share no number, or one would fill the caches of libraries that both call.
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
        """Every peer runs."""
        torch.manual_seed(0)
        ours, theirs = self.turns()
        most = theirs[0][0] + 1
        case = self.generate(most, machine.device)
        try:
            _check(case, most)
        except WrongResultError as error:
            return Result(self.name, self.target, Outcome(note=f"wrong: {error}"))
        contenders = {"shoal": case.shoal, **case.peers}
        seconds: dict[str, list[float]] = {name: [] for name in contenders}
        for turn in range(ROUNDS + 1):
            for name, prepare in contenders.items():
                counts = (ours if name == "shoal" else theirs)[turn]
                seconds[name].append(_time(machine, [prepare(*case.inputs(n)) for n in counts]))
        outcomes = {name: Outcome(statistics.median(each[1:])) for name, each in seconds.items()}
        return Result(self.name, self.target, outcomes.pop("shoal"), outcomes)


def _time(machine: Machine, calls: Sequence[Call]) -> float:
    """Seconds for a call, with one wait for the device after them all."""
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
            if (off := int((~close).count_nonzero())) > _ODD_SHARE * got.numel():
                raise WrongResultError(f"{off:,} of {got.numel():,} values differ from {name}'s")


def _tensors(outputs: Any) -> list[torch.Tensor]:
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    return [x if isinstance(x, torch.Tensor) else from_dlpack(x) for x in outputs]
