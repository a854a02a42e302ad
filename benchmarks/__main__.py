"""Check shoal's results, and time it against every installed peer library."""

import argparse
import sys
from collections.abc import Sequence

from benchmarks.harness import command
from benchmarks.suites import PUBLISHED_SEED, select, summary


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--suite",
        choices=["main", "middling", "sweep", "random"],
        default="main",
        help="the others try many more shapes, to find performance cliffs (default: main)",
    )
    add("--seed", type=int, default=PUBLISHED_SEED, help="the seed of the random suite's problems")
    add(
        "--peers",
        nargs="+",
        metavar="NAME",
        help="run only the peers with these names or modules, which may have wildcards: torch 'j*'",
    )
    add("--no-peers", dest="peers", action="store_const", const=[], help="time shoal alone")
    args = command.parse(parser, argv)
    workloads = select(args.suite, args.device, args.patterns, args.seed)
    suite = args.suite + f"-{args.seed}" * (args.seed != PUBLISHED_SEED)
    return command.execute(parser, args, suite, workloads, args.peers, summary=summary)


if __name__ == "__main__":
    sys.exit(main())
