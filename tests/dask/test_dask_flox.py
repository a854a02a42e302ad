"""A group-by of a lazy DataArray agrees with flox, and stays lazy."""

import dask
import dask.array as da
import numpy as np
import pytest

import shoal
from tests.dask.test_dask import compute, refuse_to_compute

flox = pytest.importorskip("flox")
xr = pytest.importorskip("xarray")

pytestmark = pytest.mark.backends("cpu")

RNG = np.random.default_rng(0)
VALUES = np.where(RNG.random((4, 70, 40)) < 0.3, np.nan, RNG.normal(280, 5, (4, 70, 40)))
VALUES[0, 0] = np.nan
FIELD = da.from_array(VALUES.astype("float32"), (2, 70, 15))
MONTHS, REGIONS = np.arange(40) // 3 % 4, RNG.integers(0, 4, (4, 40))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # flox warns of columns that are all NaN.
@pytest.mark.parametrize(
    "op", ["sum", "mean", "max", "var", "std", "count", "first", "last", "median"]
)
def test_monthly_statistics(op):
    field = FIELD.rechunk({2: -1}) if op == "median" else FIELD
    function = getattr(shoal, f"unsorted_segment_{op}", None) or getattr(shoal, f"segment_{op}")
    with dask.config.set(scheduler=refuse_to_compute):
        lazy = function(
            xr.DataArray(field, dims=("lat", "lon", "time")),
            xr.DataArray(MONTHS, dims="time"),
            axis=-1,
            skip_nan=True,
        )
    theirs = op if op == "count" else f"nan{op}"
    expected, _ = flox.groupby_reduce(field.astype(float), MONTHS, func=theirs)
    np.testing.assert_allclose(*compute(lazy, expected), 1e-6)


def test_regional_means():
    lazy = shoal.unsorted_segment_mean(
        FIELD, da.from_array(REGIONS, 9), 4, axis=(0, 2), skip_nan=True
    )
    expected, _ = flox.groupby_reduce(FIELD.transpose(1, 0, 2), REGIONS, func="nanmean")
    np.testing.assert_allclose(*compute(lazy, expected.T), 1e-6)
