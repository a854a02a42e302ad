"""Each library's way to reduce segments."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import shoal
from benchmarks.harness.comparison import Call, Implementation
from benchmarks.harness.peers import (
    compiled,
    cub,
    deterministically,
    jitted_with_gradient,
    polars_peer,
    require,
    require_short_segments,
    series,
    view,
    with_backward,
)
from benchmarks.ops.segment.problem import SegmentCase, SegmentProblem

Reduce = Callable[[torch.Tensor], torch.Tensor]


def _with_backward(case: SegmentCase, reduce: Reduce) -> Call:
    return with_backward(reduce, [case.data], case.grad_output)


def _shoal_function(problem: SegmentProblem) -> Callable[[Any, Any], Any]:
    """Return a function of the data, and of the ids or the offsets."""
    segments = problem.segments
    if problem.order == "unsorted":
        unsorted = getattr(shoal, f"unsorted_segment_{problem.op}")
        deterministic = problem.deterministic or None
        return lambda x, ids: unsorted(x, ids, segments, deterministic=deterministic)
    function = getattr(shoal, f"segment_{problem.op}")
    if problem.order == "offsets":
        return lambda x, offsets: function(x, offsets=offsets)
    return lambda x, ids: function(x, ids, segments)


def _shoal(_: Any, case: SegmentCase) -> Call:
    function, ids = _shoal_function(case.problem), case.ids_or_offsets
    given = shoal.group(ids, case.problem.segments) if case.problem.order == "grouped" else ids
    return _with_backward(case, lambda x: function(x, given))


def _shoal_in_jax(jax: Any, case: SegmentCase) -> Call:
    function, ids = _shoal_function(case.problem), case.ids_or_offsets
    return jitted_with_gradient(jax, function, [case.data], [ids], case.grad_output)


def _offsets(case: SegmentCase, thread_per_output: bool = True) -> torch.Tensor:
    require(case.problem.is_sorted, "needs sorted rows")
    if thread_per_output:
        require_short_segments(case.offsets)
    return case.offsets.long()


def _segment_reduce(_: Any, case: SegmentCase) -> Call:
    offsets, op = _offsets(case, thread_per_output=case.data.ndim > 1), case.problem.op
    return _with_backward(case, lambda x: torch.segment_reduce(x, op, offsets=offsets, unsafe=True))


def _embedding_bag(_: Any, case: SegmentCase) -> Call:
    offsets, problem, shape = _offsets(case), case.problem, case.output_shape
    rows = torch.arange(problem.rows, device=offsets.device)
    bag = partial(torch.nn.functional.embedding_bag, mode=problem.op, include_last_offset=True)
    return _with_backward(case, lambda x: bag(rows, x.view(-1, problem.width), offsets).view(shape))


def _accumulate_with(
    case: SegmentCase, accumulate: Callable[..., torch.Tensor], index: Any
) -> Call:
    """Build the reduction from an in-place torch method, `accumulate(output, 0, index, rows)`."""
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

    call = _with_backward(case, reduce)
    return deterministically(call) if problem.deterministic else call


def _scatter(_: Any, case: SegmentCase) -> Call:
    method = "scatter_reduce_" if case.problem.op == "max" else "scatter_add_"
    return _accumulate_with(case, getattr(torch.Tensor, method), case.expanded_index())


def _index_add(_: Any, case: SegmentCase) -> Call:
    require(case.problem.op != "max", "only adds")
    return _accumulate_with(case, torch.Tensor.index_add_, case.ids)


def _torch_scatter_atomic(torch_scatter: Any, case: SegmentCase) -> Call:
    problem, ids = case.problem, case.ids.long()
    require(not problem.deterministic, "not deterministic")
    options = {"dim_size": problem.segments, "reduce": problem.op}
    if not problem.is_sorted:
        return _with_backward(case, lambda x: torch_scatter.scatter(x, ids, 0, **options))
    return _with_backward(case, lambda x: torch_scatter.segment_coo(x, ids, **options))


def _torch_scatter_csr(torch_scatter: Any, case: SegmentCase) -> Call:
    offsets, op = _offsets(case, thread_per_output=case.data.ndim > 1), case.problem.op
    return _with_backward(case, lambda x: torch_scatter.segment_csr(x, offsets, reduce=op))


def _jax(jax: Any, case: SegmentCase) -> Call:
    problem, column_shape = case.problem, case.column_shape
    require(not problem.deterministic, "not deterministic without a process-wide flag")
    segment = partial(
        jax.ops.segment_max if problem.op == "max" else jax.ops.segment_sum,
        num_segments=problem.segments,
        indices_are_sorted=problem.is_sorted,
    )

    def reduce(data: Any, ids: Any) -> Any:
        if problem.op != "mean":
            return segment(data, ids)
        counts = segment(jax.numpy.ones_like(ids, data.dtype), ids)
        return segment(data, ids) / jax.numpy.maximum(counts, 1).reshape(column_shape)

    return jitted_with_gradient(jax, reduce, [case.data], [case.ids], case.grad_output)


def _arrays(xp: Any, case: SegmentCase, *tensors: torch.Tensor) -> list[Any]:
    """Return NumPy or CuPy views of the tensors, or skip a problem that they cannot solve."""
    require(not case.problem.gradient, "has no gradients")
    require(not (case.problem.deterministic and case.data.is_cuda), "not deterministic")
    return [view(xp, tensor) for tensor in tensors]


def _ufunc_at(xp: Any, case: SegmentCase) -> Call:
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


def _reduceat(xp: Any, case: SegmentCase) -> Call:
    offsets, op = _offsets(case, thread_per_output=False), case.problem.op
    require(not (op == "max" and case.data.is_cuda), "only adds")
    nonempty = offsets.diff().nonzero().flatten()
    data, nonempty, starts, counts = _arrays(
        xp,
        case,
        case.data,
        nonempty,
        offsets[nonempty],
        offsets.diff()[nonempty].to(case.data.dtype),
    )

    def call() -> Any:
        values = (xp.maximum if op == "max" else xp.add).reduceat(data, starts, axis=0)
        if op == "mean":
            values /= counts.reshape(case.column_shape)
        if len(nonempty) == case.problem.segments:
            return values
        output = xp.zeros(case.output_shape, data.dtype)
        output[nonempty] = values
        return output

    return call


def _bincount(_: Any, case: SegmentCase) -> Call:
    require(case.problem.op == "sum" and case.data.ndim == 1, "only adds scalars")
    data, ids = _arrays(np, case, case.data, case.ids.long())
    return partial(np.bincount, ids, data, case.problem.segments)


def _groupies(groupies: Any, case: SegmentCase) -> Call:
    data, ids = _arrays(np, case, case.data, case.ids.long())
    options = {"size": case.problem.segments, "axis": 0 if data.ndim > 1 else None}
    return partial(groupies.aggregate, ids, data, case.problem.op, **options)


def _cub(compute: Any, case: SegmentCase) -> Call:
    problem, offsets = case.problem, _offsets(case, thread_per_output=False)
    require(case.data.ndim == 1 and problem.op != "mean", "only adds or compares scalars")
    require(not problem.gradient and problem.dtype != "bfloat16", "lacks gradients and bfloat16")
    op, start = ("MAXIMUM", -math.inf) if problem.op == "max" else ("PLUS", 0)
    reduce = partial(
        compute.segmented_reduce,
        d_in=case.data,
        num_segments=problem.segments,
        start_offsets_in=offsets[:-1],
        end_offsets_in=offsets[1:],
        op=getattr(compute.OpKind, op),
        h_init=np.array([start], problem.dtype),
        max_segment_size=int(offsets.diff().max()),
    )

    def call() -> torch.Tensor:
        reduce(d_out=(output := case.data.new_empty(problem.segments)))
        return output

    return call


def _polars(polars: Any, case: SegmentCase) -> Call:
    problem, ids = case.problem, series(polars, case.ids, "id")
    require(not problem.gradient, "has no gradients")
    x = series(polars, case.data)
    frame = polars.DataFrame([ids.set_sorted() if problem.is_sorted else ids, x])

    def call() -> Any:
        groups = getattr(frame.group_by("id"), problem.op)()
        output = np.zeros(problem.segments, problem.dtype)
        output[groups["id"].to_numpy()] = groups["x"].to_numpy()
        return output

    return call


SHOAL = Implementation("shoal", "shoal", _shoal, in_jax=_shoal_in_jax)
SCATTER_ADD = Implementation("torch.scatter", "torch", _scatter)
PEERS = (
    Implementation("torch.segment_reduce", "torch", _segment_reduce),
    Implementation("torch.embedding_bag", "torch", _embedding_bag),
    Implementation("torch.index_add", "torch", _index_add),
    SCATTER_ADD,
    compiled(SCATTER_ADD),
    cub("segmented_reduce", _cub),
    polars_peer(_polars),
    Implementation("torch_scatter", "torch_scatter", _torch_scatter_atomic),
    Implementation("torch_scatter.segment_csr", "torch_scatter", _torch_scatter_csr),
    Implementation("jax", "jax", _jax),
    Implementation("cupy.at", "cupy", _ufunc_at, ("cuda",)),
    Implementation("cupy.reduceat", "cupy", _reduceat, ("cuda",)),
    Implementation("numpy.at", "numpy", _ufunc_at, ("cpu",)),
    Implementation("numpy.reduceat", "numpy", _reduceat, ("cpu",)),
    Implementation("numpy.bincount", "numpy", _bincount, ("cpu",)),
    Implementation("numpy_groupies", "numpy_groupies", _groupies, ("cpu",)),
)
