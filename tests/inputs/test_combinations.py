"""Complex numbers, dates and masks work together with the other arguments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shoal
from shoal import InvalidProblemError, UnsupportedError
from tests.support.checks import refused

pytestmark = pytest.mark.backends("cpu")

X = np.array([1.0, 2.0, 4.0])
IDS = np.array([0, 0, 1])
DAYS = np.array(["2020-01-01", "2020-01-05", "2020-01-06"], "datetime64[D]")


def test_the_fill_value_of_a_deviation_of_dates_is_a_duration():
    result = shoal.segment_std(DAYS, IDS, 3, fill_value=np.timedelta64(1, "W"))
    assert_array_equal(result, np.array([2, 0, 7], "timedelta64[D]"), strict=True)
    with refused(UnsupportedError, "segment_std", "fill_value", "durations"):
        shoal.segment_std(DAYS, IDS, 3, fill_value=DAYS[0])


def test_a_sum_of_durations_refuses_float_weights():
    with refused(UnsupportedError, "segment_sum", "weights", "durations"):
        shoal.segment_sum(DAYS - DAYS[0], IDS, weights=X)


def test_masked_dates_are_no_ids():
    with refused(UnsupportedError, "segment_sum", "segment_ids", "datetime64"):
        shoal.segment_sum(X, np.ma.masked_array(DAYS, [0, 1, 0]))


@pytest.mark.parametrize("dtype", ["datetime64[ns]", "timedelta64[ns]"])
def test_times_are_no_fill_value_or_range_for_numbers(dtype):
    for data in X, X * 1j:
        with refused(UnsupportedError, "segment_sum", "fill_value", "number"):
            shoal.segment_sum(data, IDS, fill_value=np.ones(1, dtype)[0])
    with refused(UnsupportedError, "histogram", "range", "real numbers"):
        shoal.histogram(X, 2, np.array([0, 5], dtype))


def test_a_density_needs_bins_of_at_least_one_unit():
    assert_allclose(shoal.histogram(DAYS, 5, density=True)[0], np.array([1, 0, 0, 0, 2]) / 3)
    with refused(InvalidProblemError, "histogram", "range", "finer unit"):
        shoal.histogram(DAYS, 6, density=True)


def test_complex_weights_may_be_big_endian():
    weights = (X + 1j).astype(">c16")
    assert shoal.histogram(X, 2, weights=weights)[0].tolist() == [3 + 2j, 4 + 1j]
    assert shoal.bincount(IDS, weights).tolist() == [3 + 2j, 4 + 1j]


def test_weights_are_broadcast_over_complex_data():
    data = np.stack([X + 1j, X * 1j])
    result = shoal.segment_sum(data, IDS, axis=1, weights=X[None])
    assert result.tolist() == [[5 + 3j, 16 + 4j], [5j, 16j]]


def test_a_mean_of_integers_takes_complex_weights():
    result = shoal.segment_mean(np.array([1, 3, 5]), IDS, weights=[1, 1j, 2j])
    assert_allclose(result, [2 + 1j, 5])


def test_complex_updates_need_a_complex_input():
    with refused(UnsupportedError, "scatter_add", "updates", "input must be complex"):
        shoal.scatter_add(np.zeros(2), 0, IDS, X * 1j)
