"""pandas objects, masked arrays and whatever offers `__array__` are taken as their values."""

import array

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import shoal
from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.support.checks import refused

pytestmark = pytest.mark.backends("cpu")

X, IDS = np.array([1.0, 2.0, 4.0, 8.0]), np.array([0, 2, 0, 2])
MASK = np.array([False, True, False, False])


class Offers:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


class Column(Offers):
    """It has the methods of an Arrow array, which also turns nulls into NaN."""

    type = "int64"

    def __init__(self, values, mask):
        self.values, self.mask, self.null_count = values, mask, mask.sum()

    def __array__(self, dtype=None, copy=None):
        return np.where(self.mask, np.nan, self.values) if self.null_count else self.values

    def is_null(self):
        return self.mask

    def drop_null(self):
        return self.values[~self.mask]


def nullable(values, mask=False):
    column = pd.Series(pd.array(values, values.dtype.name.capitalize()))
    return column.mask(np.broadcast_to(mask, values.shape))


MASKERS = {"masked": np.ma.masked_array, "nullable": nullable, "arrow": Column}
CONTAINERS = {
    "series": pd.Series,
    "index": pd.Index,
    "extension": lambda x: pd.Series(x).array,
    "nullable": nullable,
    "masked": lambda x: np.ma.masked_array(x, False),
    "array": lambda x: array.array(x.dtype.char, x),
    "protocol": Offers,
}
CALLS = {
    "sum": lambda c: shoal.unsorted_segment_sum(c(X), c(IDS), rows=c(IDS), weights=c(X)),
    "offsets": lambda c: shoal.segment_sum(c(X), offsets=c(np.array([0, 1, 4]))),
    "groups": lambda c: shoal.segment_sum(c(X), shoal.Groups(c(IDS))),
    "quantile": lambda c: shoal.segment_quantile(c(X), c(X / 8), c(IDS)),
    "histogram": lambda c: shoal.histogram(c(X), c(X), weights=c(X))[0],
    "columns": lambda c: shoal.histogramdd([c(X), c(X)], [c(X), 2], [None, (0, 8)])[0],
    "search": lambda c: shoal.searchsorted(c(X), c(X), sorter=c(np.arange(4))),
    "scatter": lambda c: shoal.scatter_add(c(X), 0, c(IDS), c(X)),
    "lengths": lambda c: shoal.lengths_to_offsets(c(IDS)),
}
every_masker = pytest.mark.parametrize("masked", MASKERS.values(), ids=MASKERS)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_array_argument_takes_a_container(call):
    for container in CONTAINERS.values():
        result = call(container)
        assert type(result) is np.ndarray
        assert_array_equal(result, call(np.asarray), strict=True)


def test_a_converted_call_runs_as_a_program(monkeypatch):
    shoal.unsorted_segment_sum(pd.Series(X), pd.Series(IDS), 3)
    monkeypatch.delattr("shoal._ops.segment.reduce.result_dtype")
    assert shoal.unsorted_segment_sum(pd.Series(2 * X), pd.Series(IDS), 3).tolist() == [10, 0, 20]


def test_a_frame_is_a_matrix():
    frame = pd.DataFrame({"a": X, "b": IDS, "c": nullable(IDS), "d": MASK})
    expected = frame.groupby(IDS // 2).sum().to_numpy(float)
    assert_array_equal(shoal.unsorted_segment_sum(frame, IDS // 2), expected)
    by_column = pd.Series([0, 0, 1, 1], frame.columns)
    expected = frame.astype(float).T.groupby(by_column).sum().T
    assert_array_equal(shoal.segment_sum(frame, by_column, axis=1), expected)
    with refused(Unsupported, "segment_sum", "data", "select the numeric columns"):
        shoal.segment_sum(frame.assign(e="text"), IDS)


def test_indexes_must_agree():
    data, ids = pd.Series(X), pd.Series(IDS)
    with refused(Invalid, "segment_sum", "data and segment_ids", "different indexes"):
        shoal.segment_sum(data[::-1], ids)
    with refused(Invalid, "segment_sum", "segment_ids and weights"):
        shoal.segment_sum(X, ids, weights=data[::-1])
    with refused(Invalid, "histogramdd", "sample[0] and sample[1]"):
        shoal.histogramdd([data, data[::-1]])
    with refused(Invalid, "scatter_add", "index and updates"):
        shoal.scatter_add(X, 0, ids, data[::-1])
    # A table that is looked up has an index of its own.
    assert shoal.segment_sum(data[::-1], ids, rows=ids).tolist() == [16, 0, 4]
    assert shoal.searchsorted(data, data[::-1]).tolist() == [3, 2, 1, 0]


def test_categories_are_segments():
    keys = pd.Series(pd.Categorical(["b", None, "a", "b"], ["b", "a", "unused"]))
    expected = pd.Series(X).groupby(keys, observed=False).sum()
    assert_array_equal(shoal.unsorted_segment_sum(X, keys), expected)
    assert_array_equal(shoal.bincount(keys), keys.value_counts(sort=False))
    assert shoal.unsorted_segment_sum(X, pd.cut(X, [0, 3, 5])).tolist() == [3, 4]
    assert shoal.unsorted_segment_sum(X, pd.Categorical(IDS // 2)).tolist() == [5, 10]
    assert shoal.segment_sum(pd.Categorical(X), IDS).tolist() == [5, 0, 10]


def test_ambiguous_categories_are_refused():
    with refused(Invalid, "segment_sum", "segment_ids", "codes"):
        shoal.segment_sum(X, pd.Categorical(IDS))
    with refused(Unsupported, "sort", "x", "codes"):
        shoal.sort(pd.Categorical(X, X[::-1], ordered=True))


@pytest.mark.parametrize("convert", [pd.Series, np.array, lambda x: pd.Series(x, dtype=object)])
def test_strings_must_be_factorized(convert):
    with refused(Unsupported, "segment_sum", "segment_ids", "factorize"):
        shoal.segment_sum(X, convert(list("abab")))


@every_masker
def test_a_missing_id_skips_its_row(masked):
    ids = masked(IDS, MASK)
    assert shoal.segment_sum(X, ids).tolist() == [5, 0, 8]
    assert shoal.segment_sum(X, [0] * 4, rows=ids).tolist() == [6]
    assert shoal.bincount(ids).tolist() == [2, 0, 1]
    assert shoal.bincount(IDS, masked(X, MASK)).tolist() == [5, 0, 8]
    assert shoal.scatter_add(np.zeros(3), 0, ids, X).tolist() == [5, 0, 8]


def test_a_missing_unsigned_id_does_not_wrap():
    ids = np.ma.masked_array(IDS.astype("uint8"), MASK)
    assert shoal.segment_sum(X, ids).tolist() == [5, 0, 8]


@every_masker
def test_a_missing_sample_is_not_counted(masked):
    for x, weights in (masked(X, MASK), X.tolist()), (X, masked(X, MASK)):
        expected = np.histogram(X[~MASK], 2, weights=X[~MASK])
        for got, wanted in zip(shoal.histogram(x, 2, weights=weights), expected, strict=True):
            assert_allclose(got, wanted)
    counts, _ = shoal.histogramdd([masked(X, MASK), masked(X, MASK[::-1])], 1)
    assert counts.tolist() == [[2]]
    assert shoal.histogram(masked(X, MASK), 1, weights=torch.tensor(X))[0].tolist() == [13]


@every_masker
@pytest.mark.parametrize("name", ["sum", "mean", "max", "count", "first"])
def test_missing_data_is_skipped_as_in_pandas(masked, name):
    ids = np.array([0, 1, 0, 2])
    for values in X, X.astype(int):
        expected = getattr(nullable(values, MASK).groupby(ids), name)()
        got = getattr(shoal, f"segment_{name}")(masked(values, MASK), ids, skip_nan=True)
        assert_array_equal(got, expected.to_numpy(float, na_value=np.nan))


@every_masker
def test_missing_data_rounds_no_integer(masked):
    large = masked(np.full(4, 2**60 + 1), MASK)
    assert shoal.segment_sum(large, [0] * 4, skip_nan=True).tolist() == [3 * 2**60 + 3]
    assert shoal.segment_count(large, [0] * 4, skip_nan=True).tolist() == [3]
    with refused(Unsupported, "segment_max", "data", "round"):
        shoal.segment_max(large, [0] * 4, skip_nan=True)


@every_masker
def test_a_missing_float_is_moved_as_nan(masked):
    assert_array_equal(shoal.sort(masked(X, MASK)).values, [1, 4, 8, np.nan])
    assert_array_equal(shoal.gather(masked(X, MASK), 0, [1, 2]), [np.nan, 4])


@pytest.mark.every_case
@every_masker
def test_other_masks_are_refused(masked):
    floats, integers = masked(X, MASK), masked(IDS, MASK)
    for name, argument, call in [
        ("segment_sum", "data", lambda f: f(floats, IDS)),
        ("segment_sum", "weights", lambda f: f(X, IDS, weights=floats)),
        ("segment_sum", "offsets", lambda f: f(X, offsets=integers)),
        ("segment_sum", "num_segments", lambda f: f(X, IDS, np.ma.masked_array(3, True))),
        ("sort", "x", lambda f: f(integers)),
        ("topk", "x", lambda f: f(floats, 1)),
        ("gather", "index", lambda f: f(X, 0, integers)),
        ("searchsorted", "values", lambda f: f(X, floats)),
        ("histogram", "bins", lambda f: f(X, floats)),
        ("histogram", "range", lambda f: f(X, 2, np.ma.masked_equal([-9.0, 9.0], -9))),
        ("histogram", "x", lambda f: f(floats, axis=0)),
    ]:
        with refused(Unsupported, name, argument, "masked or null"):
            call(getattr(shoal, name))


def test_a_mask_behind_the_protocol_is_seen():
    assert shoal.segment_sum(X, Offers(np.ma.masked_array(IDS, MASK))).tolist() == [5, 0, 8]


def test_nothing_is_fetched_or_computed():
    class OnDevice(Offers):
        __cuda_array_interface__ = None

    class Lazy(Offers):
        def __dask_graph__(self):
            return {}

    with refused(Unsupported, "sort", "GPU"):
        shoal.sort(OnDevice(X))
    with refused(Unsupported, "sort", "lazy"):
        shoal.sort(Lazy(X))
    total = shoal.unsorted_segment_sum(da.from_array(X, 2), pd.Series(IDS))
    assert total.compute().tolist() == [5, 0, 10]


def test_a_list_of_containers_is_a_list_of_their_values():
    assert shoal.segment_sum([pd.Series(X), Offers(X)], [0, 0]).tolist() == [[2, 4, 8, 16]]
    with refused(Unsupported, "segment_sum", "data[1]", "masked or null"):
        shoal.segment_sum([X, nullable(X, MASK)], [0, 0])


def test_out_is_never_a_copy():
    with refused(Unsupported, "scatter_add", "out", "Series"):
        shoal.scatter_add(pd.Series(X), 0, IDS, X, out=pd.Series(X))
