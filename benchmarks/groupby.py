"""Time group-by jobs on data with missing values.

On the CPU, the baselines are pandas, flox, numpy-groupies and boost-histogram. The rows called
"cost" compare a call that skips NaN with shoal's own plain call, on data without NaN.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

import shoal
from benchmarks import suites
from benchmarks.harness import command
from benchmarks.harness.comparison import Call
from benchmarks.harness.inputs import K, M, segment_ids, size_label
from benchmarks.harness.machine import Machine
from benchmarks.harness.workload import (
    AHEAD,
    NO_CLIFF,
    Measurement,
    Result,
    Target,
    Workload,
    matching,
)

FIELD, ROWS, GPU_ELEMENTS = (3650, 45, 90), 10_000_000, 128 * M
_MISSING, _PLAIN = 0.05, "shoal without NaN"
_LEGEND = """\
5% of the values are NaN. A field is float32 of shape (3650, 45, 90), or its transpose, and is
averaged by the month of each day. A column has 10 million float64 values with unsorted int64 ids.
The baseline of a "cost" row is the same call of shoal without NaN and without `skip_nan`, for a
field always with time first. The contenders take turns, and a time is the median turn. Every
result was first compared with shoal's."""


class Job(NamedTuple):
    shoal: Call
    peers: dict[str, Call]


@dataclass(frozen=True)
class GroupBy:
    name: str
    generate: Callable[[], Job]
    target: Target

    def measure(self, machine: Machine, peers: Sequence[str]) -> Result:
        job = self.generate()
        ours = job.shoal()
        for name, call in job.peers.items():
            theirs = call()
            if name != _PLAIN and not np.allclose(ours, theirs, 1e-3, 1e-4, equal_nan=True):
                return Result(self.name, self.target, Measurement(note=f"wrong: unlike {name}'s"))
        calls = {"shoal": job.shoal, **job.peers}
        times = machine.time_in_turns([*calls.values()])
        found = dict(zip(calls, map(Measurement, times), strict=True))
        return Result(self.name, self.target, found.pop("shoal"), found)


def _with_gaps(values: torch.Tensor) -> torch.Tensor:
    return values.masked_fill(torch.rand_like(values) < _MISSING, torch.nan)


def _libraries(op: str, values: Any, ids: Any, size: int, axis: int = 0) -> dict[str, Call]:
    import flox
    import numpy_groupies

    def by_flox() -> Any:
        last = np.moveaxis(values, axis, -1)  # flox reduces the last axis.
        groups = {"expected_groups": np.arange(size), "fill_value": np.nan}
        return np.moveaxis(flox.groupby_reduce(last, ids, func=f"nan{op}", **groups)[0], -1, axis)

    options: dict[str, Any] = {"func": f"nan{op}", "size": size, "fill_value": np.nan}
    options |= {"axis": axis} if values.ndim > 1 else {}
    # Its Numba engine has no median.
    aggregate = numpy_groupies.aggregate_np if op == "median" else numpy_groupies.aggregate_nb
    return {"flox": by_flox, "numpy-groupies": partial(aggregate, ids, values, **options)}


def _field(axis: int, is_cost: bool) -> Job:
    days = np.datetime64("2001-01-01") + np.arange(FIELD[0])
    months, whole = days.astype("datetime64[M]").astype(np.int64) % 12, torch.randn(FIELD)
    field = np.ascontiguousarray(np.moveaxis(_with_gaps(whole).numpy(), 0, axis))
    ours = partial(shoal.unsorted_segment_mean, field, months, 12, axis=axis, skip_nan=True)
    if is_cost:
        return Job(ours, {_PLAIN: partial(shoal.unsorted_segment_mean, whole.numpy(), months, 12)})
    return Job(ours, _libraries("mean", field, months, 12, axis))


def _column(op: str, size: int) -> Job:
    import pandas

    values = _with_gaps(torch.randn(ROWS, dtype=torch.float64)).numpy()
    ids = (torch.randperm(ROWS) % size).numpy()
    function = getattr(shoal, "segment_median" if op == "median" else f"unsorted_segment_{op}")
    series, options = pandas.Series(values), {"ddof": 0} if op == "std" else {}
    peers = {"pandas": lambda: getattr(series.groupby(ids), op)(**options)}
    ours = partial(function, values, ids, size, skip_nan=True)
    return Job(ours, peers | _libraries(op, values, ids, size))


def _cost(name: str, width: int, size: int) -> Job:
    whole = torch.randn(GPU_ELEMENTS // width, width, device="cuda").squeeze(1)
    ids = segment_ids("uniform", len(whole), size, "cuda").int()
    ids = ids if name.startswith("unsorted") else ids.sort().values
    call = partial(getattr(shoal, name), segment_ids=ids, num_segments=size)
    return Job(partial(call, _with_gaps(whole), skip_nan=True), {_PLAIN: partial(call, whole)})


def _cpu_workloads() -> Iterator[Workload]:
    for label, axis in ("time-first", 0), ("time-last", 2):
        yield GroupBy(f"monthly mean {label}", partial(_field, axis, False), AHEAD)
        yield GroupBy(
            f"monthly mean {label} cost", partial(_field, axis, True), Target(speedup=0.5)
        )
    for op in "mean", "std", "median":
        for size in 12, K, 128 * K:
            yield GroupBy(f"group {op} in {size_label(size)}", partial(_column, op, size), AHEAD)
    yield from suites.select("main", "cpu", ["*squares*"])


def _gpu_workloads() -> Iterator[Workload]:
    ops = "sum", "mean", "max", "var", "logsumexp", "cumsum", "cummax", "median"
    names = [f"segment_{op}" for op in ops] + [f"unsorted_segment_{op}" for op in ops[:4]]
    for name in names:
        for width in 1, 64:
            size = GPU_ELEMENTS // width // 128
            label = f"{name} {size_label(GPU_ELEMENTS // width)}x{width} in {size_label(size)} cost"
            yield GroupBy(label, partial(_cost, name, width, size), NO_CLIFF)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.groupby", description=__doc__)
    args = command.parse(parser, argv)
    torch.manual_seed(0)
    workloads = list(_gpu_workloads() if args.device == "cuda" else _cpu_workloads())
    return command.execute(
        parser, args, "groupby", matching(workloads, args.patterns), None, _LEGEND
    )


if __name__ == "__main__":
    sys.exit(main())
