"""The CPU's paths for made rows, groups and statistics, at sizes that span chunks and parts."""

import numpy as np
import pytest

import shoal
from shoal import plans
from shoal._cpu import threads
from shoal._ops.segment.cpu import grouping, reductions

pytestmark = pytest.mark.backends("cpu")

ORDERS = ["sorted", "offsets", "unsorted", "grouped", "shuffled"]
ROWS, SEGMENTS = 3000, 200


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(threads, "BYTES_PER_THREAD", 1)
    monkeypatch.setattr(grouping, "MIN_PART_ROWS", 100)
    monkeypatch.setattr(reductions, "MIN_PART_ROWS", 100)
    monkeypatch.setattr(reductions, "MIN_CHUNK_ELEMENTS", 100)
    monkeypatch.setattr(reductions, "MIN_UNCACHED_TABLE_BYTES", SEGMENTS * 3 * 8)


def skewed_ids(rng, order):
    """Dropped rows, short and empty segments, and one that spans several chunks."""
    ids = np.where(rng.random(ROWS) < 0.8, 77, rng.integers(-3, SEGMENTS + 3, ROWS))
    return np.sort(ids) if order in ("sorted", "offsets") else ids


def call(op, order, data, ids, **options):
    """The result, which must have the same bits with any number of threads."""
    function = getattr(shoal, f"{'unsorted_' * (order == 'unsorted')}segment_{op}")
    if order == "offsets":
        options["offsets"] = np.searchsorted(ids, np.arange(SEGMENTS + 1))
    else:
        options["segment_ids"] = shoal.group(ids, SEGMENTS) if order == "grouped" else ids
    results = []
    for count in (1, 3, 50):
        with shoal.options(threads=count, deterministic=True):
            results.append(function(data, num_segments=SEGMENTS, **options))
    assert len({np.asarray(result).tobytes() for result in results}) == 1
    return results[0]


def by_segment(function, rows, ids, empty=0):
    table = np.full((SEGMENTS, *rows.shape[1:]), empty, np.float64)
    for segment in np.intersect1d(ids, np.arange(SEGMENTS)):
        table[segment] = function(rows[ids == segment], axis=0)
    return table


@pytest.mark.parametrize(("shape", "axes"), [((1,), 0), ((3,), 1), ((5, 7), 1), ((2, 35), 0)])
@pytest.mark.parametrize("order", ORDERS)
def test_made_rows_reduce_as_stored_ones(order, shape, axes):
    rng = np.random.default_rng(0)
    ids, sources = skewed_ids(rng, order), rng.integers(-1, 51, ROWS)
    data = rng.integers(-9, 9, (50, *shape)).astype(np.float32)
    weights = rng.integers(-3, 4, (ROWS, *shape[:axes])).astype(np.float32)
    outside = (sources < 0) | (sources >= 50)
    weights[outside] = np.nan
    rows = (data[sources % 50].T * weights.T).T
    made, kept = {"rows": sources, "weights": weights}, np.where(outside, -1, ids)
    assert (call("sum", order, data, ids, **made) == by_segment(np.sum, rows, kept)).all()
    means = by_segment(np.mean, data[sources % 50].astype(float), kept).astype(np.float32)
    assert (call("mean", order, data, ids, rows=sources) == means).all()
    values, indices = call("max", order, data, ids, **made, return_indices=True, fill_value=7)
    assert (values == by_segment(np.max, rows, kept, 7)).all()
    for segment in range(SEGMENTS):
        (own,) = np.nonzero(kept == segment)
        assert (indices[segment] == (own[rows[own].argmax(0)] if len(own) else ROWS)).all()


@pytest.mark.parametrize("spared", [[], [-1]])
@pytest.mark.parametrize("order", ORDERS)
def test_a_long_segment_whose_sources_are_outside(order, spared):
    ids, sources = skewed_ids(np.random.default_rng(0), order), np.zeros(ROWS, int)
    (own,) = np.nonzero(ids == 77)
    sources[np.delete(own, spared)] = 1
    data, options = np.full((1, 3), -np.inf, np.float32), {"return_indices": True, "fill_value": 7}
    values, indices = call("max", order, data, ids, rows=sources, **options)
    assert (values[77] == (-np.inf if spared else 7)).all()
    assert (indices[77] == (own[-1] if spared else ROWS)).all()


@pytest.mark.parametrize("width", [1, 6, 70])
@pytest.mark.parametrize("order", ORDERS)
def test_exponentials(order, width):
    rng = np.random.default_rng(0)
    ids, data = skewed_ids(rng, order), rng.normal(100, 3, (ROWS, width)).astype(np.float32)
    totals = by_segment(np.logaddexp.reduce, data.astype(np.float64), ids, -7)
    kept = ((ids >= 0) & (ids < SEGMENTS))[:, None]
    logs = np.where(kept, data - totals[ids % SEGMENTS], 0)
    np.testing.assert_allclose(call("logsumexp", order, data, ids, fill_value=-7), totals, 1e-7)
    np.testing.assert_allclose(call("log_softmax", order, data, ids), logs, 3e-7, 1e-7)
    np.testing.assert_allclose(call("softmax", order, data, ids), np.exp(logs) * kept, 4e-7)


@pytest.mark.parametrize(("dtype", "centre", "width"), [("float32", 1e6, 1), ("float64", 1e12, 19)])
@pytest.mark.parametrize("order", ORDERS)
def test_variance_far_from_zero(order, dtype, centre, width):
    rng = np.random.default_rng(0)
    ids, data = skewed_ids(rng, order), rng.normal(centre, 1, (ROWS, width)).astype(dtype)
    noise, tolerance = data.astype(np.float64) - centre, 1e-7 if dtype == "float32" else 1e-13

    def unbiased(rows, axis):
        return rows.std(axis, ddof=1) if len(rows) > 1 else 0

    variances, deviations = by_segment(np.var, noise, ids), by_segment(unbiased, noise, ids)
    np.testing.assert_allclose(call("var", order, data, ids), variances, tolerance)
    np.testing.assert_allclose(call("std", order, data, ids, correction=1), deviations, tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_is_within_an_ulp_down_to_underflow(dtype):
    """Beside a 0, an exponential that is too small to change the sum is its own softmax."""
    least = np.log(np.finfo(dtype).smallest_subnormal)
    x = np.linspace(least - 3, -40, 100_000).astype(dtype)
    shares = shoal.segment_softmax(np.stack([x, np.zeros_like(x)]), [0, 0])[0]
    assert (abs(shares - np.exp(x.astype(np.longdouble))) <= np.spacing(shares)).all()


def test_log_is_within_an_ulp():
    sizes = np.arange(1, 1500)
    logs = shoal.segment_logsumexp(np.zeros(sizes.sum()), np.repeat(sizes - 1, sizes))
    assert (abs(logs - np.log(sizes.astype(np.longdouble))) <= np.spacing(logs)).all()


@pytest.mark.parametrize("segments", [0, 1, 2047, 2048, 1 << 22, 1 << 40])
def test_groups_take_any_number_of_digits(segments):
    ids = np.random.default_rng(0).integers(-2, segments + 2, 500).repeat(7)[::-1]
    expected = np.argsort(np.where(ids < 0, segments, ids.clip(0, segments)), kind="stable")
    for count in (1, 3):
        with shoal.options(threads=count):
            assert (shoal.group(ids, segments).order == expected).all()


def test_a_decrease_is_found_wherever_threads_meet():
    for at in range(1, 11):
        values = np.arange(1, 13)
        values[[at, 11]] = 0
        with shoal.options(threads=4):
            assert (shoal.segment_sum(np.ones(11), values[:11]) == np.bincount(values[:11])).all()
            with pytest.raises(ValueError, match=rf"offsets\[{at}\] is 0"):
                shoal.segment_softmax(np.ones(12), offsets=values)


def test_a_plan_without_room_for_disorder_refuses_it():
    descriptor, ids = plans.SegmentSumDescriptor(ROWS, 1, ROWS), np.arange(ROWS)
    with pytest.raises(shoal.WorkspaceTooSmallError) as caught:
        plans.SegmentSumPlan.select(descriptor, plans.PlanPreference(0))
    plan = plans.SegmentSumPlan.select(descriptor, plans.PlanPreference(caught.value.needed))
    data, workspace = np.ones((ROWS, 1), np.float32), np.empty(plan.workspace_size(), np.uint8)
    args = plans.SegmentSumArgs(input=data, segment_ids=ids, output=0 * data)
    plan.run(args, workspace)
    assert (args.output == 1).all()
    ids[5] = 0
    with pytest.raises(ValueError, match=r"segment_ids\[5\] is 0.*max_workspace_bytes"):
        plan.run(args, workspace)


def test_gathered_ones_do_not_stall():
    rows = np.zeros((1 << 24) + 1024, np.int8)
    assert (shoal.segment_sum(np.ones((1, 16), np.float32), rows, 1, rows=rows) == len(rows)).all()
