"""Check and time shoal beside every installed peer."""

import argparse
import sys
from collections.abc import Sequence

from benchmarks import command
from benchmarks.suites import select


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--suite",
        choices=["main", "sweep", "random"],
        default="main",
        help="the other two look for cliffs",
    )
    add(
        "--peers",
        nargs="+",
        metavar="NAME",
        help="only the peers with these names or modules, which may have wildcards: torch 'jax.*'",
    )
    add("--no-peers", dest="peers", action="store_const", const=[], help="time shoal alone")
    args = command.parse(parser, argv)
    workloads = select(args.suite, args.device, args.patterns)
    return command.execute(parser, args, args.suite, workloads, args.peers)


if __name__ == "__main__":
    sys.exit(main())
