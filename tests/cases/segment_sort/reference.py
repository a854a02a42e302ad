"""Sorting, ranks and quantiles of segments in plain NumPy, one segment at a time."""

import numpy as np

from tests.cases.records import Derivative, Operation
from tests.cases.segment.reference import members_of
from tests.cases.sort.reference import ranks
from tests.support.checks import is_float

RANK_METHODS = ("ordinal", "min", "max", "dense", "average")
SELECTING = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
QUANTILE_METHODS = (
    *SELECTING,
    *("linear", "midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf"),
    *("hazen", "weibull", "median_unbiased", "normal_unbiased"),
)


def _sorted_rows(data, descending=False, **segments):
    """The number of segments, and the rows that sort each column of each one that has any."""
    count, members = members_of(data, **segments)
    keys = -ranks(data) if descending else ranks(data)
    return count, {
        segment: members[segment][np.argsort(keys[members[segment]], 0, kind="stable")]
        for segment in sorted(members)
    }


def _take(array, rows, fill=0):
    """`take_along_axis` on axis 0, where the row N holds `fill` and `rows` may have more axes."""
    padded = np.concatenate([array, np.full((1, *array.shape[1:]), fill, array.dtype)])
    return padded[(rows, *np.indices(array.shape[1:], sparse=True))]


def _derivatives(terms):
    """Those of a result that is the sum of `weights * data[rows]` over `terms(**arguments)`."""

    def jvp(tangent, **arguments):
        return sum(weights * _take(tangent.astype(float), at) for at, weights in terms(**arguments))

    def vjp(cotangent, data, **arguments):
        gradient, columns = np.zeros((len(data) + 1, *data.shape[1:])), data.shape[1:]
        for at, weights in terms(data=data, **arguments):
            np.add.at(gradient, (at, *np.indices(columns, sparse=True)), weights * cotangent)
        return gradient[:-1]

    return {"data": Derivative(vjp, jvp)}


def _argsort(data, index_dtype=None, **arguments):
    result = np.indices(data.shape, index_dtype or "int64")[0]
    if data.size and (segments := list(_sorted_rows(data, **arguments)[1].values())):
        kept = np.concatenate(segments)
        is_skipped = ~np.isin(np.arange(len(data)), kept)
        if arguments.get("offsets") is None:
            result[:] = np.concatenate([kept, result[is_skipped]])
        else:
            result[~is_skipped] = kept
    return result


def _first_rows(data, k, largest=True, index_dtype=None, fill_value=0, **arguments):
    count, segments = _sorted_rows(data, largest, **arguments)
    result = np.full((count, k, *data.shape[1:]), len(data), index_dtype or "int64")
    for segment, rows in segments.items():
        result[segment, : len(rows)] = rows[:k]
    return result


def _selection(name, choose):
    def reference(data, **arguments):
        rows = choose(data, **arguments)
        return _take(data, rows, arguments.get("fill_value", 0)), rows

    derivatives = _derivatives(lambda **arguments: [(choose(**arguments), 1.0)])
    return Operation(name, reference, derivatives=derivatives, keeps_bits=True)


def _rank_column(keys, method):
    if method == "ordinal":
        return np.argsort(np.argsort(keys, kind="stable"))
    if method == "dense":
        return np.unique(keys, return_inverse=True)[1]
    least, past = (np.searchsorted(np.sort(keys), keys, side) for side in ("left", "right"))
    return {"min": least, "max": past - 1, "average": (least + past - 1) / 2}[method]


def _rank(data, method="ordinal", descending=False, **segments):
    result = np.full(data.shape, len(data), "float64" if method == "average" else "int64")
    keys = -ranks(data) if descending else ranks(data)
    for rows in members_of(data, **segments)[1].values():
        for column in np.ndindex(data.shape[1:]):
            result[(rows, *column)] = _rank_column(keys[(rows, *column)], method)
    return result


@np.errstate(invalid="ignore")
def _neighbors(data, q, method="linear", fill_value=None, skip_nan=False, **arguments):
    """The rows of the values below and above each quantile, and the weight of the one above."""
    count, segments = _sorted_rows(data, **arguments)
    qs, columns = np.array(q, float, ndmin=1), data.shape[1:]
    lower, upper = np.full((2, len(qs), count, *columns), len(data))
    weights = np.zeros(lower.shape)
    for segment, rows in segments.items():
        valid = np.sum(~np.isnan(_take(data, rows).astype(float)), 0)
        for size in np.unique(valid[valid > 0]) if skip_nan else [len(rows)]:
            places = np.quantile(np.arange(size, dtype=float), qs, method=method)
            for result, nearest in (lower, np.floor), (upper, np.ceil):
                np.copyto(
                    result[:, segment], rows[nearest(places).astype(int)], where=valid == size
                )
            weights[:, segment] += np.multiply.outer(places % 1, valid == size)
    return [x if np.ndim(q) else x[0] for x in (lower, upper, weights)]


def _quantile_terms(**arguments):
    lower, upper, weights = _neighbors(**arguments)
    return [(lower, 1 - weights), (upper, weights)]


@np.errstate(all="ignore")
def _quantile(data, q, method="linear", fill_value=None, skip_nan=False, **segments):
    """`np.quantile` in float64, but halfway as `np.median`, and without its NaN from infinities."""
    count, members = members_of(data, **segments)
    dtype = data.dtype if is_float(data.dtype) or method in SELECTING else np.dtype("float64")
    wide = data.astype(float) if is_float(dtype) else data
    if fill_value is None:
        fill_value = np.nan if skip_nan and is_float(dtype) else 0
    result = np.full((np.size(q), count, *data.shape[1:]), fill_value, wide.dtype)
    quantile = np.nanquantile if skip_nan else np.quantile
    for segment, rows in members.items():
        is_empty = np.isnan(wide[rows]).all(0) & skip_nan
        values = np.where(is_empty, np.zeros((), wide.dtype), wide[rows])
        found = quantile(values, np.array(q, float, ndmin=1), 0, method=method)
        np.copyto(result[:, segment], found, where=~is_empty)
    result = result if np.ndim(q) else result[0]
    if method in SELECTING:
        return result.astype(dtype)
    lower, upper, weights = _neighbors(data, q, method, skip_nan=skip_nan, **segments)
    low, high = _take(wide, lower), _take(wide, upper)
    result = np.where(weights == 0.5, (low + high) / 2, result)
    weighted = np.where(weights == 0, low, (1 - weights) * low + weights * high)
    return np.where(np.isfinite(result) | (lower == len(data)), result, weighted).astype(dtype)


def _quantiles(name, **fixed):
    derivatives = _derivatives(lambda **arguments: _quantile_terms(**arguments, **fixed))
    return Operation(name, lambda **given: _quantile(**given, **fixed), 2, 1e-5, derivatives)


SORT = _selection("segment_sort", _argsort)
ARGSORT = Operation("segment_argsort", _argsort)
TOPK = _selection("segment_topk", _first_rows)
RANK = Operation("segment_rank", _rank)
QUANTILE = _quantiles("segment_quantile")
MEDIAN = _quantiles("segment_median", q=0.5)
OPERATIONS = [SORT, ARGSORT, TOPK, RANK, QUANTILE, MEDIAN]
