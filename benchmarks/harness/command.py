"""The command line that the suites share: parse the options, run, and write the results."""

import argparse
import datetime
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from benchmarks.harness import report
from benchmarks.harness.machine import Machine, versions
from benchmarks.harness.workload import Measurement, Result, Target, Workload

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
    return parser.parse_intermixed_args(argv)


def run(workloads: Sequence[Workload], machine: Machine, peers: Sequence[str]) -> list[Result]:
    """Measure the workloads, and print each result as soon as it is ready."""
    print(machine.hardware(), report.line(report.COLUMNS), sep="\n", flush=True)
    results = []
    for number, workload in enumerate(workloads, 1):
        progress = f"[{number}/{len(workloads)}] {workload.name}" if sys.stdout.isatty() else ""
        print(progress, end="\r" if progress else "", flush=True)
        try:
            result = workload.measure(machine, peers)
            machine.release_memory()
        except (RuntimeError, MemoryError, ImportError) as error:
            result = Result(workload.name, Target(), Measurement(note=f"not run: {error}"))
        print(report.text(result), flush=True)
        results.append(result)
    return results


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

    machine = Machine.of(args.device)
    results = run(workloads, machine, ["*"] if peers is None else peers)
    figures = summary(results)
    print(*(f"{name}: {value}" for name, value in figures.items()), versions(), sep="\n")

    partial = bool(args.patterns) or peers is not None
    if folder := args.output or (None if partial else RESULTS):
        parts = [args.device, suite * (suite != "main"), "partial" * partial]
        path = folder / f"{'-'.join(filter(None, parts))}.md"
        facts = {
            "Hardware": machine.hardware(),
            "Versions": versions(),
            "Date": str(datetime.date.today()),
            **figures,
        }
        title = f"Benchmark results: {suite} suite, {args.device.upper()}"
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(report.markdown(title, facts, results, legend), encoding="utf-8")
        print(f"Wrote {path}")
    return int(any(result.failures for result in results))
