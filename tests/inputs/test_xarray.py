"""xarray's objects are taken as the arrays that they wrap, if their dims and indexes agree."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import shoal
from tests.support.checks import refused

pytestmark = pytest.mark.backends("cpu")

TIME = np.datetime64("2001-01-01", "ns") + np.arange(4) * np.timedelta64(20, "D")
FIELD = xr.DataArray(np.arange(64.0).reshape(4, 4, 4), {"time": TIME}, ("time", "lat", "lon"))
MONTH = FIELD.time.dt.month - 1
REGION = xr.DataArray(np.arange(16).reshape(4, 4) // 6, dims=("lat", "lon"), name="region")


def test_a_monthly_mean():
    expected = FIELD.groupby("time.month").mean()
    assert_allclose(shoal.segment_mean(FIELD, MONTH, MONTH.max() + 1), expected)
    assert_allclose(shoal.segment_mean(FIELD.variable, MONTH.variable), expected)
    assert_allclose(shoal.segment_mean(FIELD.T, MONTH, axis=-1), expected.T)


def test_transposed_dims_are_refused():
    with refused(shoal.InvalidProblemError, "segment_mean", "dims", "pass axis=2"):
        shoal.segment_mean(FIELD.T, MONTH)
    with refused(shoal.InvalidProblemError, "segment_sum", "pass axis=(2, 1)"):
        shoal.segment_sum(FIELD, REGION.T, axis=1)
    expected = FIELD.groupby(REGION).sum().transpose("time", "region")
    assert_allclose(shoal.segment_sum(FIELD, REGION.T, axis=(2, 1)), expected)
    with refused(shoal.InvalidProblemError, "segment_sum", "weights", "transpose"):
        shoal.segment_sum(FIELD, REGION, axis=1, weights=1.0 * REGION.T)
    with refused(shoal.InvalidProblemError, "histogram", "x", "weights", "transpose"):
        shoal.histogram(FIELD, weights=FIELD.T)


def test_coordinates_must_agree():
    with refused(shoal.InvalidProblemError, "segment_sum", "different indexes"):
        shoal.segment_sum(FIELD, MONTH[::-1])


def test_a_dask_array_stays_lazy():
    def fail(chunk):
        raise AssertionError("a chunk was computed")

    lazy = FIELD.chunk(time=2)
    failing = lazy.copy(data=lazy.data.map_blocks(fail, meta=lazy.data._meta))
    assert isinstance(shoal.segment_mean(failing, MONTH), da.Array)
    assert_allclose(shoal.segment_mean(lazy, MONTH).compute(), FIELD.groupby("time.month").mean())


def test_a_dataset_is_refused():
    with refused(shoal.UnsupportedError, "sort", "Dataset"):
        shoal.sort(FIELD.to_dataset(name="field"))
