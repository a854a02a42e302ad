"""Check shoal's results, and time it against every installed peer library."""

import argparse
import sys
from collections.abc import Sequence

from benchmarks.harness import command
from benchmarks.suites import select


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--suite",
        choices=["main", "sweep", "random"],
        default="main",
        help="sweep and random try many more shapes, to find performance cliffs (default: main)",
    )
    add(
        "--peers",
        nargs="+",
        metavar="NAME",
        help="run only the peers with these names or modules, which may have wildcards: torch 'j*'",
    )
    add("--no-peers", dest="peers", action="store_const", const=[], help="time shoal alone")
    args = command.parse(parser, argv)
    workloads = select(args.suite, args.device, args.patterns)
    return command.execute(parser, args, args.suite, workloads, args.peers)


if __name__ == "__main__":
    sys.exit(main())
