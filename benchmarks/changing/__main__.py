"""Check shoal's results, and time it against its peers, with a new shape in every call."""

import argparse
import statistics
import sys
from collections.abc import Sequence

from benchmarks.changing.workloads import SUITES
from benchmarks.harness import command
from benchmarks.harness.workload import Result, matching

_LEGEND = """\
Every timed call has a number of rows that is new to its contender, and shoal shares none with a
baseline. The numbers lie evenly around the one in the name. Only the loops under `jax.jit`
repeat a shape, since JAX compiles for each.

The contenders take turns. A turn is a run of calls through the public function and one wait for
the device, by wall clock, and a time is the median of the turns. Inputs are made beforehand. The
speedup is the fastest baseline's time over shoal's. shoal's results were first compared with
each baseline's."""


def summary(results: Sequence[Result]) -> dict[str, str]:
    """Return the geometric means of the speedups and of their targets, and the least speedup."""
    timed = [result for result in results if result.speedup]
    if not timed:
        return {}
    speedups = {result.name: result.speedup or 0 for result in timed}
    target = statistics.geometric_mean(result.target.speedup or 1 for result in timed)
    mean, least = (
        statistics.geometric_mean(speedups.values()),
        min(speedups, key=speedups.__getitem__),
    )
    return {
        "Geometric mean speedup": f"{mean:.2f}x over {len(timed)} workloads; target {target:.2f}x",
        "Least speedup": f"{speedups[least]:.2f}x, in {least}",
    }


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.changing", description=__doc__)
    args = command.parse(parser, argv)
    workloads = matching(SUITES[args.device], args.patterns)
    return command.execute(parser, args, "changing", workloads, None, _LEGEND, summary)


if __name__ == "__main__":
    sys.exit(main())
