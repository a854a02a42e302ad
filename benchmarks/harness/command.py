"""The command line that the suites share: parse the options, run, and write the results."""

import argparse
import datetime
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from benchmarks.harness import records, report
from benchmarks.harness.machine import Machine
from benchmarks.harness.running import measure_all
from benchmarks.harness.workload import Result, Workload

RESULTS = Path(__file__).parents[1] / "results"


def parse(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> argparse.Namespace:
    """Add the shared options to `parser`, and parse the arguments."""
    add = parser.add_argument
    add(
        "patterns",
        nargs="*",
        metavar="PATTERN",
        help="words, with wildcards, that a workload's name must all have: 'sorted max* zipf'",
    )
    add(
        "--device",
        choices=["cpu", "cuda"],
        default="cuda" if torch.cuda.is_available() else "cpu",
        help="by default the GPU, if torch sees one",
    )
    add("--list", action="store_true", help="print the workloads' names, and run nothing")
    add(
        "--output",
        type=Path,
        metavar="DIR",
        help="where to write the results. Without it a full run writes to benchmarks/results, "
        "and a partial run writes nothing",
    )
    add(
        "--resume",
        type=Path,
        metavar="FILE",
        help="keep each result in this file, and skip the workloads that it already holds",
    )
    add(
        "--jobs",
        type=int,
        default=1,
        metavar="N",
        help="prepare this many workloads at once. Each is still timed alone (default: 1)",
    )
    return parser.parse_intermixed_args(argv)


def run(
    workloads: Sequence[Workload], args: argparse.Namespace, peers: Sequence[str]
) -> list[records.Record]:
    """Return a record of each workload, and print each new result as soon as it is ready."""
    done = {}
    if args.resume:
        args.resume.touch()
        done = records.read(args.resume, args.device)
    left = [workload for workload in workloads if workload.name not in done]
    machine = Machine.of(args.device)
    hardware = machine.hardware()
    print(hardware, report.line(report.COLUMNS), sep="\n", flush=True)
    measured = measure_all(left, machine, peers, args.jobs)
    for number, (result, versions, jobs) in enumerate(measured, len(workloads) - len(left) + 1):
        today = str(datetime.date.today())
        record = records.Record(result, args.device, hardware, versions, today, jobs)
        done[result.name] = record
        if args.resume:
            records.append(args.resume, record)
        progress = f"[{number}/{len(workloads)}]\r" * sys.stdout.isatty()
        print(report.text(result), progress, sep="\n", end="", flush=True)
    return [done[workload.name] for workload in workloads]


def execute(
    parser: argparse.ArgumentParser,
    args: argparse.Namespace,
    suite: str,
    workloads: Sequence[Workload],
    peers: Sequence[str] | None = None,
    legend: str = report.LEGEND,
    summary: Callable[[Sequence[Result]], dict[str, str]] = lambda _: {},
) -> int:
    """List or run the workloads, and return the exit status. If `peers` is None, all peers run."""
    if not workloads:
        parser.error(f"no workload matches {args.patterns}; --list prints their names")
    if args.list:
        print(*(workload.name for workload in workloads), sep="\n")
        return 0
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs a GPU and a CUDA build of torch")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    measured = run(workloads, args, ["*"] if peers is None else peers)
    results = [record.result for record in measured]
    facts = records.conditions(measured) | summary(results)
    print(*(f"{name}: {value}" for name, value in facts.items()), sep="\n")

    partial = bool(args.patterns) or peers is not None
    if folder := args.output or (None if partial else RESULTS):
        parts = [args.device, suite * (suite != "main"), "partial" * partial]
        path = folder / f"{'-'.join(filter(None, parts))}.md"
        title = f"Benchmark results: {suite} suite, {args.device.upper()}"
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(report.markdown(title, facts, results, legend), encoding="utf-8")
        print(f"Wrote {path}")
    return int(any(result.failures for result in results))
