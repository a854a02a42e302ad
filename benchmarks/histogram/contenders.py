"""How shoal and each peer count. What is outside the returned call is not timed."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.histogram.problem import RANGE, Samples
from benchmarks.peers import deterministically, jitted, require, view
from benchmarks.race import Call, Contender

_MOST_CUB_CELLS = 2**21  # CUB gives each block a copy of all the counts


def _numpy_style(xp: Any, case: Samples, x: Any, edges: Any, weights: Any) -> Callable[..., Any]:
    """The function of `xp` that has NumPy's name and arguments."""
    function = getattr(xp, case.problem.op)
    if case.problem.op == "bincount":
        return partial(function, x, weights, minlength=case.problem.bins)
    call = partial(function, x, weights=weights, **case.binning(edges))
    return lambda **options: call(**options)[0]


def _operands(case: Samples, convert: Callable[[torch.Tensor], Any]) -> tuple[Any, Any, Any]:
    """The samples, the edges and the weights. Those that the problem lacks are None."""
    problem = case.problem
    return (
        list(map(convert, case.columns)) if problem.columns else convert(case.x),
        convert(case.edges) if problem.edges else None,
        None if case.weights is None else convert(case.weights),
    )


def _require_no_determinism(case: Samples) -> None:
    require(not (case.problem.deterministic and case.x.is_cuda), "not deterministic")


def _require_one_histogram(case: Samples) -> None:
    _require_no_determinism(case)
    require(not case.problem.rows, "makes one histogram")


def _shoal(shoal: Any, case: Samples) -> Call:
    call = _numpy_style(shoal, case, *_operands(case, lambda tensor: tensor))
    if case.problem.rows:
        call = partial(call, axis=1)

    def deterministic_call() -> Any:
        with shoal.options(deterministic=True):
            return call()

    return deterministic_call if case.problem.deterministic else call


def _numpy(xp: Any, case: Samples) -> Call:
    """Also CuPy. NumPy is given the int64 that it counts."""
    problem = case.problem
    _require_one_histogram(case)
    if case.x.is_cuda and not problem.weighted:
        require(math.prod(problem.shape) <= _MOST_CUB_CELLS, "copies the bins for each block")
    x, *others = _operands(case, partial(view, xp))
    widened = xp is np and problem.op == "bincount"
    return _numpy_style(xp, case, x.astype("int64") if widened else x, *others)


def _jax(jax: Any, case: Samples) -> Call:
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


def _torch_bincount(_: Any, case: Samples) -> Call:
    _require_no_determinism(case)
    return partial(torch.bincount, case.x, case.weights, minlength=case.problem.bins)


def _torch_histc(_: Any, case: Samples) -> Call:
    problem = case.problem
    _require_one_histogram(case)
    require(not (problem.edges or problem.weighted), "takes no edges or weights")
    require(case.x.itemsize > 2, "counts in the type of the data")
    return partial(torch.histc, case.x, problem.bins, *() if problem.automatic else RANGE)


def _torch_histogram(_: Any, case: Samples) -> Call:
    _require_one_histogram(case)
    require(not case.problem.columns, "takes one array")
    require(case.x.itemsize > 2, "lacks 16-bit types")
    options = case.binning(case.edges)
    if "range" in options:
        options["range"] = RANGE * case.problem.dimensions
    call = partial(getattr(torch, case.problem.op), case.x, weight=case.weights, **options)
    return lambda: call()[0]


def _torch_bucketize(_: Any, case: Samples) -> Call:
    """NumPy's algorithm in torch's operations, with a bin for the outliers on each side."""
    problem, columns = case.problem, case.columns
    require(not problem.automatic, "needs a range")
    edges = case.edges.to(torch.promote_types(case.x.dtype, torch.float32), copy=True)
    edges[-1] = edges[-1].nextafter(edges[-1] + 1)
    shape = [*problem.points[:-1], *[problem.bins + 2] * problem.dimensions]
    rows = torch.arange(problem.rows, device=edges.device)[:, None] if problem.rows else None
    inner: Any = (..., *[slice(1, -1)] * problem.dimensions)

    def call() -> torch.Tensor:
        cells = None if rows is None else rows.int()
        for column in columns:
            bins = torch.bucketize(column.contiguous(), edges, right=True, out_int32=True)
            cells = bins if cells is None else bins.add_(cells, alpha=problem.bins + 2)
        assert cells is not None
        if problem.deterministic and case.weights is not None:
            totals = case.weights.new_zeros(math.prod(shape)).index_add_(0, cells, case.weights)
        else:
            totals = torch.bincount(cells.flatten(), case.weights, math.prod(shape))
        return totals.view(shape)[inner]

    return deterministically(call) if problem.deterministic else call


def _fast_histogram(fast: Any, case: Samples) -> Call:
    problem = case.problem
    _require_one_histogram(case)
    require(not (problem.edges or problem.automatic), "needs equal bins and a range")
    x, _, weights = _operands(case, partial(view, np))
    if problem.op == "histogram":
        return partial(fast.histogram1d, x, problem.bins, RANGE, weights)
    return partial(fast.histogramdd, x, weights=weights, **case.binning(None))


def _boost_histogram(boost: Any, case: Samples) -> Call:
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


def _groupies(groupies: Any, case: Samples) -> Call:
    terms = 1 if case.weights is None else view(np, case.weights)
    return partial(groupies.aggregate, view(np, case.x), terms, size=case.problem.bins)


SHOAL = Contender("shoal", "shoal", _shoal)
_ALWAYS = (
    Contender("jax", "jax", _jax),
    Contender("cupy", "cupy", _numpy, ("cuda",)),
    Contender("numpy", "numpy", _numpy, ("cpu",)),
    Contender("boost-histogram", "boost_histogram", _boost_histogram, ("cpu",)),
)
_BINNING = (
    Contender("torch.histogram", "torch", _torch_histogram, ("cpu",)),
    Contender("torch.bucketize", "torch", _torch_bucketize),
    Contender("fast-histogram", "fast_histogram", _fast_histogram, ("cpu",)),
    *_ALWAYS,
)
PEERS = {
    "histogram": (Contender("torch.histc", "torch", _torch_histc), *_BINNING),
    "histogramdd": _BINNING,
    "bincount": (
        Contender("torch.bincount", "torch", _torch_bincount),
        Contender("numpy_groupies", "numpy_groupies", _groupies, ("cpu",)),
        *_ALWAYS,
    ),
}
