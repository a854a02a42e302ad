"""Benchmarks of `sort`, `topk` and `kthvalue`. Every call returns values and their positions.

In the sweep, the first word of a name is its series: lengths, data, types, axis0 or light.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from random import Random
from typing import Any

import torch

from benchmarks.harness.check import Exact
from benchmarks.harness.comparison import Call, Comparison, Implementation
from benchmarks.harness.inputs import (
    K,
    M,
    dtype_label,
    join_labels,
    keys,
    middling_size,
    size_label,
)
from benchmarks.harness.peers import cub, cub_sort, jitted, polars_peer, require, series, view
from benchmarks.harness.sampling import FLOAT_DTYPES, log_uniform, random_shape
from benchmarks.harness.startup import first_calls
from benchmarks.harness.workload import NO_CLIFF, SMALL_CALL, Target, Workload

# On a GPU, torch sorts longer rows than this with its stable kernels, even if not asked to.
_MAX_UNSTABLE_LENGTH = 32
# `torch.kthvalue` gives each row to one block, which takes a second for 2^26 keys.
_MAX_KTHVALUE_LENGTH = 2**22
# FlashInfer gives a block about this many keys. A row's blocks wait for each other, so all must fit
# on the GPU at once.
_FLASHINFER_BLOCK_KEYS = 50_000


@dataclass(frozen=True)
class SortProblem:
    op: str  # It is "sort", "topk" or "kthvalue".
    rows: int  # With one row, the input is a vector.
    length: int
    k: int = 0
    dtype: str = "float32"
    distribution: str = "random"  # See `keys`.
    position_bits: int = 32
    axis: int = -1  # With 0, the input is transposed and its columns are sorted.
    prefix: str = ""  # The name starts with this word, such as "small".

    @property
    def shape_label(self) -> str:
        shape = (self.rows, self.length) if self.axis else (self.length, self.rows)
        return "x".join(map(size_label, shape))

    @property
    def name(self) -> str:
        return join_labels(
            self.prefix,
            self.op,
            self.shape_label,
            f"k{self.k}" if self.k else "",
            dtype_label(self.dtype),
            self.distribution,
            f"pos{self.position_bits}",
        )

    def middling(self) -> "SortProblem":
        if self.rows == 1:
            return replace(self, length=middling_size(self.length))
        return replace(self, rows=middling_size(self.rows), length=self.length - 1)

    def generate(self, device: str) -> "SortCase":
        torch.manual_seed(0)
        shape = (self.rows, self.length) if self.rows > 1 else (self.length,)
        x = keys(self.distribution, shape, self.dtype, device)
        return SortCase(self, x.movedim(-1, self.axis).contiguous())

    def select_from_sorted(self, values: Any, positions: Any) -> tuple[Any, Any]:
        """Return the results as views of a full sort, which must be descending for top-k."""
        if self.op == "sort":
            return values, positions
        part = slice(self.k) if self.op == "topk" else self.k - 1
        return values[..., part], positions[..., part]


@dataclass(frozen=True)
class SortCase:
    problem: SortProblem
    x: torch.Tensor

    @property
    def floor_bytes(self) -> int:
        problem = self.problem
        outputs = {"sort": problem.length, "topk": problem.k, "kthvalue": 1}[problem.op]
        return self.x.nbytes + problem.rows * outputs * (
            self.x.itemsize + problem.position_bits // 8
        )

    def expected(self) -> list[Exact]:
        problem = self.problem
        whole = self.x.sort(dim=problem.axis, descending=problem.op == "topk", stable=True)
        values, positions = problem.select_from_sorted(*whole)

        def points_at_the_values(others: torch.Tensor) -> bool:
            index = others[..., None] if problem.op == "kthvalue" else others
            # A position outside the row would fault the GPU for the rest of the run.
            inside = index.long().clamp(0, problem.length - 1)
            found = self.x.gather(problem.axis, inside).reshape(values.shape)
            return bool((inside == index).all()) and torch.equal(found, values)

        return [Exact(values), Exact(positions, points_at_the_values)]


# Implementations


def _shoal(shoal: Any, case: SortCase) -> Call:
    problem = case.problem
    arguments = (problem.axis,) if problem.op == "sort" else (problem.k,)
    options = {"index_dtype": "int32"} if problem.position_bits == 32 else {}
    return partial(getattr(shoal, problem.op), case.x, *arguments, **options)


def _torch_sort(_: Any, case: SortCase, stable: bool = True) -> Call:
    problem = case.problem
    if not stable:
        require(problem.length <= _MAX_UNSTABLE_LENGTH or not case.x.is_cuda, "the stable kernel")
    descending = problem.op == "topk"
    sort = partial(torch.sort, case.x, dim=problem.axis, descending=descending, stable=stable)
    return sort if problem.op == "sort" else lambda: problem.select_from_sorted(*sort())


def _torch_select(_: Any, case: SortCase) -> Call:
    problem = case.problem
    if problem.op == "kthvalue" and case.x.is_cuda:
        require(problem.length <= _MAX_KTHVALUE_LENGTH, "one block walks a huge row")
    return partial(getattr(torch, problem.op), case.x, problem.k)


def _jax_sort(jax: Any, case: SortCase, stable: bool = True) -> Call:
    problem, axis = case.problem, case.problem.axis % case.x.ndim

    def sort(x: Any) -> tuple[Any, Any]:
        positions = jax.lax.broadcasted_iota("int32", x.shape, axis)
        return problem.select_from_sorted(
            *jax.lax.sort_key_val(x, positions, axis, is_stable=stable)
        )

    return jitted(jax, sort, case.x)


def _jax_top_k(jax: Any, case: SortCase) -> Call:
    return jitted(jax, lambda x: tuple(jax.lax.top_k(x, case.problem.k)), case.x)


def _argsort(xp: Any, case: SortCase, **options: str) -> Call:
    x, axis = view(xp, case.x), case.problem.axis

    def call() -> tuple[Any, Any]:
        positions = xp.argsort(x, axis, **options)
        return xp.take_along_axis(x, positions, axis), positions

    return call


def _sort_twice(xp: Any, case: SortCase) -> Call:
    """Sort the values separately, since NumPy's SIMD sort can be faster than gathering them."""
    x, axis = view(xp, case.x), case.problem.axis
    return lambda: (xp.sort(x, axis), xp.argsort(x, axis))


def _argpartition(xp: Any, case: SortCase) -> Call:
    x, problem, k = view(xp, case.x), case.problem, case.problem.k
    take = partial(xp.take_along_axis, axis=-1)

    def kthvalue() -> tuple[Any, Any]:
        positions = xp.argpartition(x, k - 1, -1)[..., k - 1 : k]
        return take(x, positions)[..., 0], positions[..., 0]

    def topk() -> tuple[Any, Any]:
        if case.x.is_cuda:  # Without a full sort, CuPy can select only the smallest values.
            positions = xp.argpartition(-x, k - 1, -1)[..., :k]
        else:
            positions = xp.argpartition(x, -k, -1)[..., -k:]
        values = take(x, positions)
        order = xp.argsort(-values, -1)
        return take(values, order), take(positions, order)

    return topk if problem.op == "topk" else kthvalue


def _cub(compute: Any, case: SortCase) -> Call:
    problem, x = case.problem, case.x
    require(problem.axis == -1, "sorts the last axis")
    steps = partial(torch.arange, device=x.device)
    positions = steps(problem.length, dtype=getattr(torch, f"int{problem.position_bits}"))
    offsets = steps(problem.rows + 1) * problem.length if problem.rows > 1 else None
    return cub_sort(compute, x, positions.expand_as(x).contiguous(), offsets)


def _flashinfer(flashinfer: Any, case: SortCase) -> Call:
    problem = case.problem
    require(problem.dtype in ("float32", "bfloat16"), "takes only narrower floats")
    multiprocessors = torch.cuda.get_device_properties(case.x.device).multi_processor_count
    require(problem.length <= multiprocessors * _FLASHINFER_BLOCK_KEYS, "hangs on so long a row")
    top_k = partial(flashinfer.top_k, case.x.view(problem.rows, -1), problem.k, sorted=True)
    return top_k if problem.rows > 1 else lambda: tuple(result[0] for result in top_k())


def _polars(polars: Any, case: SortCase) -> Call:
    x = series(polars, case.x)

    def call() -> tuple[Any, Any]:
        order = x.arg_sort()
        return x.gather(order).to_numpy(), order.to_numpy().view("int32")

    return call


SHOAL = Implementation("shoal", "shoal", _shoal)
_TORCH_SORT = Implementation("torch.sort", "torch", _torch_sort)
_JAX_SORT = Implementation("jax.sort", "jax", _jax_sort)
_PARTITIONS = (
    Implementation("cupy.argpartition", "cupy", _argpartition, ("cuda",)),
    Implementation("numpy.argpartition", "numpy", _argpartition, ("cpu",)),
)
# The first peer of each operation is torch's function of the same name.
PEERS = {
    "sort": (
        _TORCH_SORT,
        Implementation("torch.sort_unstable", "torch", partial(_torch_sort, stable=False)),
        _JAX_SORT,
        Implementation("jax.sort_unstable", "jax", partial(_jax_sort, stable=False)),
        cub("sort", _cub),
        polars_peer(_polars),
        Implementation("cupy.argsort", "cupy", _argsort, ("cuda",)),
        Implementation("numpy.argsort", "numpy", _argsort, ("cpu",)),
        Implementation("numpy.argsort_stable", "numpy", partial(_argsort, kind="stable"), ("cpu",)),
        Implementation("numpy.argsort+sort", "numpy", _sort_twice, ("cpu",)),
    ),
    "topk": (
        Implementation("torch.topk", "torch", _torch_select),
        _TORCH_SORT._replace(devices=("cuda",)),
        Implementation("jax.top_k", "jax", _jax_top_k),
        Implementation("flashinfer.top_k", "flashinfer", _flashinfer, ("cuda",)),
        *_PARTITIONS,
    ),
    "kthvalue": (
        Implementation("torch.kthvalue", "torch", _torch_select),
        _TORCH_SORT._replace(devices=("cuda",)),
        _JAX_SORT._replace(devices=("cuda",)),
        *_PARTITIONS,
    ),
}


# Workloads


# Each entry is a problem, its target milliseconds on an H100 80GB, and its target speedup.
_GPU = [
    (SortProblem("sort", 2 * M, 32), 0.34, 9.3),
    (SortProblem("sort", 256 * K, 256), 0.66, 3.6),
    (SortProblem("sort", 64 * K, K), 1.00, 2.3),
    (SortProblem("sort", 8 * K, 8 * K), 1.10, 5.1),
    (SortProblem("sort", 256, 128 * K), 0.85, 2.2),
    (SortProblem("sort", 256, 128 * K, dtype="bfloat16"), 0.65, 2.0),
    (SortProblem("sort", 1, 64 * M), 1.70, 1.6),
    (SortProblem("sort", 1, 64 * M, dtype="int64"), 3.00, 1.5),
    (SortProblem("topk", 256 * K, 256, 8), 0.25, 9.6),
    (SortProblem("topk", 256, 128 * K, 50), 0.12, 5.3),
    (SortProblem("topk", 1, 64 * M, 1024), 0.25, 5.6),
]

# Each entry is a problem and its target speedup.
_CPU = [
    (SortProblem("sort", 4 * K, K), 6.0),
    (SortProblem("sort", 64 * K, 32), 4.0),
    (SortProblem("sort", 1, 4 * M), 6.0),
    (SortProblem("topk", 64, 128 * K, 50), 3.0),
]

# These are the row lengths of the sweep. A length above the device's total is cut to that total.
_EVERY_LENGTH = (
    *(2, 3, 5, 8, 16, 17, 32, 33, 64, 100, 129, 256, 257, 513, 1000, K, K + 1, 2 * K + 1, 4 * K),
    *(4 * K + 1, 8 * K, 8 * K + 1, 16 * K, 16 * K + 1, 32 * K + 1, 50_257, 128 * K, 256 * K + 1),
    *(M, M + 1, 4 * M + 1, 10_000_019, 16 * M, 32 * M + 1, 64 * M),
)
_SOME_LENGTHS = (32, K, 8 * K, 128 * K, 64 * M)
_TOPK_LENGTHS = (8, 64, 257, K, 8 * K + 1, 128 * K, 2 * M, 64 * M)
_LIGHT_LENGTHS = (10 * K, 100 * K, M)


def _compare(problem: SortProblem, target: Target) -> Workload:
    return Comparison(problem, SHOAL, PEERS[problem.op], target)


def _gpu() -> list[Workload]:
    return [
        *(_compare(problem, Target(ms, speedup)) for problem, ms, speedup in _GPU),
        *(_compare(replace(problem, position_bits=64), NO_CLIFF) for problem, _, _ in _GPU),
    ]


def _cpu() -> list[Workload]:
    return [_compare(problem, Target(speedup=speedup)) for problem, speedup in _CPU]


def _latency(device: str) -> list[Workload]:
    workloads: list[Workload] = []
    for op, k in [("sort", 0), ("topk", 10)]:
        problem = SortProblem(op, 1, 1000, k, position_bits=64, prefix="small")
        workloads.append(Comparison(problem, SHOAL, PEERS[op][:1], SMALL_CALL, has_floor=False))
    for op, rows, length in [("sort", K, K), ("sort", 1, M), ("topk", 8, 128 * K)]:
        problem = SortProblem(op, rows, length)
        setup = f"x = xp.sin(xp.arange({rows * length}, dtype=xp.float32)).reshape({rows}, -1)"
        statement = "shoal.sort(x)" if op == "sort" else "shoal.topk(x, 50)"
        workloads += first_calls(f"{op} {problem.shape_label}", setup, statement, device)
    return workloads


def _sweep_problems(total: int) -> Iterator[SortProblem]:
    def sized(prefix: str, op: str, length: int, k: int = 0, **options: Any) -> SortProblem:
        length = min(length, total)
        rows = total // length
        rows -= rows % K if rows > 16 * K else 0
        return SortProblem(op, rows, length, min(k, length // 2), prefix=prefix, **options)

    for length in _EVERY_LENGTH:
        yield sized("lengths", "sort", length)
    for distribution, length in product(
        ("presorted", "reversed", "constant", "few"), _SOME_LENGTHS
    ):
        yield sized("data", "sort", length, distribution=distribution)
    for dtype, length in product(("int64", "float64", "bfloat16", "uint8"), _SOME_LENGTHS):
        yield sized("types", "sort", length, dtype=dtype)
    for length in (128 * K, 64 * M):
        yield sized("data", "sort", length, dtype="int64", distribution="few")
    for length in (4, 32, K, 128 * K):
        yield sized("axis0", "sort", length, axis=0)

    half = total  # `sized` limits k to half of the row.
    for length, k in product(_TOPK_LENGTHS, (1, 8, 100, 2 * K, half)):
        yield sized("lengths", "topk", length, k)
    for distribution, length in product(
        ("constant", "presorted", "reversed"), (256, 128 * K, 64 * M)
    ):
        yield sized("data", "topk", length, 50, distribution=distribution)
    for dtype, length in product(("bfloat16", "float64"), (256, 128 * K)):
        yield sized("types", "topk", length, 50, dtype=dtype)
    for length in (9, *_SOME_LENGTHS):
        yield sized("lengths", "kthvalue", length, half)

    for (op, k), length in product([("sort", 0), ("topk", 50)], _LIGHT_LENGTHS):
        yield SortProblem(op, 1, length, k, prefix="light")


def _sweep(total: int) -> list[Workload]:
    return [_compare(problem, NO_CLIFF) for problem in dict.fromkeys(_sweep_problems(total))]


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    rows, length = random_shape(rng, size, size, shortest=2)
    op = rng.choice(["sort", "sort", "topk", "topk", "kthvalue"])
    k = 0 if op == "sort" else log_uniform(rng, 1, length)
    dtype, distribution = (
        rng.choice([*FLOAT_DTYPES, "int64"]),
        rng.choice(["random", "presorted", "few"]),
    )
    axis = 0 if op == "sort" and rows > 1 and rng.random() < 0.2 else -1
    return Comparison(
        SortProblem(op, rows, length, k, dtype, distribution, 64, axis), SHOAL, PEERS[op], target
    )


SUITES = {
    "main": {"cpu": _cpu() + _latency("cpu"), "cuda": _gpu() + _latency("cuda")},
    "sweep": {"cpu": _sweep(2 * M), "cuda": _sweep(64 * M)},
}
