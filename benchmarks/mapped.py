"""Time `jit(vmap(...))` of segment reductions whose ids are mapped, against JAX's own."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

import shoal
from benchmarks.harness import command
from benchmarks.harness.check import Expected
from benchmarks.harness.comparison import Call, Comparison, Implementation
from benchmarks.harness.inputs import offsets_of, size_label
from benchmarks.harness.peers import jitted_with_gradient
from benchmarks.harness.workload import AHEAD, matching
from benchmarks.ops.segment.problem import SegmentCase, SegmentProblem

# The number of items, and the rows, columns and segments of each.
_SMALL_ITEMS = 2000, 64, 8, 16
_SHAPES = {
    "cpu": (_SMALL_ITEMS, (4, 2**17, 32, 2**13)),
    "cuda": (_SMALL_ITEMS, (2**16, 64, 8, 16), (2**16, 256, 1, 64), (4, 2**20, 32, 2**16)),
}
_LEGEND = """\
Each workload is `jax.jit(jax.vmap(f))` over float32 data and int32 ids. Its name gives the items,
and the rows and columns of each. "padded" ids are sorted, and up to half of each item's are out of
range. "+grad" is a forward and a backward pass."""


@dataclass(frozen=True)
class MappedProblem:
    order: str  # It is "unsorted", "sorted" or "padded".
    op: str
    gradient: bool
    items: int
    rows: int
    width: int
    segments: int

    @property
    def name(self) -> str:
        shape = f"{size_label(self.items)}x{size_label(self.rows)}x{self.width}"
        return f"mapped {self.order} {self.op}{'+grad' * self.gradient} {shape}"

    def generate(self, device: str) -> "MappedCase":
        torch.manual_seed(0)
        integers = partial(torch.randint, dtype=torch.int32, device=device)
        ids = integers(self.segments, (self.items, self.rows))
        if self.order == "padded":
            lengths = integers(self.rows // 2, self.rows + 1, (self.items, 1))
            ids[torch.arange(self.rows, device=device) >= lengths] = self.segments
        normal = partial(torch.randn, device=device)
        return MappedCase(
            self,
            normal(self.items, self.rows, self.width),
            ids if self.order == "unsorted" else ids.sort().values,
            normal(self.items, self.segments, self.width) if self.gradient else None,
        )


@dataclass(frozen=True)
class MappedCase:
    problem: MappedProblem
    data: Tensor
    ids: Tensor
    grad_output: Tensor | None

    @property
    def floor_bytes(self) -> int:
        problem = self.problem
        values = self.data.nbytes // problem.rows * (problem.rows + problem.segments)
        return values * (2 if problem.gradient else 1) + self.ids.nbytes

    def expected(self) -> list[Expected]:
        """Reduce all the items as one problem, with one more segment for each item's padding."""
        problem, gradient = self.problem, self.grad_output
        items, stride = problem.items, problem.segments + 1
        starts = stride * torch.arange(items, device=self.ids.device)
        ids, data = (self.ids + starts[:, None]).flatten(), self.data.flatten(0, 1)
        flat = SegmentProblem(
            "unsorted", problem.op, len(data), problem.width, items * stride, "uniform"
        )
        gradient = None if gradient is None else pad(gradient, (0, 0, 0, 1)).flatten(0, 1)
        case = SegmentCase(flat, data, ids, offsets_of(ids, flat.segments), gradient)

        def split(length: int, field: Any) -> Any:
            is_tensor = isinstance(field, Tensor)
            return field.unflatten(0, (items, -1))[:, :length] if is_tensor else field

        lengths = zip((problem.segments, problem.rows), case.expected(), strict=False)
        return [Expected(*map(partial(split, length), each)) for length, each in lengths]


def _mapped(jax: Any, case: MappedCase, reduce: Any) -> Call:
    function = jax.vmap(partial(reduce, num_segments=case.problem.segments))
    return jitted_with_gradient(jax, function, [case.data], [case.ids], case.grad_output)


def _shoal(jax: Any, case: MappedCase) -> Call:
    prefix = "unsorted_" * (case.problem.order == "unsorted")
    return _mapped(jax, case, getattr(shoal, f"{prefix}segment_{case.problem.op}"))


def _jax(jax: Any, case: MappedCase) -> Call:
    reduce = getattr(jax.ops, f"segment_{case.problem.op}")
    return _mapped(jax, case, partial(reduce, indices_are_sorted=case.problem.order != "unsorted"))


def _workloads(device: str) -> Iterator[Comparison]:
    ours, theirs = Implementation("shoal", "jax", _shoal), Implementation("jax", "jax", _jax)
    for shape, order, op, gradient in product(
        _SHAPES[device], ("unsorted", "sorted", "padded"), ("sum", "max"), (False, True)
    ):
        yield Comparison(MappedProblem(order, op, gradient, *shape), ours, [theirs], AHEAD)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mapped", description=__doc__)
    args = command.parse(parser, argv)
    workloads = matching(list(_workloads(args.device)), args.patterns)
    return command.execute(parser, args, "mapped", workloads, None, _LEGEND)


if __name__ == "__main__":
    sys.exit(main())
