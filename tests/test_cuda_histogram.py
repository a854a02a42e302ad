"""The GPU's histograms with each way of finding bins and of keeping counts."""

import numpy as np
import pytest

import shoal
from shoal._ops.histogram.cuda import tuning

pytestmark = pytest.mark.backends("emulator", "cuda")


def beside(edges, dtype):
    on = edges.astype(dtype)
    ends = np.array([np.nan, np.inf, -np.inf], dtype)
    return np.concatenate([on, np.nextafter(on, ends[1]), np.nextafter(on, ends[2]), ends])


@pytest.mark.parametrize("trees", [0, tuning.TREE_SHARE])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("bins", "ends"),
    [
        (1000, (-0.3, 0.7)),
        (40_000, (0.1, 7)),
        (50_000, (0.1, 7)),
        (100, (1e6 + 0.01, 1e6 + 1)),
        (100, (1e15, 1e15 + 3)),
        (7, (-3e38, 3e38)),
        (7, (0, 1e-42)),
    ],
)
def test_values_beside_every_edge(backend, trees, dtype, bins, ends, retune):
    retune(tuning, TREE_SHARE=trees)
    edges = np.linspace(*ends, bins + 1)
    x = beside(edges[:: bins // 2000 + 1], dtype)
    expected = np.histogramdd(x.astype(float), [edges])[0]
    for given in (bins, backend.array(edges)):
        hist, _ = shoal.histogram(backend.array(x), given, ends)
        np.testing.assert_array_equal(backend.numpy(hist), expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("rows", "length", "bins"),
    [
        (1, 70_001, 3),
        (1, 70_001, 9000),
        (1, 70_001, 10**5),
        (3, 20_000, 50),
        (901, 30, 7),
        (90, 3, 999),
    ],
)
def test_each_way_of_sharing_out_rows(backend, weighted, rows, length, bins):
    rng = np.random.default_rng(bins)
    x = (rng.zipf(1.3, (rows, length)) * 7919 % (bins + 2) - 0.5).astype("float32")
    weights = rng.integers(-9, 9, x.shape).astype("float32") if weighted else np.ones(x.shape)
    expected = [
        np.histogram(a, bins, (0, bins), weights=w)[0] for a, w in zip(x, weights, strict=True)
    ]
    given = backend.arrays({"x": x, "weights": weights if weighted else None})
    for deterministic in {False, weighted}:
        with shoal.options(deterministic=deterministic):
            hist, _ = shoal.histogram(**given, bins=bins, range=(0, bins), axis=1)
        np.testing.assert_array_equal(backend.numpy(hist), expected)
