"""Dates and durations are ordered, averaged and counted exactly, with NaT as NaN."""

import datetime

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shoal
from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.support.checks import refused

pytestmark = pytest.mark.backends("cpu")

RNG = np.random.default_rng(0)
NAT = np.datetime64("NaT", "ns")
START = np.datetime64("2024-01-01", "ns")
# Segment 1 has a NaT, segment 2 has nothing else, and segment 4 is empty.
IDS = np.array([0, 1, 3, 0, 1, 2, 0, 1, 3, 0, 1, 3])
DATES = np.where(np.isin(np.arange(12), [4, 5]), NAT, START + RNG.integers(-(10**15), 10**15, 12))
DAYS = np.array(["2024-03-01", "NaT", "1969-07-20", "2024-03-01"], "M8[D]")
VALID = DATES[~np.isnat(DATES)]
both_kinds = pytest.mark.parametrize("times", [DATES, DATES - START], ids=["dates", "durations"])
both_ways = pytest.mark.parametrize("skip_nan", [False, True])


def same(got, expected):
    assert_array_equal(got, np.asarray(expected), strict=True)


def close(got, expected, nanoseconds):
    expected = np.asarray(expected)
    same(np.isnat(got), np.isnat(expected))
    assert got.dtype == expected.dtype
    assert not (abs(got - expected) > np.timedelta64(nanoseconds, "ns")).any()


def by_pandas(times, name, skip_nan, *args, **kwargs):
    groups = pd.Series(times).groupby(pd.Categorical(IDS, range(5)), observed=False)
    result = getattr(groups, name)(*args, **kwargs)
    return result if skip_nan else result.mask(groups.count() < groups.size())


@both_kinds
def test_nat_sorts_last(times):
    order = np.argsort(times, stable=True)
    same(shoal.sort(times).values, times[order])
    same(shoal.argsort(times.astype(times.dtype.newbyteorder())), order)
    same(shoal.topk(times, 3).values, times[order][:-4:-1])
    same(shoal.kthvalue(times, 1).values, times[order[0], ...])
    same(shoal.segment_sort(times, IDS).values, times[np.lexsort([times, IDS])])
    ranks = pd.Series(times).groupby(IDS).rank("first", na_option="bottom") - 1
    same(shoal.segment_rank(times, IDS), ranks.astype(int))


def test_unique():
    expected = np.unique(DAYS, return_inverse=True, return_counts=True)
    for pair in zip(shoal.unique(DAYS, False, True, True), expected, strict=True):
        same(*pair)
    same(shoal.unique(DAYS, size=4)[3:], DAYS[1:2])
    same(shoal.unique(DAYS, size=4, fill_value="1969-07-20")[3:], DAYS[2:3])


def test_a_place_without_a_value_gets_nat():
    same(shoal.gather(DAYS, 0, [2, 9, -1]), DAYS[[2, 1, 1]])
    same(shoal.segment_topk(DAYS, 2, [0, -1, 0, 1]).values, DAYS[[[0, 2], [3, 1]]])
    padded = shoal.to_padded(DAYS, [0, -1, 0, 1]).padded
    same(padded, DAYS[[[0, 2], [3, 1]]])
    same(shoal.from_padded(padded, [0, -1, 0, 1]), DAYS)


@pytest.mark.parametrize("side", ["left", "right"])
def test_search_mixes_units(side):
    seq, values = np.sort(DAYS), np.append(DAYS + np.timedelta64(1, "s"), DAYS)
    same(shoal.searchsorted(seq, values, side), np.searchsorted(seq, values, side))
    same(shoal.searchsorted(values[6:7], DAYS, side), np.searchsorted(values[6:7], DAYS, side))
    same(shoal.digitize(values, seq[:2], side == "left"), np.searchsorted(seq[:2], values, side))


def test_scalars_and_lists():
    seq = START + np.arange(3)
    assert shoal.searchsorted(seq, pd.Timestamp(seq[2])) == 2
    values = ["2023", datetime.date(2025, 1, 1), pd.NaT, seq[1]]
    assert shoal.searchsorted(pd.DatetimeIndex(seq), values).tolist() == [0, 3, 3, 1]
    same(shoal.sort(list(DAYS)).values, np.sort(DAYS))


def test_histograms():
    edges = np.array(["2023-12-25", "2024-01-01", "2024-01-08"], "M8[D]")
    counts, found = shoal.histogram(DATES, edges)
    expected = np.histogram(VALID.view(int), edges.astype("M8[ns]").view(int))[0]
    same(counts, expected)
    assert_array_equal(found, edges)
    counts, found = shoal.histogram(DATES, 2, ("2023-12-25", edges[2]), flow=True)
    below = (edges[0] > VALID).sum()
    same(counts, [below, *expected, 12 - below - expected.sum()])
    assert_array_equal(found, edges)
    assert len(shoal.histogram(VALID, "sturges")[0]) == 5


def test_equal_bins_are_exact():
    counts, edges = shoal.histogram(START + np.arange(11), 4)
    same(counts, np.histogram(np.arange(11), 4)[0])
    same(edges, START + np.array([0, 3, 5, 8, 10]))
    extremes = np.array([1 - 2**63, 0, 2**63 - 1], "M8[ns]")
    same(shoal.histogram(extremes, 2)[1], extremes)


def test_a_histogram_of_dates_and_numbers():
    days, y = DAYS[0] + np.arange(5), np.float32([0, 1, 1, 0, 1])
    counts, x_edges, y_edges = shoal.histogram2d(days, y, 2)
    same(counts, [[1, 1], [1, 2]])
    same(x_edges, days[::2])
    same(y_edges, [0, 0.5, 1])
    counts, edges = shoal.histogramdd(np.stack([days, days], 1), [2, days[::4]])
    same(counts, [[2], [3]])
    same(edges[1], days[::4])


@both_kinds
@both_ways
@pytest.mark.parametrize("name", ["max", "min", "mean", "median", "std"])
def test_reductions_agree_with_pandas(times, name, skip_nan):
    got = getattr(shoal, f"segment_{name}")(times, IDS, 5, skip_nan=skip_nan)
    expected = by_pandas(times, name, skip_nan, **{"ddof": 0} if name == "std" else {})
    close(got, expected, 0 if name in ("max", "min") else 512)  # pandas computes in float64.


@both_ways
def test_ends_counts_and_sums(skip_nan):
    groups = pd.Series(DATES).groupby(IDS)
    same(shoal.segment_first(DATES, IDS, skip_nan=skip_nan), groups.first(skipna=skip_nan))
    same(shoal.segment_last(DATES, IDS, skip_nan=skip_nan), groups.last(skipna=skip_nan))
    counts = groups.count() if skip_nan else groups.size()
    same(shoal.segment_count(DATES, IDS, skip_nan=skip_nan), counts)
    sums = shoal.unsorted_segment_sum(DATES - START, IDS, 5, skip_nan=skip_nan)
    same(sums, by_pandas(DATES - START, "sum", skip_nan))


@both_ways
@pytest.mark.parametrize("method", ["linear", "midpoint", "nearest", "hazen"])
def test_quantiles_agree_with_numpy(method, skip_nan):
    got = shoal.segment_quantile(DATES, [0.2, 0.9], IDS, 5, method=method, skip_nan=skip_nan)
    for at in range(5):
        values = DATES[(at == IDS) & ~(np.isnat(DATES) & skip_nan)]
        expected = np.array([NAT, NAT])
        if len(values) and not np.isnat(values).any():
            offsets = np.quantile((values - START).view(int), [0.2, 0.9], method=method)
            expected = START + np.rint(offsets).astype(int)
        close(got[:, at], expected, 1)


@pytest.mark.parametrize("low", [1 - 2**63, -7, 2**63 - 9])
def test_means_and_medians_lose_no_nanosecond(low):
    values = [low, low + 1, low + 7, 2**63 - 1, low]
    times, ids = np.array(values, "M8[ns]"), [0, 0, 0, 1, 1]
    sums = sum(values[:3]), sum(values[3:])
    means = [abs(x) // n * (1 if x > 0 else -1) for x, n in zip(sums, (3, 2), strict=True)]
    assert shoal.segment_mean(times, ids).tolist() == means
    assert shoal.segment_mean(times[::-1], ids, rows=[4, 3, 2, 1, 0]).tolist() == means
    assert shoal.segment_median(times, ids).tolist() == [low + 1, sums[1] // 2]


def test_weights_fills_indices_and_axes():
    pair = START + np.array([0, 40])
    same(shoal.segment_mean(pair, [0, 0], 2, weights=[3, 1]), [START + 10, NAT])
    for function in shoal.segment_mean, shoal.segment_max, shoal.segment_median:
        assert (
            function(DATES, IDS, 5, fill_value="2024", skip_nan=True)[[2, 4]].tolist()
            == [START.item()] * 2
        )
        columns = function(np.stack([DATES, DATES]), IDS, 5, axis=-1)
        same(columns[1], function(DATES, IDS, 5))
    values, indices = shoal.segment_max(DAYS, [0, 0, 1, 1], 3, return_indices=True)
    same(values, DAYS[[1, 3, 1]])
    same(indices, [1, 3, 4])


@both_ways
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("name", ["cummax", "cummin", "cumsum"])
def test_scans_treat_nat_as_nan(name, exclusive, skip_nan):
    durations, ids = DATES - START, np.where(np.arange(12) == 3, -1, IDS)
    scan, switches = getattr(shoal, f"segment_{name}"), {"exclusive": exclusive}
    expected = scan(durations / np.timedelta64(1, "ns"), ids, skip_nan=skip_nan, **switches)
    expected[np.isinf(expected) | ((ids < 0) & (name != "cumsum"))] = np.nan
    same(scan(durations, ids, skip_nan=skip_nan, **switches), expected.astype("m8[ns]"))


def test_dask_arrays():
    lazy, edges = da.from_array(DATES, 5), np.sort(VALID)[::3]
    for call in (
        lambda x: shoal.unsorted_segment_max(x, IDS, 5),
        lambda x: shoal.segment_mean(x, IDS, 5, skip_nan=True),
        lambda x: shoal.segment_std(x, IDS, 5),
        lambda x: shoal.segment_last(x, IDS, 5, skip_nan=True),
        lambda x: shoal.topk(x, 4).values,
        lambda x: shoal.searchsorted(edges, x),
        lambda x: shoal.histogram(x, edges)[0],
    ):
        same(call(lazy).compute(), call(DATES))


@pytest.mark.every_case
@pytest.mark.parametrize(
    ("name", "args", "kwargs", "error", "word"),
    [
        ("segment_sum", (DATES, IDS), {}, Unsupported, "no sum"),
        ("segment_var", (DATES, IDS), {}, Unsupported, "datetime64"),
        ("segment_sum", (IDS, DATES), {}, Unsupported, "inverse"),
        ("segment_max", (DATES, IDS), {"fill_value": 0}, Unsupported, "dates"),
        ("segment_max", (DAYS, [0] * 4), {"fill_value": "2024-01-01T12"}, Invalid, "fill_value"),
        ("segment_max", (DATES, IDS), {"weights": IDS}, Unsupported, "weights"),
        ("sort", (pd.DatetimeIndex(DATES, tz="UTC"),), {}, Unsupported, "tz_convert"),
        ("searchsorted", (VALID, pd.Timestamp(0, tz="UTC")), {}, Unsupported, "time zone"),
        ("searchsorted", (VALID, 5), {}, Unsupported, "dates"),
        ("searchsorted", (VALID, VALID - START), {}, Unsupported, "dates"),
        ("searchsorted", (VALID, np.datetime64("3000")), {}, Invalid, "does not hold"),
        ("histogram", (DATES,), {}, Invalid, "pass range"),
        ("histogram", (VALID, [NAT, START]), {}, Invalid, "NaT"),
        ("unique", (DAYS,), {"equal_nan": False}, Unsupported, "equal_nan"),
    ],
)
def test_refusals(name, args, kwargs, error, word):
    with refused(error, name, word):
        getattr(shoal, name)(*args, **kwargs)
