"""How shoal and each peer reduce segments. What is outside the returned call is not timed."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.peers import (
    deterministically,
    differentiated,
    jitted_with_gradient,
    require,
    require_short_segments,
    view,
)
from benchmarks.race import Call, Contender
from benchmarks.segment.problem import Segments

Reduce = Callable[[torch.Tensor], torch.Tensor]


def _differentiated(case: Segments, reduce: Reduce) -> Call:
    return differentiated(reduce, [case.data], case.upstream)


def _shoal(shoal: Any, case: Segments) -> Call:
    problem, ids, segments = case.problem, case.ids, case.problem.segments
    if problem.order == "unsorted":
        unsorted = getattr(shoal, f"unsorted_segment_{problem.op}")
        fixed = problem.deterministic or None
        return _differentiated(case, lambda x: unsorted(x, ids, segments, deterministic=fixed))
    function = getattr(shoal, f"segment_{problem.op}")
    if problem.order == "grouped":
        ids = shoal.group(ids, segments)
    if problem.order == "offsets":
        return _differentiated(case, lambda x: function(x, offsets=case.offsets))
    return _differentiated(case, lambda x: function(x, ids, segments))


def _offsets(case: Segments, thread_per_cell: bool = True) -> torch.Tensor:
    require(case.problem.is_sorted, "needs sorted rows")
    if thread_per_cell:
        require_short_segments(case.offsets)
    return case.offsets.long()


def _segment_reduce(_: Any, case: Segments) -> Call:
    offsets, op = _offsets(case, thread_per_cell=case.data.ndim > 1), case.problem.op
    return _differentiated(
        case, lambda x: torch.segment_reduce(x, op, offsets=offsets, unsafe=True)
    )


def _embedding_bag(_: Any, case: Segments) -> Call:
    offsets, problem, shape = _offsets(case), case.problem, case.output_shape
    rows = torch.arange(problem.rows, device=offsets.device)
    bag = functools.partial(
        torch.nn.functional.embedding_bag, mode=problem.op, include_last_offset=True
    )
    return _differentiated(
        case, lambda x: bag(rows, x.view(-1, problem.width), offsets).view(shape)
    )


def _accumulating(case: Segments, accumulate: Callable[..., torch.Tensor], index: Any) -> Call:
    """A reduction from one of torch's in-place methods, `accumulate(output, 0, index, rows)`."""
    problem, shape = case.problem, case.output_shape
    ones = torch.ones_like(case.ids, dtype=case.data.dtype) if problem.op == "mean" else None

    def reduce(x: torch.Tensor) -> torch.Tensor:
        if problem.op == "max":
            return accumulate(x.new_full(shape, -math.inf), 0, index, x, "amax")
        total = accumulate(x.new_zeros(shape), 0, index, x)
        if ones is None:
            return total
        counts = x.new_zeros(problem.segments).index_add_(0, case.ids, ones)
        return total.div_(counts.clamp_(min=1).view(case.column_shape))

    call = _differentiated(case, reduce)
    return deterministically(call) if problem.deterministic else call


def _scatter(_: Any, case: Segments) -> Call:
    method = "scatter_reduce_" if case.problem.op == "max" else "scatter_add_"
    return _accumulating(case, getattr(torch.Tensor, method), case.expanded_index())


def _index_add(_: Any, case: Segments) -> Call:
    require(case.problem.op != "max", "only adds")
    return _accumulating(case, torch.Tensor.index_add_, case.ids)


def _torch_scatter_atomic(torch_scatter: Any, case: Segments) -> Call:
    problem, ids = case.problem, case.ids.long()
    require(not problem.deterministic, "not deterministic")
    options = {"dim_size": problem.segments, "reduce": problem.op}
    if not problem.is_sorted:
        return _differentiated(case, lambda x: torch_scatter.scatter(x, ids, 0, **options))
    return _differentiated(case, lambda x: torch_scatter.segment_coo(x, ids, **options))


def _torch_scatter_csr(torch_scatter: Any, case: Segments) -> Call:
    offsets, op = _offsets(case, thread_per_cell=case.data.ndim > 1), case.problem.op
    return _differentiated(case, lambda x: torch_scatter.segment_csr(x, offsets, reduce=op))


def _jax(jax: Any, case: Segments) -> Call:
    problem, column_shape = case.problem, case.column_shape
    require(not problem.deterministic, "not deterministic without a process-wide flag")
    segment = functools.partial(
        jax.ops.segment_max if problem.op == "max" else jax.ops.segment_sum,
        num_segments=problem.segments,
        indices_are_sorted=problem.is_sorted,
    )

    def reduce(data: Any, ids: Any) -> Any:
        if problem.op != "mean":
            return segment(data, ids)
        counts = segment(jax.numpy.ones_like(ids, data.dtype), ids)
        return segment(data, ids) / jax.numpy.maximum(counts, 1).reshape(column_shape)

    return jitted_with_gradient(jax, reduce, [case.data], [case.ids], case.upstream)


def _arrays(xp: Any, case: Segments, *tensors: torch.Tensor) -> list[Any]:
    """Views for NumPy or CuPy."""
    require(not case.problem.gradient, "has no gradients")
    require(not (case.problem.deterministic and case.data.is_cuda), "not deterministic")
    return [view(xp, tensor) for tensor in tensors]


def _ufunc_at(xp: Any, case: Segments) -> Call:
    data, ids = _arrays(xp, case, case.data, case.ids)
    ufunc, start = (xp.maximum, -math.inf) if case.problem.op == "max" else (xp.add, 0)

    def call() -> Any:
        output = xp.full(case.output_shape, start, data.dtype)
        ufunc.at(output, ids, data)
        if case.problem.op == "mean":
            counts = xp.zeros(len(output), data.dtype)
            xp.add.at(counts, ids, 1)
            output /= xp.maximum(counts, 1).reshape(case.column_shape)
        return output

    return call


def _reduceat(xp: Any, case: Segments) -> Call:
    offsets, op = _offsets(case, thread_per_cell=False), case.problem.op
    require(not (op == "max" and case.data.is_cuda), "only adds")
    filled = offsets.diff().nonzero().flatten()
    data, filled, starts, counts = _arrays(
        xp, case, case.data, filled, offsets[filled], offsets.diff()[filled].to(case.data.dtype)
    )

    def call() -> Any:
        values = (xp.maximum if op == "max" else xp.add).reduceat(data, starts, axis=0)
        if op == "mean":
            values /= counts.reshape(case.column_shape)
        if len(filled) == case.problem.segments:
            return values
        output = xp.zeros(case.output_shape, data.dtype)
        output[filled] = values
        return output

    return call


def _bincount(_: Any, case: Segments) -> Call:
    require(case.problem.op == "sum" and case.data.ndim == 1, "only adds scalars")
    data, ids = _arrays(np, case, case.data, case.ids.long())
    return functools.partial(np.bincount, ids, data, case.problem.segments)


def _groupies(groupies: Any, case: Segments) -> Call:
    data, ids = _arrays(np, case, case.data, case.ids.long())
    options = {"size": case.problem.segments, "axis": 0 if data.ndim > 1 else None}
    return functools.partial(groupies.aggregate, ids, data, case.problem.op, **options)


SHOAL = Contender("shoal", "shoal", _shoal)
SCATTER_ADD = Contender("torch.scatter", "torch", _scatter)
PEERS = (
    Contender("torch.segment_reduce", "torch", _segment_reduce),
    Contender("torch.embedding_bag", "torch", _embedding_bag),
    Contender("torch.index_add", "torch", _index_add),
    SCATTER_ADD,
    Contender("torch_scatter", "torch_scatter", _torch_scatter_atomic),
    Contender("torch_scatter.segment_csr", "torch_scatter", _torch_scatter_csr),
    Contender("jax", "jax", _jax),
    Contender("cupy.at", "cupy", _ufunc_at, ("cuda",)),
    Contender("cupy.reduceat", "cupy", _reduceat, ("cuda",)),
    Contender("numpy.at", "numpy", _ufunc_at, ("cpu",)),
    Contender("numpy.reduceat", "numpy", _reduceat, ("cpu",)),
    Contender("numpy.bincount", "numpy", _bincount, ("cpu",)),
    Contender("numpy_groupies", "numpy_groupies", _groupies, ("cpu",)),
)
