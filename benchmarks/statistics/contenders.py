"""How shoal and each peer find statistics. What is outside the returned call is not timed."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from benchmarks.peers import differentiated, jitted_with_gradient, require, require_short_segments
from benchmarks.race import Call, Contender
from benchmarks.segment.contenders import SHOAL as SHOAL
from benchmarks.statistics.problem import Samples


class _Parts(NamedTuple):
    """What a framework that lacks the statistics composes them of."""

    xp: Any
    total: Callable[[Any], Any]
    peak: Callable[[Any], Any]  # which has no gradient
    spread: Callable[[Any], Any]

    def statistic(self, op: str, x: Any, counts: Any) -> Any:
        if op == "var":
            return self.total((x - self.spread(self.total(x) / counts)) ** 2) / counts
        peak = self.peak(x)
        powers = self.xp.exp(x - self.spread(peak))
        total = self.total(powers)
        return powers / self.spread(total) if op == "softmax" else peak + self.xp.log(total)


def _counts(case: Samples) -> torch.Tensor:
    return case.offsets.diff().clamp(min=1).view(case.column_shape).to(case.data.dtype)


def _composed(case: Samples, total: Callable[[Any], Any], peak: Callable[[Any], Any]) -> Call:
    ids, counts = case.ids.long(), _counts(case)
    parts = _Parts(torch, total, lambda x: peak(x.detach()), lambda x: x.index_select(0, ids))
    statistic = functools.partial(parts.statistic, case.problem.op, counts=counts)
    return differentiated(statistic, [case.data], case.upstream)


def _scatter(_: Any, case: Samples) -> Call:
    index, shape = case.expanded_index(), case.output_shape
    return _composed(
        case,
        lambda x: x.new_zeros(shape).scatter_add_(0, index, x),
        lambda x: x.new_full(shape, -math.inf).scatter_reduce_(0, index, x, "amax"),
    )


def _offsets(case: Samples) -> torch.Tensor:
    require(case.problem.is_sorted, "needs sorted rows")
    if case.data.ndim > 1 or case.problem.gradient:
        require_short_segments(case.offsets)
    return case.offsets.long()


def _segment_reduce(_: Any, case: Samples) -> Call:
    reduce = functools.partial(torch.segment_reduce, offsets=_offsets(case), unsafe=True)
    return _composed(case, lambda x: reduce(x, "sum"), lambda x: reduce(x, "max"))


def _geometric(geometric: Any, case: Samples, by_offsets: bool) -> Call:
    require(case.problem.op == "softmax", "has only the softmax")
    where = {"ptr": _offsets(case)} if by_offsets else {"index": case.ids.long()}
    softmax = functools.partial(geometric.utils.softmax, **where, num_nodes=case.problem.segments)
    return differentiated(softmax, [case.data], case.upstream)


def _jax(jax: Any, case: Samples) -> Call:
    problem = case.problem
    options = {"num_segments": problem.segments, "indices_are_sorted": problem.is_sorted}

    def statistic(data: Any, ids: Any, counts: Any) -> Any:
        parts = _Parts(
            jax.numpy,
            lambda x: jax.ops.segment_sum(x, ids, **options),
            lambda x: jax.ops.segment_max(jax.lax.stop_gradient(x), ids, **options),
            lambda x: x[ids],
        )
        return parts.statistic(problem.op, data, counts)

    others = [case.ids, _counts(case)]
    return jitted_with_gradient(jax, statistic, [case.data], others, case.upstream)


GEOMETRIC = [
    Contender(
        f"torch_geometric.{form}",
        "torch_geometric",
        functools.partial(_geometric, by_offsets=form == "ptr"),
    )
    for form in ("index", "ptr")
]
PEERS = (
    *GEOMETRIC,
    Contender("torch.scatter", "torch", _scatter),
    Contender("torch.segment_reduce", "torch", _segment_reduce),
    Contender("jax", "jax", _jax),
)
