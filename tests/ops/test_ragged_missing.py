"""Scans, quantiles, counts and the ends of segments skip NaN and NaT, as pandas and NumPy do."""

import numpy as np
import pytest

import shoal
from shoal._ops.missing import SkipNaT
from shoal._ops.segment_sort.cpu.tuning import MAX_BUCKET_BITS, MIN_LONG_ROWS

pd = pytest.importorskip("pandas")

NAT = np.iinfo("int64").min
SCANS = ("cumsum", "cumprod", "cummax", "cummin")


def table(rng, rows, segments, width=2):
    """Small powers of two with NaNs, their ids, and the groups of pandas. Segment 1 is all NaN."""
    data = rng.choice([np.nan, -1, 1, 1, 1, 0.5, 2], (rows, width))
    ids = rng.integers(0, segments, rows)
    data[ids == 1] = np.nan
    return data, ids, pd.DataFrame(data).groupby(ids)


@pytest.mark.parametrize("name", ["count", "median", "first", "last"])
def test_reductions_match_pandas(backend, name):
    data, ids, groups = table(np.random.default_rng(0), 300, 40)
    function = getattr(shoal, f"segment_{name}")
    result = function(backend.array(data, "float32"), backend.array(ids), 40, skip_nan=True)
    np.testing.assert_array_equal(backend.numpy(result), getattr(groups, name)())


@pytest.mark.parametrize("name", SCANS)
def test_scans_match_pandas_at_the_valid_values(backend, name):
    data, ids, groups = table(np.random.default_rng(0), 300, 40, width=1)
    function = getattr(shoal, f"segment_{name}")
    result = function(backend.array(data, "float32"), backend.array(ids), 40, skip_nan=True)
    masked = np.where(np.isnan(data), np.nan, backend.numpy(result))
    np.testing.assert_array_equal(masked, getattr(groups, name)())


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("segments", [3, 1 << MAX_BUCKET_BITS, 1 + (1 << MAX_BUCKET_BITS), 70_001])
def test_the_medians_of_a_long_column_match_pandas(segments, threads):
    rng = np.random.default_rng(segments)
    data, ids = rng.normal(size=400_000), rng.integers(-1, segments + 1, 400_000)
    data[(rng.random(len(data)) < 0.1) | (ids == 1)] = np.nan
    with shoal.options(threads=threads):
        result = shoal.segment_median(data, ids, segments, skip_nan=True)
    expected = pd.Series(data).groupby(ids).median().reindex(range(segments))
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("q", [[0.3], [0, 0.1, 0.5, 0.99, 1]])
def test_quantiles_of_segments_that_threads_share_match_numpy(q):
    rng, length = np.random.default_rng(0), 2 * MIN_LONG_ROWS
    data = rng.normal(size=(2, length))
    data[0, rng.random(length) < 0.4] = data[1] = np.nan
    given = data.ravel(), q, np.repeat([0, 1], length)
    with shoal.options(threads=4):
        skipped = shoal.segment_quantile(*given, skip_nan=True, fill_value=7)
        propagated = shoal.segment_quantile(*given)
    np.testing.assert_allclose(skipped.T, [np.nanquantile(data[0], q), [7] * len(q)], rtol=1e-14)
    assert np.isnan(propagated).all()


def durations(lengths):
    """Durations as int64, their sorted ids, and the groups of pandas. Segment 1 is all NaT."""
    rng, ids = np.random.default_rng(0), np.repeat(range(len(lengths)), lengths)
    data = rng.integers(-(2**30), 2**30, len(ids))
    data[(rng.random(len(ids)) < 0.3) | (ids == 1)] = NAT
    return data, ids, pd.Series(data.view("m8[ns]")).groupby(ids)


LENGTHS = [*range(1, 40), 3 * MIN_LONG_ROWS, 70, 900]


@pytest.mark.parametrize("name", ["first", "last", "quantile"])
def test_reductions_skip_nat(name):
    data, ids, groups = durations(LENGTHS)
    ours, theirs = {}, {}
    if name == "quantile":
        ours, theirs = {"q": 0.3, "method": "higher"}, {"q": 0.3, "interpolation": "higher"}
    function = getattr(shoal, f"segment_{name}")
    result = function(data, segment_ids=ids, skip_nan=SkipNaT, fill_value=NAT, **ours)
    np.testing.assert_array_equal(result.view("m8[ns]"), getattr(groups, name)(**theirs))


@pytest.mark.parametrize("name", ["cumsum", "cummax", "cummin"])
def test_scans_carry_their_result_past_nat(name):
    data, ids, groups = durations(LENGTHS)
    expected = getattr(groups, name)().groupby(ids).ffill()
    expected = expected.fillna(pd.Timedelta(0)) if name == "cumsum" else expected
    result = getattr(shoal, f"segment_{name}")(data, ids, skip_nan=SkipNaT)
    np.testing.assert_array_equal(result.view("m8[ns]"), expected)


def test_a_count_skips_nat():
    data, ids, groups = durations(LENGTHS)
    np.testing.assert_array_equal(shoal.segment_count(data, ids, skip_nan=SkipNaT), groups.count())


@pytest.mark.frameworks("torch")
def test_a_count_has_no_gradient(backend):
    data, ids = backend.array([1, np.nan, 2], "float32"), backend.array([0, 0, 0])
    counts = shoal.segment_count(data.requires_grad_(), ids, 1, skip_nan=True)
    assert counts.tolist() == [2]
    assert not counts.requires_grad


def test_the_least_integer_is_not_missing_otherwise():
    data, ids = np.array([NAT, 1, 2]), [0, 0, 0]
    assert shoal.segment_first(data, ids, skip_nan=True) == NAT
    assert shoal.segment_quantile(data, 0.5, ids, method="higher", skip_nan=True) == 1


@pytest.mark.frameworks("torch")
@pytest.mark.parametrize("name", SCANS)
def test_the_tangent_of_a_missing_value_has_no_effect(backend, name):
    torch, function = backend.library, getattr(shoal, f"segment_{name}")
    data, offsets = backend.array([2, np.nan, 3], "float32"), backend.array([0, 3])

    def tangent(middle):
        change = backend.array([1, middle, 1], "float32")
        return torch.func.jvp(
            lambda x: function(x, offsets=offsets, skip_nan=True), (data,), (change,)
        )[1]

    assert torch.equal(tangent(np.nan), tangent(0))


def test_the_backward_plan_of_a_sum_refuses_to_skip():
    descriptor = shoal.plans.SegmentCumsumBackwardDescriptor(3, 1, 2, skip_nan=True)
    with pytest.raises(shoal.UnsupportedError, match="skip_nan"):
        shoal.plans.SegmentCumsumBackwardPlan.select(descriptor, device="cpu")
