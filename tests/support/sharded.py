"""What the tests of sharded JAX arrays and of DTensors share: ways to split, and known problems."""

from typing import NamedTuple

import numpy as np

import shoal
from tests.support.checks import assert_agrees, epsilon, is_float


def map_arrays(function, arguments):
    """Apply a function to the NumPy arrays among the arguments, or in their lists."""

    def each(value):
        if isinstance(value, list):
            return list(map(each, value))
        return function(value) if isinstance(value, np.ndarray) else value

    return {name: each(value) for name, value in arguments.items()}


def sizes_in(arguments):
    """The distinct sizes of the arrays' axes. Axes of one size tend to belong together."""
    sizes = set()
    map_arrays(lambda x: sizes.update(x.shape), arguments)
    return sorted(sizes, reverse=True)


def pattern(shape):
    """A tangent or a cotangent that every float dtype holds."""
    return np.random.default_rng(0).integers(-8, 9, shape).astype("int8")


def assert_as_on_one_device(got, expected, operation=None):
    """Sums may be split differently, so they are as accurate as their largest terms."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), (got.dtype, expected.dtype)
    if not is_float(expected.dtype):
        np.testing.assert_array_equal(got, expected)
    elif operation and operation.keeps_bits:
        assert_agrees(got, expected, operation)
    else:
        wide, unit = expected.astype(float), epsilon(expected.dtype)
        sums = 64 * min(unit, epsilon("float32"))
        scale = np.abs(wide[np.isfinite(wide)]).max(initial=operation.floor if operation else 0)
        rounding = 0 if operation else 2 * unit
        np.testing.assert_allclose(got.astype(float), wide, 2 * unit, (sums + rounding) * scale)


N, S, M, W = 256, 4, 8, 12


class Problem(NamedTuple):
    """A call whose inputs are split on `axes`, and that gathers nothing as large as its data.

    It is differentiated by its first input, if that and its first result are floats. `result` is
    the axis on which that result is split. Unless it `combines`, it communicates nothing at all.
    """

    function: object
    inputs: tuple
    axes: tuple
    result: int | None = None
    combines: bool = True


def _problems():
    rng = np.random.default_rng(0)
    # Few distinct values make ties, and the last segment is empty.
    data = rng.integers(-3, 4, (N, W)).astype("float32")
    gaps = np.where(rng.random((N, W)) < 0.6, np.float32("nan"), data)
    ids, rows = (rng.integers(-1, end, N).astype("int32") for end in (S - 1, M + 1))
    ordered, table, weights = np.sort(ids), data[:M] + 0.5, data[:, 0] + 4
    index, offsets = rng.integers(-1, M + 1, (N, W)).astype("int32"), np.int32([3, 70, 70, 250])
    edges, heads = np.float32([-2, 0, 1, 3]), data.reshape(N, 4, 3)

    def by_rows(function, first=data, ids=ids, result=None, **options):
        return Problem(lambda x, ids: function(x, ids, S, **options), (first, ids), (0, 0), result)

    def by_columns(function, result=1, **options):
        def call(x, ids):
            return function(x, ids, S, **options)

        return Problem(call, (data, ordered), (1, None), result, combines=False)

    def bags(x, ids, rows, weights=None, function=shoal.unsorted_segment_sum):
        return function(x, ids, S, rows=rows, weights=weights)

    def scatter(op, **options):
        def call(updates, index, target):
            return shoal.scatter_reduce(target, 0, index, updates, op, **options)

        return Problem(call, (data, index, table), (0, 0, None))

    def attend(x, ids, rows):
        return shoal.segment_attention(x[:S], x, x, ids, rows=rows)

    return {
        "sum": by_rows(shoal.unsorted_segment_sum),
        "sorted_sum": by_rows(shoal.segment_sum, ids=ordered, fill_value=7),
        "mean": by_rows(shoal.unsorted_segment_mean),
        "skipping_mean": by_rows(shoal.unsorted_segment_mean, gaps, skip_nan=True),
        "max": by_rows(shoal.unsorted_segment_max, return_indices=True, fill_value=-9),
        "min_of_nan": by_rows(shoal.segment_min, gaps, ordered),
        "skipping_min": by_rows(shoal.unsorted_segment_min, gaps, skip_nan=True),
        "any": by_rows(shoal.unsorted_segment_any, data > 2),
        "count": by_rows(shoal.segment_count),
        "last": by_rows(shoal.segment_last),
        "softmax": by_rows(shoal.unsorted_segment_softmax, result=0),
        "logsumexp": by_rows(shoal.unsorted_segment_logsumexp),
        "std": by_rows(shoal.unsorted_segment_std, gaps + 1000, skip_nan=True, correction=1),
        "huge_std": by_rows(shoal.unsorted_segment_std, data * 1e37),
        "tiny_std": by_rows(shoal.unsorted_segment_std, data * 1e-30),
        "integer_std": by_rows(shoal.unsorted_segment_std, data.astype("int32") + 2**30),
        "segment_topk": Problem(
            lambda x, ids: shoal.segment_topk(x, 2, ids, S), (data, ids), (0, 0)
        ),
        "offsets": Problem(
            lambda x, at: shoal.segment_mean(x, offsets=at), (data, offsets), (0, None)
        ),
        "other_axis": Problem(
            lambda x, ids: shoal.unsorted_segment_max(x, ids, S, axis=1), (data.T, ids), (1, 0)
        ),
        "edges": Problem(bags, (table, ids, rows, weights), (None, 0, 0, 0)),
        "edge_weights": Problem(
            lambda w, x, ids, rows: bags(x, ids, rows, w, shoal.unsorted_segment_mean),
            (weights, table, ids, rows),
            (0, None, 0, 0),
        ),
        "edge_max": Problem(
            lambda *arrays: bags(*arrays, function=shoal.unsorted_segment_max),
            (table, ids, rows),
            (None, 0, 0),
        ),
        "table": Problem(bags, (data, ids[:M], rows[:M] * 31), (0, None, None)),
        "gather": Problem(lambda x, at: shoal.gather(x, 0, at), (table, index), (None, 0), 0),
        "gather_table": Problem(
            lambda x, at: shoal.gather(x, 0, at), (data, index[:M] * 31), (0, None)
        ),
        "scatter_sum": scatter("sum"),
        "scatter_mean": scatter("mean", include_self=False),
        "scatter_max": scatter("max"),
        "topk": Problem(lambda x: shoal.topk(x, 5, 0), (data,), (0,)),
        "kthvalue": Problem(lambda x: shoal.kthvalue(x, 3, 0), (gaps,), (0,)),
        "histogram": Problem(
            lambda w, x: shoal.histogram(x, 4, (-2, 3), weights=w), (data + 4, data), (0, 0)
        ),
        "bincount": Problem(lambda ids: shoal.bincount(ids, length=S), (ids,), (0,)),
        "search": Problem(
            lambda x, edges: shoal.searchsorted(edges, x), (data, edges), (0, None), 0, False
        ),
        "digitize": Problem(shoal.digitize, (data, edges), (1, None), 1, False),
        "batch_sort": Problem(shoal.sort, (data,), (0,), 0, False),
        "batch_histogram": Problem(
            lambda x: shoal.histogram(x, 4, (-2, 3), axis=1), (data,), (0,), 0, False
        ),
        "column_sum": by_columns(shoal.segment_sum),
        "column_max": by_columns(shoal.unsorted_segment_max),
        "column_softmax": by_columns(shoal.segment_softmax),
        "column_cumsum": by_columns(shoal.segment_cumsum),
        "column_sort": by_columns(shoal.segment_sort),
        "column_median": by_columns(shoal.segment_median),
        "heads": Problem(attend, (heads, ids, rows), (1, None, None), 1, False),
    }


PROBLEMS = _problems()
