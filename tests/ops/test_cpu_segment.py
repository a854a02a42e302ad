"""The CPU's fused loads, groups and statistics, at sizes that span several chunks and parts."""

import ml_dtypes
import numpy as np
import pytest
import torch

import shoal
from shoal import plans
from shoal._core.dtypes import FLOAT32, INT64, scalar_bits
from shoal._interop import framework_of
from shoal._ops.grouping import cpu as grouping
from shoal._ops.segment.cpu import reductions
from shoal._ops.segment.op import REDUCE, Reduce
from shoal._runtime.cpu import queue
from shoal._runtime.program import Program

pytestmark = pytest.mark.backends("cpu")

ORDERS = ["sorted", "offsets", "unsorted", "grouped", "shuffled"]
ROWS, SEGMENTS = 3000, 200


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(queue, "BYTES_PER_THREAD", 1)
    monkeypatch.setattr(grouping, "MIN_PART_ROWS", 100)
    monkeypatch.setattr(reductions, "MIN_PART_ROWS", 100)
    monkeypatch.setattr(reductions, "MIN_CHUNK_ELEMENTS", 100)
    monkeypatch.setattr(reductions, "MIN_UNCACHED_BYTES", SEGMENTS * 3 * 8)


def skewed_ids(rng, order):
    """Return ids with skipped rows, short and empty segments, and one that spans chunks."""
    ids = np.where(rng.random(ROWS) < 0.8, 77, rng.integers(-3, SEGMENTS + 3, ROWS))
    return np.sort(ids) if order in ("sorted", "offsets") else ids


def call(op, order, data, ids, **options):
    """Return the result, after checking that its bits do not depend on the thread count."""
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
    output = np.full((SEGMENTS, *rows.shape[1:]), empty, np.float64)
    for segment in np.intersect1d(ids, np.arange(SEGMENTS)):
        output[segment] = function(rows[ids == segment], axis=0)
    return output


@pytest.mark.parametrize(
    ("shape", "axes"), [((1,), 0), ((3,), 1), ((5, 7), 1), ((2, 35), 0), ((7, 16), 1)]
)
@pytest.mark.parametrize("order", ORDERS)
def test_fused_rows_reduce_as_stored_ones(order, shape, axes):
    rng = np.random.default_rng(0)
    ids, row_indices = skewed_ids(rng, order), rng.integers(-1, 51, ROWS)
    data = rng.integers(-9, 9, (50, *shape)).astype(np.float32)
    weights = rng.integers(-3, 4, (ROWS, *shape[:axes])).astype(np.float32)
    outside = (row_indices < 0) | (row_indices >= 50)
    weights[outside] = np.nan
    rows = (data[row_indices % 50].T * weights.T).T
    fused, kept = {"rows": row_indices, "weights": weights}, np.where(outside, -1, ids)
    assert (call("sum", order, data, ids, **fused) == by_segment(np.sum, rows, kept)).all()
    means = by_segment(np.mean, data[row_indices % 50].astype(float), kept).astype(np.float32)
    assert (call("mean", order, data, ids, rows=row_indices) == means).all()
    values, indices = call("max", order, data, ids, **fused, return_indices=True, fill_value=7)
    assert (values == by_segment(np.max, rows, kept, 7)).all()
    for segment in range(SEGMENTS):
        (own,) = np.nonzero(kept == segment)
        assert (indices[segment] == (own[rows[own].argmax(0)] if len(own) else ROWS)).all()


@pytest.mark.parametrize("last", [8, 9])
@pytest.mark.parametrize("width", [19, 70])
def test_whole_vectors_spill_neither_into_other_results_nor_past_the_output(width, last):
    rng = np.random.default_rng(0)
    ids = np.repeat([0, 1, 4, 5, 7, last], [2, 3, 400, 1, 200, 2])
    data, rows = rng.integers(1, 9, (9, width)).astype(np.float32), rng.integers(0, 9, len(ids))
    output = np.full((11, width), -1, np.float32)
    expected = np.concatenate([0 * output[:10], output[10:]])
    np.add.at(expected, ids, data[rows])
    specs = framework_of(data).specs([data, ids, rows, None])
    algorithm = next(
        iter(REDUCE.candidates(queue.Cpu.props, Reduce("sum", "sorted", 10, 0), specs))
    )
    workspace, program = np.empty(algorithm.workspace_bytes, np.uint8), Program([])
    addresses = [array.ctypes.data for array in (workspace, data, ids, rows)]
    algorithm.run(queue.Queue(program), *addresses, 0, output.ctypes.data)
    program.finish().run()
    np.testing.assert_array_equal(output, expected)


@pytest.mark.parametrize("spared", [[], [-1]])
@pytest.mark.parametrize("order", ORDERS)
def test_a_long_segment_whose_gather_indices_are_out_of_range(order, spared):
    ids, row_indices = skewed_ids(np.random.default_rng(0), order), np.zeros(ROWS, int)
    (own,) = np.nonzero(ids == 77)
    row_indices[np.delete(own, spared)] = 1
    data, options = np.full((1, 3), -np.inf, np.float32), {"return_indices": True, "fill_value": 7}
    values, indices = call("max", order, data, ids, rows=row_indices, **options)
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


@pytest.mark.parametrize(("dtype", "center", "width"), [("float32", 1e6, 1), ("float64", 1e12, 19)])
@pytest.mark.parametrize("order", ORDERS)
def test_variance_far_from_zero(order, dtype, center, width):
    rng = np.random.default_rng(0)
    ids, data = skewed_ids(rng, order), rng.normal(center, 1, (ROWS, width)).astype(dtype)
    noise, tolerance = data.astype(np.float64) - center, 1e-7 if dtype == "float32" else 1e-13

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


@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize("order", ["sorted", "offsets"])
def test_packed_rows_leave_out_their_neighbours(order, width):
    """Runs have every length up to several long steps, and some hold only NaNs."""
    rng = np.random.default_rng(0)
    ids = np.arange(-1, SEGMENTS + 1).repeat(rng.permutation(SEGMENTS + 2) * 2 // 3)
    data = rng.integers(-9, 9, (len(ids), width)).astype(np.float32)
    data[ids % 3 == 2] = np.nan
    np.testing.assert_array_equal(call("sum", order, data, ids), by_segment(np.sum, data, ids))


@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize("op", ["sum", "max"])
def test_a_lone_id_out_of_order_is_found_in_any_chunk(op, width):
    rng = np.random.default_rng(0)
    ids, data = np.arange(600) // 3, rng.integers(1, 9, (600, width)).astype(np.float32)
    for at in 0, 1, 31, 32, 33, 254, 255, 256, 257, 511, 512, 598, 599:
        for value in -5, 0, 100, SEGMENTS - 1, SEGMENTS + 5:
            moved = np.where(np.arange(600) == at, value, ids)
            expected = by_segment(getattr(np, op), data, moved)
            assert (call(op, "sorted", data, moved) == expected).all()


@pytest.mark.parametrize("late", [-1, 1, np.nan])
def test_a_late_minimum_of_a_long_run_is_found(late, monkeypatch):
    monkeypatch.setattr(reductions, "MIN_CHUNK_ELEMENTS", 1000)
    for at in range(250, 400):
        data = np.zeros(400, np.float32)
        data[[at, -1]] = late
        _, index = shoal.segment_min(data, offsets=np.array([0, 400]), return_indices=True)
        assert index == data.argmin()


@pytest.mark.parametrize("rows", [SEGMENTS, ROWS])
@pytest.mark.parametrize("width", [1, 3, 19])
def test_the_gradient_of_a_mean_is_rounded_once(rows, width):
    rng = np.random.default_rng(0)
    ids, cotangent = skewed_ids(rng, "unsorted")[:rows], rng.random((SEGMENTS, width), np.float32)
    data, kept = torch.zeros(rows, width, requires_grad=True), (ids >= 0) & (ids < SEGMENTS)
    with shoal.options(threads=3):
        means = shoal.unsorted_segment_mean(data, torch.from_numpy(ids), SEGMENTS)
        means.backward(torch.from_numpy(cotangent))
    expected = np.zeros((rows, width), np.float32)
    expected[kept] = cotangent[ids[kept]] / np.bincount(ids[kept])[ids[kept], None]
    assert (data.grad.numpy() == expected).all()


def test_a_plan_without_room_for_the_fallback_refuses_unsorted_ids():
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


@pytest.mark.large
@pytest.mark.parametrize(
    ("op", "value", "dtype", "rows", "segments", "expected"),
    [
        ("mean", 288.15, "float32", 10**6, 1, 288.15),
        ("mean", 288.15, "float32", 60 * 10**6, 1, 288.15),
        ("mean", 1, "float32", 1 << 25, 1 << 24, 1),
        ("sum", 1, ml_dtypes.bfloat16, 1 << 25, 1, 1 << 25),
        ("mean", 288, ml_dtypes.bfloat16, 60 * 10**6, 1, 288),
    ],
)
def test_long_segments_do_not_drift(op, value, dtype, rows, segments, expected):
    data, ids = np.full(rows, value, dtype), np.zeros(rows, np.int8)
    for name in f"segment_{op}", f"unsorted_segment_{op}":
        result = getattr(shoal, name)(data, ids, segments)
        assert float(result[0]) == pytest.approx(expected, 5e-6)


@pytest.mark.parametrize("op", ["sum", "mean"])
@pytest.mark.parametrize("width", [5, 8, 70])
def test_float32_totals_are_flushed(op, width):
    """Segments end on each side of a flush, and a term is below half an ulp of the first."""
    sizes = np.array([0, 1, 63, 64, 65, 127, 128, 129, 255, 256, 257, 3000])
    ids = np.random.default_rng(0).permutation(np.arange(len(sizes)).repeat(sizes))
    data = np.full((len(ids), width), 5e-8, np.float32)
    data[np.unique(ids, return_index=True)[1]] = 1 + np.arange(1, len(sizes))[:, None] / 64
    order = np.argsort(ids, kind="stable")
    for rows in data, np.ones_like(data):
        with shoal.options(threads=3):
            unsorted = getattr(shoal, f"unsorted_segment_{op}")(rows, ids, SEGMENTS)
            gathered = getattr(shoal, f"segment_{op}")(rows, ids[order], SEGMENTS, rows=order)
        expected = by_segment(getattr(np, op), rows.astype(float), ids)
        np.testing.assert_allclose(unsorted, expected, 5e-6)
        np.testing.assert_allclose(gathered, expected, 5e-6)


def test_dot_product_over_a_very_wide_row():
    data, weights = torch.full((1, 1 << 22), 288.15), torch.ones(1, requires_grad=True)
    shoal.segment_sum(data, [0], 1, weights=weights).sum().backward()
    assert weights.grad.item() == pytest.approx(288.15 * (1 << 22), 5e-6)


def far_factors(rng, ids, width):
    """Return the exponents of powers of two whose partial products leave float64's range."""
    powers = rng.integers(-1000, 1000, (ROWS, width))
    for segment in np.unique(ids):
        (own,) = np.nonzero(ids == segment)
        half = len(own) // 2
        powers[own[half : 2 * half]] = -powers[own[:half]]
    return powers


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("order", ORDERS)
def test_products_keep_their_range(order, width):
    rng = np.random.default_rng(0)
    powers = far_factors(rng, ids := skewed_ids(rng, order), width)
    expected = 2.0 ** by_segment(np.sum, powers, ids)
    assert (call("prod", order, 2.0**powers, ids) == expected).all()
    assert (call("prod", order, 2.0**powers, ids, rows=np.arange(ROWS)) == expected).all()


@pytest.mark.parametrize("order", ["sorted", "unsorted"])
@pytest.mark.parametrize("width", [1, 40])
def test_a_product_gives_mantissas_and_exponents(order, width):
    rng = np.random.default_rng(0)
    ids, powers = skewed_ids(rng, order), rng.integers(-149, 99, (ROWS, width))
    inputs = np.ldexp(np.float32(1), powers), ids, None, None
    params = Reduce("prod", order, SEGMENTS, scalar_bits(1, FLOAT32, "fill"), INT64)
    framework = framework_of(ids)
    mantissas, exponents = framework.apply(REDUCE, params, inputs, True)
    assert (mantissas == 1).all()
    assert (exponents == by_segment(np.sum, powers, ids)).all()


@pytest.mark.parametrize("function", [shoal.segment_prod, shoal.unsorted_segment_prod])
@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        (np.float32([1e30, 1e30, 0]), 0),
        (np.arange(2e5), 0),
        (np.arange(2e5)[::-1], 0),
        (np.array([1e300, 1e300, 1e-300, 1e-300]), 1),
        (np.array([5e-324, 5e-324, -(2.0**1000), 2.0**74]), -5e-324),
        (np.array([1e300, -1e300]), -np.inf),
        (np.array([1e-300, 1e-300, np.inf]), np.inf),
    ],
)
def test_known_products(function, factors, expected):
    product = function(factors, np.zeros(len(factors), int), 1)
    np.testing.assert_allclose(product, [expected], 1e-15)


def test_derivatives_of_a_product_keep_their_range():
    """Each derivative is the product of the other factors, which have these exponents."""
    powers = np.array([900, 900, 900, -900, -900, -900, 0, 0, 0])
    data = torch.tensor(2.0**powers, requires_grad=True)
    result, others = shoal.segment_prod(data, [0] * 9, 1)[0], np.ones(9, bool)
    for by in 6, 7, 8:
        (gradient,) = torch.autograd.grad(result, data, create_graph=True)
        assert gradient.tolist() == (2.0**-powers * others).tolist()
        result, others[by] = gradient[by], False


@pytest.mark.parametrize("order", ["sorted", "unsorted"])
@pytest.mark.parametrize(
    ("dtype", "unit"),
    [
        *(("float32", unit) for unit in (1e20, 1e-25)),
        *((ml_dtypes.bfloat16, unit) for unit in (2.0**100, 2.0**-100)),
        *(("float64", unit) for unit in (1e200, 1e-200)),
    ],
)
def test_a_deviation_that_fits_is_found(order, dtype, unit):
    data, ids = (np.array([1, 3, -2, 0, -1, 1]) * unit).astype(dtype), np.arange(6) // 2
    np.testing.assert_allclose(call("std", order, data, ids)[:3].astype(float), unit, 2e-7)
