"""Benchmarks of the sum, mean and maximum of segments, with sorted and unsorted ids."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from random import Random
from typing import Any

import numpy as np
import torch

import shoal
from benchmarks.harness.check import Expected, rounding_tolerance
from benchmarks.harness.comparison import Call, Comparison, Implementation
from benchmarks.harness.inputs import (
    K,
    M,
    join_labels,
    middling_size,
    offsets_of,
    optional_dtype_label,
    segment_ids,
    size_label,
)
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
from benchmarks.harness.sampling import (
    FLOAT_DTYPES,
    GRADIENT_SHARE,
    ID_DISTRIBUTIONS,
    log_uniform,
    random_shape,
)
from benchmarks.harness.startup import first_calls
from benchmarks.harness.workload import NO_CLIFF, SMALL_CALL, Target, Workload

Reduce = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class SegmentProblem:
    """A segment reduction. `order` says how the segments are given:

    - "sorted" and "unsorted" pass such ids to the function that is made for them.
    - "offsets" passes CSR offsets.
    - "grouped" passes a prebuilt `Groups` of unsorted ids.
    - "shuffled" passes unsorted ids to the function for sorted ids.
    """

    order: str
    op: str  # It is "sum", "mean" or "max".
    rows: int
    width: int  # With a width of 1, the data is a vector.
    segments: int
    distribution: str  # See `segment_ids`.
    dtype: str = "float32"
    gradient: bool = False
    deterministic: bool = False
    prefix: str = ""  # The name starts with this word, such as "small".

    @property
    def name(self) -> str:
        return join_labels(
            self.prefix,
            self.order,
            self.op + "+grad" * self.gradient,
            f"{size_label(self.rows)}x{self.width}",
            optional_dtype_label(self.dtype),
            self.distribution,
            "deterministic" * self.deterministic,
        )

    @property
    def is_sorted(self) -> bool:
        return self.order in ("sorted", "offsets")

    def middling(self) -> "SegmentProblem":
        return replace(self, rows=middling_size(self.rows), segments=middling_size(self.segments))

    def generate(self, device: str) -> "SegmentCase":
        torch.manual_seed(0)
        row = (self.width,) if self.width > 1 else ()
        normal = partial(torch.randn, dtype=getattr(torch, self.dtype), device=device)
        ids = segment_ids(self.distribution, self.rows, self.segments, device).int()
        return SegmentCase(
            self,
            data=normal(self.rows, *row),
            ids=ids.sort().values if self.is_sorted else ids,
            offsets=offsets_of(ids, self.segments),
            grad_output=normal(self.segments, *row) if self.gradient else None,
        )


@dataclass(frozen=True)
class SegmentCase:
    problem: SegmentProblem
    data: torch.Tensor
    ids: torch.Tensor
    offsets: torch.Tensor  # These apply to the rows once they are sorted by id.
    grad_output: torch.Tensor | None

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.problem.segments, *self.data.shape[1:])

    @property
    def column_shape(self) -> tuple[int, ...]:
        """The shape that broadcasts a vector along the width of the data."""
        return (-1, 1) if self.data.ndim > 1 else (-1,)

    @property
    def ids_or_offsets(self) -> torch.Tensor:
        return self.offsets if self.problem.order == "offsets" else self.ids

    @property
    def floor_bytes(self) -> int:
        problem = self.problem
        values = (problem.rows + problem.segments) * problem.width * self.data.itemsize
        return values * (2 if problem.gradient else 1) + self.ids_or_offsets.nbytes

    def expanded_index(self) -> torch.Tensor:
        return self.ids.long().view(self.column_shape).expand_as(self.data)

    def expected(self) -> list[Expected]:
        data, index = self.data.double(), self.expanded_index()
        zeros = data.new_zeros(self.output_shape)
        counts = self.offsets.diff().view(self.column_shape).double()
        if self.problem.op == "max":
            value = zeros.scatter_reduce(0, index, data, "amax", include_self=False)
            output = Expected(value, peer_may_differ=counts == 0)
            return [output, *self._max_gradient(value)]
        divisor = counts.clamp(min=1) if self.problem.op == "mean" else 1
        value = zeros.scatter_add(0, index, data) / divisor
        magnitude = zeros.scatter_add(0, index, data.abs()) / divisor
        tolerance = rounding_tolerance(value, magnitude, self.data.dtype)
        output = Expected(value, tolerance, 0.05 * counts.sqrt() / divisor, counts == 0)
        if self.grad_output is None:
            return [output]
        gradient = (self.grad_output.double() / divisor)[self.ids]
        return [output, Expected(gradient, 2 * torch.finfo(self.data.dtype).eps * gradient.abs())]

    def _max_gradient(self, maxima: torch.Tensor) -> list[Expected]:
        """Return the gradient of a maximum, which goes entirely to the first row that holds it."""
        if self.grad_output is None:
            return []
        ids, rows = self.ids.long(), self.problem.rows
        row = torch.arange(rows, device=ids.device).view(self.column_shape)
        max_rows = torch.where(self.data == maxima[ids], row, rows)
        first = max_rows.new_full(self.output_shape, rows)
        first.scatter_reduce_(0, self.expanded_index(), max_rows, "amin")
        return [Expected(torch.where(first[ids] == row, self.grad_output[ids], 0))]


# Implementations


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


# Workloads


_ORDERS = ("sorted", "unsorted")

# Each entry is a problem, its target milliseconds on an H100 80GB, and its target speedup.
_GPU = [
    (SegmentProblem("sorted", "sum", 4 * M, 64, 256 * K, "uniform"), 0.42, 1.0),
    (SegmentProblem("sorted", "sum", 4 * M, 64, 256 * K, "zipf"), 0.43, 1.5),
    (SegmentProblem("sorted", "max", 4 * M, 64, 256 * K, "zipf"), 0.45, 1.1),
    (SegmentProblem("sorted", "sum", 4 * M, 128, 256 * K, "zipf", "bfloat16"), 0.45, 18.5),
    (SegmentProblem("sorted", "sum", 64 * M, 1, M, "zipf"), 0.24, 7.3),
    (SegmentProblem("sorted", "mean", 32 * M, 3, M, "uniform"), 0.22, 0.9),
    (SegmentProblem("sorted", "max", 4 * M, 64, 256 * K, "zipf", gradient=True), 1.10, 7.4),
    (SegmentProblem("offsets", "sum", 4 * M, 64, 256 * K, "uniform"), 0.39, 1.0),
    (SegmentProblem("offsets", "mean", 32 * M, 3, M, "uniform"), 0.18, 1.0),
    (SegmentProblem("unsorted", "sum", 4 * M, 64, 256 * K, "uniform"), 0.68, 1.7),
    (SegmentProblem("unsorted", "sum", 4 * M, 64, 256 * K, "zipf"), 0.68, 2.5),
    (SegmentProblem("unsorted", "mean", 4 * M, 64, 256 * K, "uniform"), 0.68, 1.8),
    (SegmentProblem("unsorted", "max", 4 * M, 64, 256 * K, "uniform"), 0.70, 2.3),
    (SegmentProblem("unsorted", "sum", 4 * M, 128, 256 * K, "zipf", "bfloat16"), 0.70, 6.0),
    (SegmentProblem("unsorted", "sum", 64 * M, 1, M, "uniform"), 0.86, 1.0),
    (
        SegmentProblem("unsorted", "sum", 4 * M, 64, 256 * K, "zipf", deterministic=True),
        0.70,
        237.8,
    ),
    (
        SegmentProblem("unsorted", "sum", 4 * M, 64, 256 * K, "uniform", deterministic=True),
        0.70,
        2.3,
    ),
    (SegmentProblem("grouped", "sum", 4 * M, 64, 256 * K, "uniform"), 0.47, None),
    (SegmentProblem("grouped", "sum", 4 * M, 64, 256 * K, "zipf"), 0.47, None),
    (SegmentProblem("shuffled", "sum", 4 * M, 64, 256 * K, "uniform"), None, None),
    (SegmentProblem("shuffled", "sum", 64 * M, 1, M, "uniform"), None, None),
]

# Each entry is an order, a width and a target speedup. It runs as the sum and the max of 1M rows,
# with uniform and with zipf ids.
_CPU = [("sorted", 64, 1.1), ("unsorted", 64, 1.3), ("sorted", 1, 1.0), ("unsorted", 1, 1.0)]

# Each entry is an operation, a dtype and widths. It runs in both orders and every distribution.
_SWEEP = [
    ("sum", "float32", (1, 2, 3, 4, 7, 8, 16, 31, 32, 33, 64, 100, 128, 257, 512, 1024)),
    ("max", "float32", (1, 3, 33, 64, 1024)),
    ("sum", "float64", (1, 3, 64)),
]


def _gpu() -> list[Workload]:
    return [Comparison(problem, SHOAL, PEERS, Target(ms, speedup)) for problem, ms, speedup in _GPU]


def _cpu() -> list[Workload]:
    return [
        Comparison(
            SegmentProblem(order, op, M, width, 64 * K, distribution),
            SHOAL,
            PEERS,
            Target(speedup=speedup),
        )
        for (order, width, speedup), op, distribution in product(
            _CPU, ("sum", "max"), ("uniform", "zipf")
        )
    ]


def _latency(device: str) -> list[Workload]:
    workloads: list[Workload] = []
    for order in _ORDERS:
        problem = SegmentProblem(order, "sum", 1000, 1, 100, "uniform", prefix="small")
        workloads.append(Comparison(problem, SHOAL, [SCATTER_ADD], SMALL_CALL, has_floor=False))
    setup = "data, ids = xp.ones((65536, 64), dtype=xp.float32), xp.arange(65536) // 16"
    for order, function in zip(_ORDERS, ("segment_sum", "unsorted_segment_sum"), strict=True):
        statement = f"shoal.{function}(data, ids, 4096)"
        workloads += first_calls(f"{order} sum", setup, statement, device)
    return workloads


def _sweep(data_bytes: int) -> list[Workload]:
    workloads: list[Workload] = []
    distributions = ("uniform", "zipf", "all-in-one", "one-each")
    for (op, dtype, widths), order, distribution in product(_SWEEP, _ORDERS, distributions):
        for width in widths:
            rows = data_bytes // (width * (8 if dtype == "float64" else 4)) // K * K
            segments = rows if distribution == "one-each" else rows // 16
            problem = SegmentProblem(order, op, rows, width, segments, distribution, dtype)
            workloads.append(Comparison(problem, SHOAL, PEERS, NO_CLIFF))
    return workloads


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    rows, width = random_shape(rng, size, min(1024, size // 16))
    order, op = rng.choice(["sorted", "offsets", "unsorted"]), rng.choice(["sum", "mean", "max"])
    segments, distribution = log_uniform(rng, 2, rows), rng.choice(ID_DISTRIBUTIONS)
    dtype = rng.choice(FLOAT_DTYPES)
    # The peers split a gradient between tied maxima, and bfloat16 has many ties.
    gradient = rng.random() < GRADIENT_SHARE and (op, dtype) != ("max", "bfloat16")
    problem = SegmentProblem(order, op, rows, width, segments, distribution, dtype, gradient)
    return Comparison(problem, SHOAL, PEERS, target)


SUITES = {
    "main": {"cpu": _cpu() + _latency("cpu"), "cuda": _gpu() + _latency("cuda")},
    "sweep": {"cpu": _sweep(32 * M), "cuda": _sweep(256 * M)},
}
