"""Benchmarks of `histogram`, `histogramdd` and `bincount`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from random import Random
from typing import Any

import numpy as np
import torch

from benchmarks.harness.check import Expected
from benchmarks.harness.comparison import Call, Comparison, Implementation
from benchmarks.harness.inputs import (
    K,
    M,
    join_labels,
    keys,
    middling_size,
    optional_dtype_label,
    segment_ids,
    size_label,
)
from benchmarks.harness.peers import cub, deterministically, jitted, require, view
from benchmarks.harness.sampling import ID_DISTRIBUTIONS, log_uniform
from benchmarks.harness.startup import first_calls
from benchmarks.harness.workload import AHEAD, NO_CLIFF, Target, Workload

RANGE = (-4.0, 4.0)
_MAX_CUB_BINS = 2**21  # CUB gives each block a copy of all the counts.


@dataclass(frozen=True)
class HistogramProblem:
    """Samples to count into bins.

    The samples are standard normal, or constant if the distribution is "all-in-one". For
    `bincount`, the distribution is one of those of `segment_ids`.
    """

    op: str  # It is "histogram", "histogramdd" or "bincount".
    items: int  # Each histogram counts this many samples.
    bins: int  # Each dimension has this many bins.
    dimensions: int = 1
    distribution: str = ""
    dtype: str = "float32"
    rows: int | None = None  # If set, this is the size of a batch of histograms.
    columns: bool = False  # Each dimension is passed as a separate array.
    edges: bool = False  # The bins are unequal, and are given by their edges.
    automatic: bool = False  # No range is given, so it comes from the data.
    weighted: bool = False
    deterministic: bool = False
    flow: bool = False  # Outliers are counted in an underflow and an overflow bin.
    squares: bool = False  # The squared weights are summed too.

    @property
    def name(self) -> str:
        sizes = [self.rows, self.items, self.dimensions * (self.dimensions > 1)]
        bins = size_label(self.bins) if self.bins > K else str(self.bins)
        flags = ("columns", "edges", "automatic", "weighted", "deterministic", "flow", "squares")
        return join_labels(
            self.op,
            "x".join(size_label(size) for size in sizes if size),
            f"{bins}^{self.dimensions}" if self.dimensions > 1 else f"{bins} bins",
            optional_dtype_label(self.dtype),
            self.distribution,
            *(flag for flag in flags if getattr(self, flag)),
        )

    @property
    def points(self) -> tuple[int, ...]:
        return (self.rows, self.items) if self.rows else (self.items,)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the result."""
        return (*self.points[:-1], *[self.bins + 2 * self.flow] * self.dimensions)

    def middling(self) -> "HistogramProblem":
        return replace(self, items=middling_size(self.items))

    def generate(self, device: str) -> "HistogramCase":
        torch.manual_seed(0)
        weights = torch.rand(self.points, device=device) if self.weighted else None
        if self.op == "bincount":
            ids = segment_ids(self.distribution, self.items, self.bins, device)
            return HistogramCase(self, ids.to(getattr(torch, self.dtype)), weights)
        shape = self.points if self.op == "histogram" else (self.items, self.dimensions)
        x = keys("constant" if self.distribution else "random", shape, self.dtype, device)
        return HistogramCase(self, x.T.contiguous().T if self.columns else x, weights)


@dataclass(frozen=True)
class HistogramCase:
    problem: HistogramProblem
    x: torch.Tensor
    weights: torch.Tensor | None

    @property
    def columns(self) -> list[torch.Tensor]:
        return list(self.x.unbind(1)) if self.problem.op == "histogramdd" else [self.x]

    @cached_property
    def edges(self) -> torch.Tensor:
        """The bin edges of every dimension. Unequal edges are float32, and equal ones float64."""
        problem = self.problem
        low, high = map(float, self.x.aminmax()) if problem.automatic else RANGE
        steps = torch.arange(problem.bins + 1, dtype=torch.float64, device=self.x.device)
        edges = steps * ((high - low) / problem.bins) + low
        edges[-1] = high
        return (high * (edges / 2).sinh() / math.sinh(high / 2)).float() if problem.edges else edges

    def binning(self, edges: Any) -> dict[str, Any]:
        """Return NumPy's `bins` and `range` arguments. `edges` is in the caller's array type."""
        problem = self.problem
        given = {"bins": edges if problem.edges else problem.bins}
        given |= {} if problem.edges or problem.automatic else {"range": RANGE}
        if problem.op == "histogram":
            return given
        return {name: [value] * problem.dimensions for name, value in given.items()}

    @property
    def floor_bytes(self) -> int:
        total_bins = math.prod(self.problem.shape)
        if self.weights is None:
            return self.x.nbytes + 8 * total_bins
        bin_bytes = self.weights.itemsize + 8 * self.problem.squares
        return self.x.nbytes + self.weights.nbytes + bin_bytes * total_bins

    def _flat_bins(self) -> torch.Tensor:
        """Return each sample's index in the flattened result. Outliers get one past the end."""
        problem = self.problem
        if problem.op == "bincount":
            return self.x
        edges = self.edges.double()
        flat_bins = torch.arange(problem.rows or 1, device=edges.device)[:, None]
        outside = torch.zeros(problem.points, dtype=torch.bool, device=edges.device)
        for column in self.columns:
            x = column.double().contiguous()
            bins = torch.bucketize(x, edges[1:-1], right=True)
            if problem.flow:
                bins += (x >= edges[0]).int() + (x > edges[-1])
            else:
                outside |= (x < edges[0]) | (x > edges[-1])
            flat_bins = flat_bins * problem.shape[-1] + bins
        return flat_bins.masked_fill_(outside, math.prod(problem.shape)).flatten()

    def expected(self) -> list[Expected]:
        """Return the reference. A peer may put a value near an edge into the adjacent bin."""
        flat_bins, shape = self._flat_bins(), self.problem.shape
        totals = torch.zeros(math.prod(shape) + 1, dtype=torch.float64, device=flat_bins.device)
        terms = totals.new_ones(()).expand(len(flat_bins)) if self.weights is None else self.weights

        def sum_of(terms: torch.Tensor) -> Expected:
            value = totals.index_add(0, flat_bins, terms.flatten())[:-1].view(shape)
            tolerance = 0.0 if self.weights is None else torch.finfo(self.weights.dtype).eps * value
            return Expected(value, tolerance, 0.01 * value + 3 * value.sqrt() + 1)

        return [sum_of(terms.double() ** power) for power in range(1, 2 + self.problem.squares)]


# Implementations


def _numpy_style(
    xp: Any, case: HistogramCase, x: Any, edges: Any, weights: Any
) -> Callable[..., Any]:
    """Return a call of the function of `xp` that has NumPy's name and arguments."""
    function = getattr(xp, case.problem.op)
    if case.problem.op == "bincount":
        return partial(function, x, weights, minlength=case.problem.bins)
    call = partial(function, x, weights=weights, **case.binning(edges))
    return lambda **options: call(**options)[0]


def _operands(case: HistogramCase, convert: Callable[[torch.Tensor], Any]) -> tuple[Any, Any, Any]:
    """Return the converted samples, edges and weights, with None for those that are absent."""
    problem = case.problem
    return (
        list(map(convert, case.columns)) if problem.columns else convert(case.x),
        convert(case.edges) if problem.edges else None,
        None if case.weights is None else convert(case.weights),
    )


def _require_no_determinism(case: HistogramCase) -> None:
    require(not (case.problem.deterministic and case.x.is_cuda), "not deterministic")


def _require_one_histogram(case: HistogramCase) -> None:
    _require_no_determinism(case)
    require(not case.problem.rows, "makes one histogram")


def _shoal(shoal: Any, case: HistogramCase) -> Call:
    call = _numpy_style(shoal, case, *_operands(case, lambda tensor: tensor))
    if case.problem.rows:
        call = partial(call, axis=1)

    def deterministic_call() -> Any:
        with shoal.options(deterministic=True):
            return call()

    return deterministic_call if case.problem.deterministic else call


def _numpy(xp: Any, case: HistogramCase) -> Call:
    """Count with NumPy or CuPy. NumPy's `bincount` gets int64 ids, so that it need not convert."""
    problem = case.problem
    _require_one_histogram(case)
    if case.x.is_cuda and not problem.weighted:
        require(math.prod(problem.shape) <= _MAX_CUB_BINS, "copies the bins for each block")
    x, *others = _operands(case, partial(view, xp))
    widened = xp is np and problem.op == "bincount"
    return _numpy_style(xp, case, x.astype("int64") if widened else x, *others)


def _jax(jax: Any, case: HistogramCase) -> Call:
    problem, xp = case.problem, jax.numpy
    _require_no_determinism(case)
    arrays = case.columns if problem.columns else [case.x]
    count, edges = len(arrays), [case.edges] if problem.edges else []

    def total(*operands: Any) -> Any:
        x = xp.stack(operands[:count], 1) if problem.columns else operands[0]
        weights = operands[-1] if problem.weighted else None
        if problem.op == "bincount":
            return xp.bincount(x, weights, length=problem.bins)
        return _numpy_style(xp, case, x, operands[count] if edges else None, weights)()

    weights = [] if case.weights is None else [case.weights]
    return jitted(jax, jax.vmap(total) if problem.rows else total, *arrays, *edges, *weights)


def _torch_bincount(_: Any, case: HistogramCase) -> Call:
    _require_no_determinism(case)
    return partial(torch.bincount, case.x, case.weights, minlength=case.problem.bins)


def _torch_histc(_: Any, case: HistogramCase) -> Call:
    problem = case.problem
    _require_one_histogram(case)
    require(not (problem.edges or problem.weighted), "takes no edges or weights")
    require(case.x.itemsize > 2, "counts in the type of the data")
    return partial(torch.histc, case.x, problem.bins, *() if problem.automatic else RANGE)


def _torch_histogram(_: Any, case: HistogramCase) -> Call:
    _require_one_histogram(case)
    require(not case.problem.columns, "takes one array")
    require(case.x.itemsize > 2, "lacks 16-bit types")
    options = case.binning(case.edges.to(case.x.dtype))
    if "range" in options:
        options["range"] = RANGE * case.problem.dimensions
    weights = None if case.weights is None else case.weights.to(case.x.dtype)
    call = partial(getattr(torch, case.problem.op), case.x, weight=weights, **options)
    return lambda: call()[0]


def _torch_bucketize(_: Any, case: HistogramCase) -> Call:
    """Run NumPy's algorithm in torch operations, with an extra bin for outliers on each side."""
    problem, columns = case.problem, case.columns
    require(not problem.automatic, "needs a range")
    edges = case.edges.to(torch.promote_types(case.x.dtype, torch.float32), copy=True)
    edges[-1] = edges[-1].nextafter(edges[-1] + 1)
    shape = [*problem.points[:-1], *[problem.bins + 2] * problem.dimensions]
    rows = torch.arange(problem.rows, device=edges.device)[:, None] if problem.rows else None
    inner: Any = (..., *[slice(1, -1)] * problem.dimensions)

    def call() -> torch.Tensor:
        flat_bins = None if rows is None else rows.int()
        for column in columns:
            bins = torch.bucketize(column.contiguous(), edges, right=True, out_int32=True)
            flat_bins = bins if flat_bins is None else bins.add_(flat_bins, alpha=problem.bins + 2)
        assert flat_bins is not None
        if problem.deterministic and case.weights is not None:
            totals = case.weights.new_zeros(math.prod(shape)).index_add_(0, flat_bins, case.weights)
        else:
            totals = torch.bincount(flat_bins.flatten(), case.weights, math.prod(shape))
        return totals.view(shape)[inner]

    return deterministically(call) if problem.deterministic else call


def _fast_histogram(fast: Any, case: HistogramCase) -> Call:
    problem = case.problem
    _require_one_histogram(case)
    require(not (problem.edges or problem.automatic), "needs equal bins and a range")
    x, _, weights = _operands(case, partial(view, np))
    if problem.op == "histogram":
        return partial(fast.histogram1d, x, problem.bins, RANGE, weights)
    return partial(fast.histogramdd, x, weights=weights, **case.binning(None))


def _boost_histogram(boost: Any, case: HistogramCase) -> Call:
    problem, flow = case.problem, {"underflow": False, "overflow": False}
    _require_one_histogram(case)
    require(not problem.automatic, "needs a range")
    _, edges, weights = _operands(case, partial(view, np))
    columns = [view(np, column) for column in case.columns]
    if problem.op == "bincount":
        axis = boost.axis.Integer(0, problem.bins, **flow)
    elif problem.edges:
        axis = boost.axis.Variable(edges, **flow)
    else:
        axis = boost.axis.Regular(problem.bins, *RANGE, **flow)
    empty, threads = partial(boost.Histogram, *[axis] * len(columns)), torch.get_num_threads()
    return lambda: empty().fill(*columns, weight=weights, threads=threads).values()


def _shoal_with_squares(shoal: Any, case: HistogramCase) -> Call:
    options = {"weights": case.weights, "flow": True, "return_squares": True}
    return lambda: shoal.histogram(case.x, case.problem.bins, RANGE, **options)[::2]


def _boost_with_squares(threads: int | None, boost: Any, case: HistogramCase) -> Call:
    axis, (x, _, weights) = (
        boost.axis.Regular(case.problem.bins, *RANGE),
        _operands(case, partial(view, np)),
    )

    def call() -> tuple[Any, Any]:
        hist = boost.Histogram(axis, storage=boost.storage.Weight())
        hist.fill(x, weight=weights, threads=threads or torch.get_num_threads())
        return hist.values(flow=True), hist.variances(flow=True)

    return call


def _torch_with_squares(_: Any, case: HistogramCase) -> Call:
    edges, weights = case.edges.to(case.x.dtype), case.weights
    assert weights is not None

    def call() -> tuple[torch.Tensor, ...]:
        bins = torch.bucketize(case.x, edges, right=True, out_int32=True)
        return tuple(torch.bincount(bins, each, len(edges) + 1) for each in (weights, weights**2))

    return call


def _cub(compute: Any, case: HistogramCase) -> Call:
    problem = case.problem
    _require_one_histogram(case)
    require(not (problem.edges or problem.weighted or problem.automatic), "only counts in a range")
    require(problem.bins <= _MAX_CUB_BINS, "copies the bins for each block")
    require(problem.dtype != "bfloat16", "lacks bfloat16")
    low, high = np.array((0, problem.bins) if problem.op == "bincount" else RANGE, problem.dtype)
    levels = {"num_output_levels": problem.bins + 1, "lower_level": low, "upper_level": high}

    def call() -> torch.Tensor:
        counts = case.x.new_empty(problem.bins, dtype=torch.int32)
        compute.histogram_even(
            d_samples=case.x, d_histogram=counts, num_samples=problem.items, **levels
        )
        return counts

    return call


def _groupies(groupies: Any, case: HistogramCase) -> Call:
    terms = 1 if case.weights is None else view(np, case.weights)
    return partial(groupies.aggregate, view(np, case.x), terms, size=case.problem.bins)


SHOAL = Implementation("shoal", "shoal", _shoal)
_COMMON_PEERS = (
    Implementation("jax", "jax", _jax),
    Implementation("cupy", "cupy", _numpy, ("cuda",)),
    Implementation("numpy", "numpy", _numpy, ("cpu",)),
    Implementation("boost-histogram", "boost_histogram", _boost_histogram, ("cpu",)),
)
_HISTOGRAM_PEERS = (
    Implementation("torch.histogram", "torch", _torch_histogram, ("cpu",)),
    Implementation("torch.bucketize", "torch", _torch_bucketize),
    Implementation("fast-histogram", "fast_histogram", _fast_histogram, ("cpu",)),
    *_COMMON_PEERS,
)
_CUB = cub("histogram_even", _cub)
PEERS = {
    "histogram": (Implementation("torch.histc", "torch", _torch_histc), _CUB, *_HISTOGRAM_PEERS),
    "histogramdd": _HISTOGRAM_PEERS,
    "bincount": (
        Implementation("torch.bincount", "torch", _torch_bincount),
        _CUB,
        Implementation("numpy_groupies", "numpy_groupies", _groupies, ("cpu",)),
        *_COMMON_PEERS,
    ),
}
# These compute one weighted histogram of equal bins, with flow bins and squares.
_SHOAL_WITH_SQUARES = Implementation("shoal", "shoal", _shoal_with_squares)
_PEERS_WITH_SQUARES = (
    Implementation("torch.bucketize", "torch", _torch_with_squares),
    Implementation(
        "boost-histogram", "boost_histogram", partial(_boost_with_squares, None), ("cpu",)
    ),
    Implementation(
        "boost-histogram serial", "boost_histogram", partial(_boost_with_squares, 1), ("cpu",)
    ),
)


# Workloads


_histogram = partial(HistogramProblem, "histogram")
_histogramdd = partial(HistogramProblem, "histogramdd")
_bincount = partial(HistogramProblem, "bincount", distribution="zipf", dtype="int32")
_with_squares = partial(_histogram, bins=100, weighted=True, flow=True, squares=True)

_MAIN = {
    "cpu": {
        _histogram(16 * M, 256): AHEAD,
        _histogramdd(4 * M, 32, 3): Target(speedup=2.3),
        _histogramdd(4 * M, 32, 3, edges=True): Target(speedup=4),
        _bincount(16 * M, 1000): Target(speedup=1.6),
        _with_squares(5_000_000, dtype="float64"): Target(speedup=1.5),
    },
    "cuda": {
        _histogram(256 * M, 256): Target(0.38, 4.2),
        _histogramdd(64 * M, 32, 3): Target(0.32, 44.2),
        _histogramdd(64 * M, 32, 3, weighted=True, deterministic=True): AHEAD,
        _histogramdd(64 * M, 1024, 2): Target(1.0, 18.3),
        _bincount(128 * M, 1000): Target(0.45, 4.8),
        _with_squares(128 * M): AHEAD,
    },
}


def _compare(problem: HistogramProblem, target: Target) -> Workload:
    if problem.squares:
        return Comparison(problem, _SHOAL_WITH_SQUARES, _PEERS_WITH_SQUARES, target)
    return Comparison(problem, SHOAL, PEERS[problem.op], target)


def _variants(problem: HistogramProblem) -> Iterator[HistogramProblem]:
    """Yield the problem. If it is plain, also yield it weighted, with edges and all in one bin."""
    yield problem
    if not (problem.edges or problem.weighted):
        yield replace(problem, weighted=True)
        yield replace(problem, edges=problem.op != "bincount")
        yield replace(problem, distribution="all-in-one")


def _main(device: str) -> list[Workload]:
    targets = _MAIN[device]
    problems = dict.fromkeys(each for problem in targets for each in _variants(problem))
    setup = f"x = xp.arange({M}, dtype=xp.float32)"
    return [
        *(_compare(problem, targets.get(problem, AHEAD)) for problem in problems),
        *first_calls("histogram", setup, f"shoal.histogram(x, 256, (0, {M}))", device),
    ]


def _shapes(total: int) -> Iterator[HistogramProblem]:
    yield from (_histogram(total, bins) for bins in (2, 4 * K, 64 * K, M, 16 * M))
    yield _histogram(total, M, weighted=True)
    for items, bins in [(total // 16, 256), (4 * K, 256), (64, 16)]:
        yield _histogram(items, bins, rows=total // items)
    yield from (_histogram(total, 256, dtype=dtype) for dtype in ("float64", "bfloat16"))
    yield _histogram(total, 256, automatic=True)
    yield _histogramdd(total // 4, 32, 3, columns=True)
    yield _histogramdd(total // 4, 256, 3)
    yield _histogramdd(total // 8, 4, 8)
    yield _bincount(total, 1000, dtype="int64")
    yield from (_bincount(total, bins, distribution="uniform") for bins in (M, 16 * M))
    yield _bincount(total, 16 * M)


def _sweep(total: int) -> list[Workload]:
    return [_compare(problem, NO_CLIFF) for problem in _shapes(total)]


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    op, weighted = rng.choice(["histogram", "histogramdd", "bincount"]), rng.random() < 0.3
    dimensions = rng.randint(2, 4) if op == "histogramdd" else 1
    bins = log_uniform(rng, 2, round(min(size, 4 * M) ** (1 / dimensions)))
    distribution, dtype = rng.choice(["", "", "all-in-one"]), rng.choice(["float32", "float64"])
    if op == "bincount":
        distribution, dtype = rng.choice(ID_DISTRIBUTIONS), rng.choice(["int32", "int64"])
    edges = op != "bincount" and rng.random() < 0.3
    items = size // dimensions
    problem = HistogramProblem(
        op, items, bins, dimensions, distribution, dtype, edges=edges, weighted=weighted
    )
    return Comparison(problem, SHOAL, PEERS[op], target)


SUITES = {
    "main": {device: _main(device) for device in _MAIN},
    "sweep": {"cpu": _sweep(2 * M), "cuda": _sweep(64 * M)},
}
