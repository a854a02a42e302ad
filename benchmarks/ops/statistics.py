"""Benchmarks of the softmax, logsumexp and variance of segments."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from random import Random
from typing import Any, NamedTuple

import torch

from benchmarks.harness.check import Expected, rounding_tolerance
from benchmarks.harness.comparison import Call, Comparison, Implementation
from benchmarks.harness.inputs import K, M
from benchmarks.harness.peers import (
    compiled,
    jitted_with_gradient,
    require,
    require_short_segments,
    with_backward,
)
from benchmarks.harness.sampling import ID_DISTRIBUTIONS, log_uniform, random_shape
from benchmarks.harness.startup import first_calls
from benchmarks.harness.workload import NO_CLIFF, Target, Workload
from benchmarks.ops.segment.implementations import SHOAL
from benchmarks.ops.segment.problem import SegmentCase, SegmentProblem

# An exponential is allowed this many times the error of a plain term, as its argument is rounded.
_EXP_ERROR_FACTOR = 4


@dataclass(frozen=True)
class StatisticProblem(SegmentProblem):
    """A statistic, whose `op` is "softmax", "logsumexp" or "var". Only softmax has `gradient`."""

    def generate(self, device: str) -> "StatisticCase":
        case = super().generate(device)
        grad_output = torch.randn_like(case.data) if self.gradient else None
        return StatisticCase(self, case.data, case.ids, case.offsets, grad_output)


class StatisticCase(SegmentCase):
    @property
    def floor_bytes(self) -> int:
        if self.problem.op != "softmax":
            return super().floor_bytes
        return self.data.nbytes * (4 if self.problem.gradient else 2) + self.ids.nbytes

    def expected(self) -> list[Expected]:
        """Return the reference. Standard normal data needs no shift by the maximum in float64."""
        data, ids, op = self.data.double(), self.ids.long(), self.problem.op
        counts = self.offsets.diff().view(self.column_shape)

        def total(rows: torch.Tensor) -> torch.Tensor:
            return rows.new_zeros(self.output_shape).index_add_(0, ids, rows)

        def near(value: torch.Tensor, magnitude: torch.Tensor) -> Expected:
            tolerance = rounding_tolerance(value, magnitude, self.data.dtype)
            return Expected(value, tolerance, 0.01 * magnitude, op != "softmax" and counts == 0)

        if op == "var":
            mean, squares = (total(x) / counts.clamp(min=1) for x in (data, data.square()))
            return [near(squares - mean.square(), squares)]
        powers = data.exp()
        if op == "logsumexp":
            value = total(powers).log_().masked_fill_(counts == 0, 0)
            return [near(value, value.abs() + _EXP_ERROR_FACTOR)]
        softmax = powers.div_(total(powers)[ids])
        expected = [near(softmax, _EXP_ERROR_FACTOR * softmax)]
        if self.grad_output is not None:
            terms = softmax * self.grad_output
            magnitude = terms.abs() + softmax * total(terms.abs())[ids]
            expected.append(
                near(terms - softmax * total(terms)[ids], _EXP_ERROR_FACTOR * magnitude)
            )
        return expected


# Implementations


class _SegmentOps(NamedTuple):
    """The segment operations from which a peer composes the statistics that it lacks."""

    xp: Any
    sum: Callable[[Any], Any]
    max: Callable[[Any], Any]  # No gradient flows through it.
    gather: Callable[[Any], Any]

    def statistic(self, op: str, x: Any, counts: Any) -> Any:
        if op == "var":
            return self.sum((x - self.gather(self.sum(x) / counts)) ** 2) / counts
        peak = self.max(x)
        powers = self.xp.exp(x - self.gather(peak))
        total = self.sum(powers)
        return powers / self.gather(total) if op == "softmax" else peak + self.xp.log(total)


def _counts(case: StatisticCase) -> torch.Tensor:
    return case.offsets.diff().clamp(min=1).view(case.column_shape).to(case.data.dtype)


def _composed(case: StatisticCase, total: Callable[[Any], Any], peak: Callable[[Any], Any]) -> Call:
    ids, counts = case.ids.long(), _counts(case)
    ops = _SegmentOps(torch, total, lambda x: peak(x.detach()), lambda x: x.index_select(0, ids))
    statistic = partial(ops.statistic, case.problem.op, counts=counts)
    return with_backward(statistic, [case.data], case.grad_output)


def _scatter(_: Any, case: StatisticCase) -> Call:
    index, shape = case.expanded_index(), case.output_shape
    return _composed(
        case,
        lambda x: x.new_zeros(shape).scatter_add_(0, index, x),
        lambda x: x.new_full(shape, -math.inf).scatter_reduce_(0, index, x, "amax"),
    )


def _offsets(case: StatisticCase) -> torch.Tensor:
    require(case.problem.is_sorted, "needs sorted rows")
    if case.data.ndim > 1 or case.problem.gradient:
        require_short_segments(case.offsets)
    return case.offsets.long()


def _segment_reduce(_: Any, case: StatisticCase) -> Call:
    reduce = partial(torch.segment_reduce, offsets=_offsets(case), unsafe=True)
    return _composed(case, lambda x: reduce(x, "sum"), lambda x: reduce(x, "max"))


def _geometric(geometric: Any, case: StatisticCase, by_offsets: bool) -> Call:
    require(case.problem.op == "softmax", "has only the softmax")
    where = {"ptr": _offsets(case)} if by_offsets else {"index": case.ids.long()}
    softmax = partial(geometric.utils.softmax, **where, num_nodes=case.problem.segments)
    return with_backward(softmax, [case.data], case.grad_output)


def _jax(jax: Any, case: StatisticCase) -> Call:
    problem = case.problem
    options = {"num_segments": problem.segments, "indices_are_sorted": problem.is_sorted}

    def statistic(data: Any, ids: Any, counts: Any) -> Any:
        ops = _SegmentOps(
            jax.numpy,
            lambda x: jax.ops.segment_sum(x, ids, **options),
            lambda x: jax.ops.segment_max(jax.lax.stop_gradient(x), ids, **options),
            lambda x: x[ids],
        )
        return ops.statistic(problem.op, data, counts)

    others = [case.ids, _counts(case)]
    return jitted_with_gradient(jax, statistic, [case.data], others, case.grad_output)


PYG_PEERS = [
    Implementation(
        f"torch_geometric.{form}",
        "torch_geometric",
        partial(_geometric, by_offsets=form == "ptr"),
    )
    for form in ("index", "ptr")
]
_SCATTER = Implementation("torch.scatter", "torch", _scatter)
PEERS = (
    *PYG_PEERS,
    _SCATTER,
    compiled(_SCATTER),
    Implementation("torch.segment_reduce", "torch", _segment_reduce),
    Implementation("jax", "jax", _jax),
)


# Workloads


_ORDERS = ("sorted", "unsorted")
_ROWS_PER_SEGMENT = 16

# Each entry is an operation, a distribution and widths, and runs in both orders. A softmax
# includes its backward pass.
_SWEEP = [
    ("softmax", "zipf", (1, 2, 3, 4, 8, 12, 16, 64)),
    ("softmax", "uniform", (1, 8)),
    ("softmax", "all-in-one", (8,)),
    ("var", "zipf", (1, 8, 64)),
    ("logsumexp", "zipf", (1, 8, 64)),
]


def _problem(order: str, op: str, rows: int, width: int, distribution: str) -> StatisticProblem:
    segments = rows // _ROWS_PER_SEGMENT
    return StatisticProblem(
        order, op, rows, width, segments, distribution, gradient=op == "softmax"
    )


def _main(edges: int, target: Target, device: str) -> list[Workload]:
    """Time attention over a graph's edges against PyG's. The sweep has the other peers."""
    problems = [_problem(order, "softmax", edges, 8, "zipf") for order in _ORDERS]
    setup = "data, ids = xp.ones((65536, 8), dtype=xp.float32), xp.arange(65536) // 16"
    return [
        *(
            Comparison(problem, SHOAL, PYG_PEERS, target, reports_memory=True)
            for problem in problems
        ),
        *first_calls("sorted softmax", setup, "shoal.segment_softmax(data, ids, 4096)", device),
    ]


def _sweep(elements: int) -> list[Workload]:
    return [
        Comparison(
            _problem(order, op, elements // width // K * K, width, distribution),
            SHOAL,
            PEERS,
            NO_CLIFF,
        )
        for (op, distribution, widths), order in product(_SWEEP, _ORDERS)
        for width in widths
    ]


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    rows, width = random_shape(rng, size, min(64, size // 16))
    order, op = rng.choice(_ORDERS), rng.choice(["softmax", "softmax", "logsumexp", "var"])
    segments, distribution = log_uniform(rng, 2, rows), rng.choice(ID_DISTRIBUTIONS)
    gradient = op == "softmax" and rng.random() < 0.5
    problem = StatisticProblem(order, op, rows, width, segments, distribution, gradient=gradient)
    return Comparison(problem, SHOAL, PEERS, target)


SUITES = {
    "main": {"cpu": _main(M, NO_CLIFF, "cpu"), "cuda": _main(16 * M, Target(speedup=3), "cuda")},
    "sweep": {"cpu": _sweep(4 * M), "cuda": _sweep(32 * M)},
}
