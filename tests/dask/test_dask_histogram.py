"""Flow bins, squares, `histogram2d`, `digitize` and `equal_nan` across chunks."""

import dask
import dask.array as da
import numpy as np
import pytest

import shoal

X, Y, WEIGHTS = np.random.default_rng(0).integers(-9, 9, (3, 60)) / 4
X[::7] = np.nan
BOTH = {"flow": True, "return_squares": True}
CALLS = {
    "line": lambda x, y, w: shoal.histogram(x, 3, (-1, 1), weights=w.astype("float32"), **BOTH),
    "counts": lambda x, y, w: shoal.histogram(x.reshape(6, 10), [0, 1, 2], axis=1, **BOTH),
    "integers": lambda x, y, w: shoal.histogram(x, [0, 1], weights=w.astype("int8"), **BOTH),
    "plane": lambda x, y, w: shoal.histogram2d(x, y, [-1, 0, 1], weights=w, **BOTH),
    "density": lambda x, y, w: shoal.histogram2d(x, y, [2, 3], [(-1, 1)] * 2, True),
    "points": lambda x, y, w: shoal.histogramdd([x, y], 2, [(0, 1)] * 2, weights=w, **BOTH)[::2],
    "ids": lambda x, y, w: shoal.bincount(y.astype(int), w, length=3, return_squares=True),
    "complex": lambda x, y, w: shoal.histogram(
        x, [0, 1], weights=(w + 1j * y).astype("c8"), **BOTH
    ),
    "complex_density": lambda x, y, w: shoal.histogram(x, [-1, 0, 1], weights=w + 1j, density=True),
    "complex_ids": lambda x, y, w: [shoal.bincount(y.astype(int), w * 1j, length=3)],
    "listed_bins": lambda x, y, w: [shoal.digitize(x, [1, 0, -1], True)],
    "lazy_bins": lambda x, y, w: [shoal.digitize(x, y[:2]), shoal.digitize(0.5, y[:2])],
    "unique": lambda x, y, w: shoal.unique(x, True, False, True, equal_nan=False),
    "padded": lambda x, y, w: [shoal.unique(x, equal_nan=False, size=22)],
}


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("name", CALLS)
def test_chunks_give_the_result_of_the_whole(name):
    lazy = CALLS[name](*(da.from_array(each, 10) for each in (X, Y, WEIGHTS)))
    results = dask.compute(*lazy, scheduler="synchronous")
    for declared, result, expected in zip(lazy, results, CALLS[name](X, Y, WEIGHTS), strict=True):
        assert declared.dtype == expected.dtype
        assert name == "unique" or declared.shape == expected.shape
        np.testing.assert_array_equal(result, expected, strict=True)


def test_a_named_rule_is_refused():
    with pytest.raises(shoal.UnsupportedError, match="in memory"):
        shoal.histogram(da.from_array(Y, 10), "auto", (0, 1))
