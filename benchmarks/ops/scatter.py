"""Benchmarks of `gather`, `scatter_add` and `scatter_reduce`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import torch

from benchmarks.harness.check import Exact, Expected, rounding_tolerance
from benchmarks.harness.comparison import Call, Comparison, Implementation
from benchmarks.harness.inputs import (
    K,
    M,
    join_labels,
    middling_size,
    optional_dtype_label,
    segment_ids,
    size_label,
)
from benchmarks.harness.peers import compiled, deterministically, jitted, require, view
from benchmarks.harness.sampling import FLOAT_DTYPES, ID_DISTRIBUTIONS, log_uniform, random_shape
from benchmarks.harness.startup import first_calls
from benchmarks.harness.workload import NO_CLIFF, SMALL_CALL, Target, Workload

_TORCH_NAMES = {"max": "amax", "mean": "mean"}


@dataclass(frozen=True)
class ScatterProblem:
    op: str  # It is "gather", or the reduction of a scatter: "add", "max" or "mean".
    shape: tuple[int, ...]  # This is the shape of the int64 index.
    axis: int
    size: int  # This is the length of the input along `axis`.
    distribution: str = "uniform"  # It may also be "zipf" or "all-in-one".
    dtype: str = "float32"
    broadcast: bool = False  # The index is one vector, broadcast along the other axes.
    deterministic: bool = False
    in_place: bool = False
    prefix: str = ""  # The name starts with this word, such as "small".

    @property
    def name(self) -> str:
        return join_labels(
            self.prefix,
            "gather" if self.op == "gather" else f"scatter_{self.op}",
            "x".join(map(size_label, self.shape)),
            f"dim{self.axis}",
            f"->{self.size if self.size <= K else size_label(self.size)}",
            "broadcast" * self.broadcast,
            optional_dtype_label(self.dtype),
            self.distribution * (self.distribution != "uniform"),
            "deterministic" * self.deterministic,
            "in-place" * self.in_place,
        )

    def middling(self) -> "ScatterProblem":
        shape = [
            n + 1 if axis == self.axis else middling_size(n) for axis, n in enumerate(self.shape)
        ]
        return replace(self, shape=tuple(shape))

    def generate(self, device: str) -> "ScatterCase":
        torch.manual_seed(0)
        normal = partial(torch.randn, dtype=getattr(torch, self.dtype), device=device)
        axes = list(enumerate(self.shape))
        compact_shape = [n if axis == self.axis or not self.broadcast else 1 for axis, n in axes]
        index = segment_ids(self.distribution, math.prod(compact_shape), self.size, device)
        return ScatterCase(
            self,
            input=normal([self.size if axis == self.axis else n for axis, n in axes]),
            compact_index=index.view(compact_shape),
            updates=normal(0 if self.op == "gather" else self.shape),
        )


@dataclass(frozen=True)
class ScatterCase:
    problem: ScatterProblem
    input: torch.Tensor
    compact_index: torch.Tensor  # This is the index before it is broadcast.
    updates: torch.Tensor

    @property
    def index(self) -> torch.Tensor:
        return self.compact_index.expand(self.problem.shape)

    @property
    def has_vector_index(self) -> bool:
        return self.problem.broadcast or self.input.ndim == 1

    @property
    def floor_bytes(self) -> int:
        problem, indexed_bytes = self.problem, self.index.numel() * self.input.itemsize
        input_bytes = min(self.input.nbytes, indexed_bytes)
        if problem.op != "gather":
            input_bytes = 2 * (input_bytes if problem.in_place else self.input.nbytes)
        return self.compact_index.nbytes + indexed_bytes + input_bytes

    def expected(self) -> list[Expected | Exact]:
        op, axis, index = self.problem.op, self.problem.axis, self.index
        if op == "gather":
            return [Exact(self.input.gather(axis, index))]
        input, updates = self.input.double(), self.updates.double()
        if op == "max":
            return [Expected(input.scatter_reduce(axis, index, updates, "amax"))]
        counts = torch.ones_like(input).scatter_add_(
            axis, index, input.new_ones(()).expand_as(index)
        )
        divisor = counts if op == "mean" else 1
        value = input.scatter_add(axis, index, updates) / divisor
        magnitude = input.abs().scatter_add_(axis, index, updates.abs()) / divisor
        tolerance = rounding_tolerance(value, magnitude, self.input.dtype)
        return [Expected(value, tolerance, 0.05 * counts.sqrt() / divisor)]


# Implementations


def _shoal(shoal: Any, case: ScatterCase) -> Call:
    problem = case.problem
    input, axis, index, updates = case.input.clone(), problem.axis, case.index, case.updates
    if problem.op == "gather":
        return partial(shoal.gather, input, axis, index)
    options: dict[str, Any] = {"out": input} if problem.in_place else {}
    options |= {"deterministic": True} if problem.deterministic else {}
    if problem.op == "add":
        return partial(shoal.scatter_add, input, axis, index, updates, **options)
    reduce = shoal.scatter_reduce
    return partial(reduce, input, axis, index, updates, problem.op, **options)


def _method(case: ScatterCase, gather: str, scatter: str, index: torch.Tensor) -> Call:
    """Return a call of the tensor method named `gather`, or of one that starts with `scatter`."""
    # `torch.compile` cannot trace a bound method inside a `partial`.
    problem, input = case.problem, case.input.clone()
    if problem.op == "gather":
        return partial(getattr(torch.Tensor, gather), input, problem.axis, index)
    kind, reduce = ("add", []) if problem.op == "add" else ("reduce", [_TORCH_NAMES[problem.op]])
    method = getattr(torch.Tensor, f"{scatter}_{kind}" + "_" * problem.in_place)
    call = partial(method, input, problem.axis, index, case.updates, *reduce)
    if not problem.deterministic:
        return call
    require(problem.op == "add", "not deterministic")
    return deterministically(call)


def _torch(_: Any, case: ScatterCase) -> Call:
    return _method(case, "gather", "scatter", case.index)


def _torch_index(_: Any, case: ScatterCase) -> Call:
    require(case.has_vector_index, "needs one line of indices")
    return _method(case, "index_select", "index", case.compact_index.flatten())


def _subscripts(xp: Any, case: ScatterCase, index: Any) -> tuple[Any, ...]:
    """Return the advanced index that selects the updated elements of the input."""
    axis, shape = case.problem.axis, case.problem.shape
    if case.has_vector_index:
        return (*[slice(None)] * axis, index.ravel())
    grid = xp.ix_(*(xp.arange(1 if at == axis else n) for at, n in enumerate(shape)))
    return (*grid[:axis], index, *grid[axis + 1 :])


def _take(xp: Any, case: ScatterCase, input: Any, index: Any) -> Any:
    if case.has_vector_index:
        return xp.take(input, index.ravel(), case.problem.axis)
    return xp.take_along_axis(input, index, case.problem.axis)


def _jax(jax: Any, case: ScatterCase) -> Call:
    problem, xp = case.problem, jax.numpy
    require(not problem.deterministic, "not deterministic without a process-wide flag")
    require(not problem.in_place, "cannot work in place")
    if problem.op == "gather":
        return jitted(jax, partial(_take, xp, case), case.input, case.compact_index)

    def scatter(input: Any, index: Any, updates: Any) -> Any:
        subscripts = _subscripts(xp, case, index)
        if problem.op == "max":
            return input.at[subscripts].max(updates)
        total = input.at[subscripts].add(updates)
        return total if problem.op == "add" else total / xp.ones_like(input).at[subscripts].add(1)

    return jitted(jax, scatter, case.input, case.compact_index, case.updates)


def _ufunc_at(xp: Any, case: ScatterCase) -> Call:
    problem = case.problem
    require(problem.op != "mean", "has no mean")
    require(not (problem.deterministic and case.input.is_cuda), "not deterministic")
    input, index = view(xp, case.input.clone()), view(xp, case.compact_index)
    if problem.op == "gather":
        return partial(_take, xp, case, input, index)
    subscripts, updates = _subscripts(xp, case, index), view(xp, case.updates)

    def call() -> Any:
        output = input if problem.in_place else input.copy()
        (xp.maximum if problem.op == "max" else xp.add).at(output, subscripts, updates)
        return output

    return call


SHOAL = Implementation("shoal", "shoal", _shoal)
TORCH = Implementation("torch", "torch", _torch)
PEERS = (
    TORCH,
    compiled(TORCH),
    Implementation("torch.index", "torch", _torch_index),
    Implementation("jax", "jax", _jax),
    Implementation("cupy", "cupy", _ufunc_at, ("cuda",)),
    Implementation("numpy", "numpy", _ufunc_at, ("cpu",)),
)


# Workloads


# Each device has a shape of the index, and a target for each axis.
_MAIN = {
    "cpu": ((4 * K, K), {0: Target(speedup=5), 1: Target(speedup=1.3)}),
    "cuda": ((8 * K, 8 * K), {1: Target(0.42, 2.1), 0: Target(0.55, 3.1)}),
}
_BROADCAST_WIDTHS = (1, 2, 3, 8, 33, 256, 1024)


def _main(device: str) -> list[Workload]:
    shape, targets = _MAIN[device]
    small = ScatterProblem("add", (1000,), 0, 100, prefix="small")
    setup = (
        "x, index = xp.ones((256, 256), dtype=xp.float32), xp.arange(65536).reshape(256, 256) % 7"
    )
    return [
        *(
            Comparison(ScatterProblem("add", shape, axis, K), SHOAL, PEERS, targets[axis])
            for axis in targets
        ),
        Comparison(small, SHOAL, [TORCH], SMALL_CALL, has_floor=False),
        *first_calls("scatter_add", setup, "shoal.scatter_add(x, 1, index, x)", device),
    ]


def _rows(elements: int, width: int) -> ScatterProblem:
    """Return a scatter of whole rows. Its index is small, so it gets twice as many updates."""
    rows = 2 * elements // max(width, 2) // K * K
    return ScatterProblem("add", (rows, width), 0, rows // 16, broadcast=True)


def _shapes(elements: int) -> Iterator[ScatterProblem]:
    square = (elements // (4 * K), 4 * K)
    # An axis of 1,024 elements fits in a GPU's shared memory, and one of 128K does not.
    flat, long_flat = (ScatterProblem("add", (elements,), 0, size) for size in (K, elements // 4))
    last, first = (ScatterProblem("add", square, axis, K) for axis in (1, 0))
    long_last = ScatterProblem("add", (elements // (256 * K), 256 * K), 1, 128 * K)
    middle = ScatterProblem("add", (elements // (64 * K), K, 64), 1, 256)
    short = ScatterProblem("add", (elements // 8, 8), 1, 16)
    rows = _rows(elements, 64)
    columns = replace(last, broadcast=True)
    for problem in (flat, long_flat, last, first, long_last, middle, short, rows, columns):
        yield from (replace(problem, op=op) for op in ("add", "gather"))
    yield ScatterProblem("add", (4, elements // 4), 0, 4)
    yield ScatterProblem("add", (elements // 16, 16), 0, elements // 256)
    yield replace(middle, broadcast=True)
    yield from (_rows(elements, width) for width in _BROADCAST_WIDTHS)
    yield from (replace(_rows(elements, width), op="gather") for width in (3, 1024))
    for problem in (long_flat, last, first, rows):
        yield from (replace(problem, op=op) for op in ("max", "mean"))
        yield from (
            replace(problem, distribution=distribution) for distribution in ("zipf", "all-in-one")
        )
        yield from (replace(problem, dtype=dtype) for dtype in ("bfloat16", "float64"))
        yield replace(problem, deterministic=True)
    yield replace(flat, deterministic=True)
    yield replace(rows, distribution="zipf", deterministic=True)
    yield replace(first, in_place=True)
    # These make few updates to a large input. The untouched elements must cost nothing.
    for sparse in (
        ScatterProblem("add", (elements // 256,), 0, 4 * elements, in_place=True),
        ScatterProblem(
            "add", (elements // (16 * K), 64), 0, elements // 16, broadcast=True, in_place=True
        ),
    ):
        yield from (sparse, replace(sparse, deterministic=True), replace(sparse, op="max"))


def _sweep(elements: int) -> list[Workload]:
    return [Comparison(problem, SHOAL, PEERS, NO_CLIFF) for problem in _shapes(elements)]


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    lines, length = random_shape(rng, size, size, shortest=4)
    axis, op = rng.randrange(2), rng.choice(["add", "add", "gather", "max", "mean"])
    shape, size_on_axis = (lines, length) if axis else (length, lines), log_uniform(rng, 2, length)
    distribution, dtype = rng.choice(ID_DISTRIBUTIONS), rng.choice(FLOAT_DTYPES)
    problem = ScatterProblem(
        op, shape, axis, size_on_axis, distribution, dtype, broadcast=rng.random() < 0.4
    )
    return Comparison(problem, SHOAL, PEERS, target)


SUITES = {
    "main": {device: _main(device) for device in _MAIN},
    "sweep": {"cpu": _sweep(2 * M), "cuda": _sweep(16 * M)},
}
