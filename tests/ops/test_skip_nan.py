"""Reductions and statistics that skip NaN, against pandas, and their one-pass CPU kernels."""

import numpy as np
import pandas as pd
import pytest
import torch

import shoal
from shoal._ops.missing import SkipNaT
from tests.support.checks import assert_same

NAT = np.iinfo(np.int64).min


def by_pandas(op, data, ids, size, **options):
    groups = pd.Categorical(ids, range(size))
    result = getattr(pd.DataFrame(data).groupby(groups, observed=False), op)(**options)
    return result.to_numpy().reshape(size, *data.shape[1:])


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "max", "min", "var", "std", "any", "all"])
def test_agrees_with_pandas(backend, op):
    rng = np.random.default_rng(0)
    data = rng.choice(np.float32([0, 0.5, 1, -1.5, 2, np.nan, np.nan]), (90, 4))
    ids, options = rng.integers(0, 30, 90), {"correction": 1} if op in ("var", "std") else {}
    function = getattr(shoal, f"unsorted_segment_{op}")
    result = function(backend.array(data), backend.array(ids), 31, skip_nan=True, **options)
    assert_same(backend.numpy(result), by_pandas(op, data, ids, 31), 16)


@pytest.mark.parametrize("op", ["mean", "std"])
@pytest.mark.parametrize("size", [12, 20_000, 70_000])  # in cache, in parts, and in one part
def test_a_long_column_agrees_with_pandas_for_any_number_of_threads(op, size):
    rng = np.random.default_rng(size)
    data, ids = rng.lognormal(0, 2, 300_000), rng.integers(0, size, 300_000)
    data[rng.random(len(data)) < 0.2] = np.nan
    function, results = getattr(shoal, f"unsorted_segment_{op}"), []
    for threads in (1, 3):
        with shoal.options(threads=threads):
            results.append(function(data, ids, size, skip_nan=True))
    assert results[0].tobytes() == results[1].tobytes()
    expected = by_pandas(op, data, ids, size, **({"ddof": 0} if op == "std" else {}))
    np.testing.assert_allclose(results[0], expected, 1e-10)


@pytest.mark.parametrize(
    ("first", "offset", "scale"), [(1e6, 0, 1), (0, 1e15, 1), (0, 0, 1e200), (0, 0, 1e-200)]
)
def test_one_pass_keeps_a_deviation_accurate(first, offset, scale):
    rng = np.random.default_rng(1)
    steps, ids = rng.integers(-9, 9, 300_000).astype(float), np.arange(300_000) % 3
    steps[:3] = first
    result = shoal.unsorted_segment_std(steps * scale + offset, ids, 3, skip_nan=True)
    expected = steps.reshape(-1, 3).astype(np.longdouble).std(0).astype(float) * scale
    np.testing.assert_allclose(result, expected, 1e-11)


def test_a_monthly_mean_of_wide_rows():
    rng = np.random.default_rng(2)
    data, ids = rng.normal(size=(70, 300)).astype("float32"), np.arange(70) // 7 % 4 - 1
    data[rng.random(data.shape) < 0.8] = np.nan
    result = shoal.unsorted_segment_mean(data, ids, 4, skip_nan=True)
    expected = by_pandas("mean", data[ids >= 0].astype(float), ids[ids >= 0], 4)
    assert_same(result, expected.astype("float32"), 1)


@pytest.mark.parametrize(
    ("name", "fill_value", "expected"),
    [
        ("segment_sum", None, [-2, 0, 0]),
        ("unsorted_segment_max", NAT, [3, NAT, NAT]),
        ("segment_min", NAT, [-5, NAT, NAT]),
        ("segment_mean", None, [-1, np.nan, np.nan]),
        ("unsorted_segment_mean", None, [-1, np.nan, np.nan]),
    ],
)
def test_the_least_int64_can_stand_for_a_missing_date(name, fill_value, expected):
    data, ids = np.array([-5, NAT, 3, *[NAT] * 9]), np.array([0] * 3 + [1] * 9)
    result = getattr(shoal, name)(data, ids, 3, skip_nan=SkipNaT, fill_value=fill_value)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.frameworks("torch")
def test_a_sparse_gradient_skips_nan_too(backend):
    table = backend.array(np.float32([[1, np.nan], [3, 4], [5, 6]])).requires_grad_()
    rows, ids = backend.array(np.array([0, 1])), backend.array(np.array([0, 0]))
    options = {"rows": rows, "weights": backend.array(np.float32([1, 3])), "skip_nan": True}
    shoal.segment_mean(table, ids, 1, sparse_grad=True, **options).sum().backward()
    assert table.grad.layout is torch.sparse_coo
    assert table.grad.to_dense().tolist() == [[0.25, 0], [0.75, 1], [0, 0]]


@pytest.mark.frameworks("torch")
def test_the_weights_of_a_mean_of_integers_have_a_gradient(backend):
    data, ids = backend.array(np.int16([10, 20])), backend.array(np.array([0, 0]))
    weights = backend.array(np.float32([1, 3])).requires_grad_()
    shoal.segment_mean(data, ids, 1, weights=weights).sum().backward()
    assert weights.grad.tolist() == [-1.875, 0.625]


@pytest.mark.frameworks("torch")
def test_a_truth_value_has_no_gradient(backend):
    data = backend.array(np.float32([0, 2])).requires_grad_()
    result = shoal.segment_any(data, offsets=backend.array(np.array([0, 1, 2])))
    assert (result.tolist(), result.requires_grad) == ([False, True], False)


def test_jax_without_x64_averages_integers_in_float32():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(False), jax.default_device(jax.devices("cpu")[0]):
        data, ids = jax.numpy.array([1, 2, 4]), jax.numpy.array([0, 0, 1])
        assert_same(np.asarray(shoal.segment_mean(data, ids, 2)), np.float32([1.5, 4]))
        assert_same(np.asarray(shoal.segment_std(data, ids, 2)), np.float32([0.5, 0]))
