"""Time embedding bags with sparse gradients, with a new number of lookups in every call."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import torch
from torch import Tensor

import shoal
from benchmarks.changing.comparison import Case, ChangingComparison
from benchmarks.harness import command
from benchmarks.harness.comparison import Call
from benchmarks.harness.inputs import segment_ids, size_label
from benchmarks.harness.workload import AHEAD, matching

_TABLE = 200_000, 64
_MEAN_BAG = 20
# The numbers of lookups, each with the number of calls in a turn.
_BATCHES = {"cpu": {2048: 16, 81_920: 2}, "cuda": {2048: 32, 81_920: 32, 2_097_152: 4}}
_LEGEND = """\
The table has 200,000 rows of 64 float32 values, and a bag has 20 lookups on average. Every timed
call has a new number of lookups. "backward" is a forward and a backward pass, and "SparseAdam" adds
the optimizer's step. The contenders take turns, and a time is the median of the turns."""

Bag = Callable[[str, Tensor, Tensor, Tensor, Tensor | None], Tensor]


def _shoal(
    mode: str, table: Tensor, rows: Tensor, offsets: Tensor, weights: Tensor | None
) -> Tensor:
    reduce = shoal.segment_mean if mode == "mean" else shoal.segment_sum
    bags: Tensor = reduce(table, offsets=offsets, rows=rows, weights=weights, sparse_grad=True)
    return bags


def _torch(
    mode: str, table: Tensor, rows: Tensor, offsets: Tensor, weights: Tensor | None
) -> Tensor:
    return torch.nn.functional.embedding_bag(
        rows,
        table,
        offsets,
        mode=mode,
        sparse=True,
        per_sample_weights=weights,
        include_last_offset=True,
    )


def _trainer(bag: Bag, mode: str, initial: Tensor, steps: bool) -> Callable[..., Call]:
    """Give a contender its own table. A call returns that table, or else its gradient's values."""
    table = initial.clone().requires_grad_()
    optimizer = torch.optim.SparseAdam([table])

    def call(rows: Tensor, offsets: Tensor, weights: Tensor | None, cotangent: Tensor) -> Tensor:
        table.grad = None
        bag(mode, table, rows, offsets, weights).backward(cotangent)
        if steps:
            optimizer.step()
            return table.detach()
        assert table.grad is not None
        return table.grad._values()

    return lambda *inputs: partial(call, *inputs)


def _case(kind: str, distribution: str, steps: bool, most: int, device: str) -> Case:
    lookups = segment_ids(distribution, most, _TABLE[0], device)
    table, mode = torch.randn(_TABLE, device=device), "mean" if kind == "mean" else "sum"

    def inputs(count: int) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
        offsets = torch.randint(count, (count // _MEAN_BAG + 1,), device=device).sort().values
        offsets[0], offsets[-1] = 0, count
        rows = lookups[torch.randperm(most, device=device)[:count]]
        weights = torch.rand(count, device=device).requires_grad_() if kind == "weighted" else None
        return rows, offsets, weights, torch.randn(len(offsets) - 1, _TABLE[1], device=device)

    ours, theirs = (_trainer(bag, mode, table, steps) for bag in (_shoal, _torch))
    return Case(inputs, ours, {"torch.embedding_bag": theirs})


def _workloads(device: str) -> Iterator[ChangingComparison]:
    for work, kind, distribution, (lookups, calls) in product(
        ("backward", "SparseAdam"),
        ("sum", "mean", "weighted"),
        ("uniform", "zipf"),
        _BATCHES[device].items(),
    ):
        name = f"bags {kind} {work} {distribution} {size_label(lookups)}"
        case = partial(_case, kind, distribution, work == "SparseAdam")
        yield ChangingComparison(name, case, lookups, calls, AHEAD)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bags", description=__doc__)
    args = command.parse(parser, argv)
    workloads = matching(list(_workloads(args.device)), args.patterns)
    return command.execute(parser, args, "bags", workloads, None, _LEGEND)


if __name__ == "__main__":
    sys.exit(main())
