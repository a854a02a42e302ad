"""Flow bins and sums of squared weights against boost-histogram."""

import numpy as np
import pytest

import shoal

boost = pytest.importorskip("boost_histogram")

EDGES = [-1.0, 0.0, 0.25, 2.0]


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("flow", [False, True])
def test_matches_the_weight_storage(backend, flow, deterministic):
    x, y, weights = np.random.default_rng(0).normal(size=(3, 150_000))
    x[:4] = y[2:6] = np.nan, np.inf, -np.inf, -1
    axes = boost.axis.Regular(30, -1, 2), boost.axis.Variable(EDGES)
    expected = boost.Histogram(*axes, storage=boost.storage.Weight()).fill(x, y, weight=weights)
    given = backend.arrays({"x": x, "y": y, "weights": weights})
    with shoal.options(deterministic=deterministic):
        hist, *_, squares = shoal.histogram2d(
            **given, bins=[30, EDGES], range=[(-1, 2), None], flow=flow, return_squares=True
        )
    np.testing.assert_allclose(backend.numpy(hist), expected.values(flow), atol=1e-9)
    np.testing.assert_allclose(backend.numpy(squares), expected.variances(flow), 1e-12)
