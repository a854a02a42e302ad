"""Histograms in plain NumPy. Each function is the cells that it puts its samples in."""

from dataclasses import replace
from functools import partial, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from tests.cases.records import Derivative, Operation
from tests.cases.search.reference import compared, exact
from tests.support.checks import is_float


class Binned(NamedTuple):
    cells: np.ndarray  # for each sample, its position in the flattened result; -1 for none
    shape: tuple[int, ...]  # of the result
    edges: tuple[np.ndarray, ...] = ()

    def totals(self, weights):
        inside = self.cells >= 0
        if weights is not None and not is_float((weights := np.asarray(weights)).dtype):
            totals = np.zeros(prod(self.shape), weights[None][:0].sum().dtype)
            np.add.at(totals, self.cells[inside], weights[inside].astype(totals.dtype))
            return totals.reshape(self.shape)
        weights = None if weights is None else np.asarray(weights, float)[inside]
        totals = np.bincount(self.cells[inside], weights, prod(self.shape)).reshape(self.shape)
        return totals.astype("int64" if weights is None else float)

    def volumes(self):
        return reduce(np.multiply.outer, (np.diff(exact(x)).astype(float) for x in self.edges))

    def sum(self, values):
        """Over the cells of each histogram."""
        return values.sum(tuple(range(-len(self.edges), 0)), keepdims=True)


def is_long(values):
    return values is not None and values.dtype in ("int64", "uint64")


def edges_of(column, bins, ends):
    if np.ndim(bins):
        edges = np.asarray(bins)
        kept = is_long(edges) and (edges is bins or abs(edges.astype(float)).max() >= 2**53)
        return edges if kept else edges.astype(float)
    if ends is None:
        ends = exact(np.array([column.min(), column.max()])) if column.size else (0, 1)
    low, high = compared(list(ends), column)
    if is_long(column) and max(-low, high) >= 2**53 and type(low) is type(high) is int:
        return np.array([low - at * (low - high) // bins for at in range(bins + 1)], column.dtype)
    margin = 0.5 * (low == high)
    return np.linspace(low - margin, high + margin, bins + 1)


@np.errstate(invalid="ignore")
def _binned(columns, bins, ranges, flow):
    edges = tuple(map(edges_of, columns, bins, ranges))
    cells, inside = 0, True
    for x, each, given in zip(columns, edges, bins, strict=True):
        convert = exact if is_long(x) or is_long(each) else partial(np.asarray, dtype=float)
        each, x = convert(compared(given, x) if np.ndim(given) else each), convert(x)
        within = np.asarray((each[0] <= x) & (x <= each[-1]), bool)
        found = np.searchsorted(each[1:-1], np.where(within, x, each[0]), "right")
        if flow:
            found = np.where(within, found + 1, np.where(x < each[0], 0, len(each)))
        cells, inside = cells * (len(each) - 1 + 2 * flow) + found, inside & (within | flow)
    shape = tuple(len(each) - 1 + 2 * flow for each in edges)
    return Binned(np.where(inside, cells, -1), shape, edges)


def _histogram(x, bins=10, range=None, axis=None, flow=False):
    cells, (size,), edges = _binned([np.asarray(x)], [bins], [range], flow)
    if axis is None:
        return Binned(cells, (size,), edges)
    batch = np.delete(x.shape, axis).tolist()
    starts = size * np.expand_dims(np.arange(prod(batch)).reshape(batch), axis)
    return Binned(np.where(cells < 0, -1, starts + cells), (*batch, size), edges)


def columns_of(sample):
    if isinstance(sample, np.ndarray):
        sample = sample.T if sample.ndim == 2 else [sample]
    return list(map(np.asarray, sample))


def _histogramdd(sample, bins=10, range=None, flow=False):
    columns = columns_of(sample)
    bins = [bins] * len(columns) if isinstance(bins, int) else bins
    return _binned(columns, bins, range or [None] * len(columns), flow)


def _histogram2d(x, y, bins=10, range=None, flow=False):
    shared = isinstance(bins, int) or len(bins) != 2
    return _histogramdd([x, y], [bins, bins] if shared else bins, range, flow)


def _digitize(x, bins, right=False, index_dtype="int64"):
    """Counts the edges that each value has passed."""
    x, bins = exact(compared(x, bins))[..., None], exact(compared(bins, x))
    with np.errstate(invalid="ignore"):
        above = ~np.asarray(x <= bins if right else x < bins, bool)
    decreases = len(bins) > 1 and bins[0] > bins[-1]
    return np.asarray((above ^ decreases).sum(-1), index_dtype)


def _bincount(x, minlength=0, length=None):
    x = np.asarray(x)
    length = max([minlength, *(i + 1 for i in x.tolist())]) if length is None else length
    return Binned(np.where((x >= 0) & (x < length), x.astype("int64"), -1), (length,))


@np.errstate(all="ignore")
def _reference(locate, weights=None, density=False, return_squares=False, **arguments):
    binned, squares = locate(**arguments), []
    hist = binned.totals(weights)
    if return_squares:
        reals = np.ones(binned.cells.shape) if weights is None else np.asarray(weights, float)
        hist, squares = hist if weights is None else binned.totals(reals), [binned.totals(reals**2)]
    if density:
        hist = hist / binned.sum(hist) / binned.volumes()
    elif weights is not None and is_float(dtype := np.asarray(weights).dtype):
        hist = hist.astype("float32" if dtype.itemsize < 8 else dtype)
    return (hist, *binned.edges, *squares) if binned.edges or squares else hist


@np.errstate(invalid="ignore")
def _jvp(locate, tangent, weights, density=False, return_squares=False, **arguments):
    binned = locate(**arguments)
    totals, change = binned.totals(weights), binned.totals(tangent)
    if not density:
        return change
    total = binned.sum(totals)
    return (change - totals * binned.sum(change) / total) / total / binned.volumes()


@np.errstate(invalid="ignore")
def _vjp(locate, cotangent, weights, density=False, return_squares=False, **arguments):
    binned, cotangent = locate(**arguments), cotangent.astype(float)
    if density:
        totals, scaled = binned.totals(weights), cotangent / binned.volumes()
        total = binned.sum(totals)
        cotangent = (scaled - binned.sum(scaled * totals) / total) / total
    return np.append(cotangent, 0)[binned.cells]


def _typed(result, arguments, backend):
    """PyTorch widens small unsigned weights to int64."""
    narrow = getattr(arguments.get("weights"), "dtype", None) in ("uint8", "uint16", "uint32")
    widened = narrow and result.dtype == "uint64" and backend.framework == "torch"
    return result.astype("int64") if widened else result


def _operation(name, locate, **options):
    """The samples' weights have exact sums, so results are compared bit for bit."""
    derivatives = {"weights": Derivative(partial(_vjp, locate), partial(_jvp, locate))}
    reference = partial(_reference, locate)
    return Operation(
        name, reference, derivatives=derivatives, keeps_bits=True, typed=_typed, **options
    )


def _flattened(result):
    hist, edges, *squares = result
    assert isinstance(edges, list)
    return hist, *edges, *squares


HISTOGRAM = _operation("histogram", _histogram)
HISTOGRAMDD = _operation(
    "histogramdd", _histogramdd, arrays=_flattened, as_list=lambda values: values.T.tolist()
)
HISTOGRAM2D = _operation("histogram2d", _histogram2d)
DIGITIZE = Operation("digitize", _digitize)
BINCOUNT = _operation("bincount", _bincount)
DENSITY = {exact: replace(exact, ulps=8, keeps_bits=False) for exact in (HISTOGRAM, HISTOGRAMDD)}
OPERATIONS = [HISTOGRAM, HISTOGRAM2D, HISTOGRAMDD, BINCOUNT, DIGITIZE, *DENSITY.values()]
