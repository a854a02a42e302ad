"""Complex numbers, dates and durations are reduced across chunks as they are in memory."""

import dask
import dask.array as da
import numpy as np
import pytest

import shoal
from tests.dask.test_dask import compute, refuse_to_compute

pytestmark = pytest.mark.backends("cpu")

IDS = np.array([0, 0, 0, 2, 0, 2, 3])
NUMBERS = np.complex64([1 + 2j, complex(3, np.nan), -1j, 4, 2 + 2j, 1j, np.nan])
DATES = np.datetime64("2020-01-01", "ns") + np.array([1, "NaT", 5, 10**15, 9, 3, "NaT"], "m8[ns]")


@pytest.mark.parametrize("skip_nan", [False, True])
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("unsorted_segment_sum", NUMBERS),
        ("unsorted_segment_mean", NUMBERS),
        ("unsorted_segment_mean", DATES),
        ("unsorted_segment_max", DATES),
        ("segment_last", DATES),
        ("segment_median", DATES),
    ],
    ids=lambda value: value if isinstance(value, str) else value.dtype.name,
)
def test_chunks_give_the_result_in_memory(name, data, skip_nan):
    function, chunks = getattr(shoal, name), -1 if name == "segment_median" else 2
    with dask.config.set(scheduler=refuse_to_compute):
        lazy = function(da.from_array(data[None], chunks), IDS, axis=1, skip_nan=skip_nan)
    expected = function(data[None], IDS, axis=1, skip_nan=skip_nan)
    assert lazy.dtype == expected.dtype
    np.testing.assert_array_equal(*compute(lazy), expected, strict=True)


def test_complex_data_takes_weights_in_chunks_of_unknown_size():
    kept, data = ~np.isnan(NUMBERS), np.stack([NUMBERS, 2 * NUMBERS])
    lazy, ids = (da.from_array(x, 2)[..., da.from_array(kept, 2)] for x in (data, IDS))
    result = shoal.unsorted_segment_sum(lazy, ids, 4, axis=1, weights=lazy.real)
    data = data[:, kept]
    expected = shoal.unsorted_segment_sum(data, IDS[kept], 4, axis=1, weights=data.real)
    np.testing.assert_array_equal(*compute(result), expected)


@pytest.mark.filterwarnings("error")
def test_the_deviation_of_missing_dates_gives_no_warning():
    lazy = shoal.unsorted_segment_std(da.from_array(DATES, 2), IDS)
    np.testing.assert_array_equal(*compute(lazy), shoal.unsorted_segment_std(DATES, IDS))
