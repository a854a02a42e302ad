"""The GPU's sorted and atomic segment kernels, at the edges of subtiles, tiles and launches."""

import numpy as np
import pytest

import shoal
from shoal._core import dtypes
from shoal._ops.segment.cuda import tuning
from tests.cases import segment, statistics
from tests.cases.segment import inputs, plans, samples
from tests.cases.segment.reference import operation
from tests.support.assertions import assert_rejected
from tests.support.checks import assert_matches
from tests.support.memory import Guarded
from tests.support.planning import Rig

pytestmark = pytest.mark.backends("emulator", "cuda")
GROUPED = ("sorted", "offsets", "deterministic")


@pytest.fixture(autouse=True)
def _no_single_launch(retune):
    """Turn off the single-launch kernel, which would otherwise take every small input."""
    retune(tuning, SINGLE_LAUNCH_ROWS=-1, SINGLE_LAUNCH_UNSORTED_ROWS=-1)


@pytest.mark.parametrize(
    "sample", [*segment.SAMPLES, *statistics.SAMPLES], ids=lambda sample: sample.id
)
def test_the_tables_samples(backend, sample):
    arguments = sample.arguments()
    result = sample.operation(**backend.arrays(arguments))
    assert_matches(backend, result, sample.operation, arguments)


@pytest.mark.frameworks("torch")
@pytest.mark.parametrize("by", ["data"])
@pytest.mark.parametrize(
    "sample", [row for row in statistics.SAMPLES if "gradient" in row.tags], ids=lambda row: row.id
)
def test_the_gradients_of_the_tables_statistics(backend, sample, point):
    cotangent = point.like(point.output)
    point.f(point.x.requires_grad_()).backward(backend.array(cotangent))
    point.assert_gradient(sample, point.x.grad, cotangent)


@pytest.fixture
def small_tiles(retune):
    retune(tuning, SUBTILE_ROWS=tuning.BATCH_ROWS, STAGED_TILE_BYTES=1024)
    retune(tuning, CARRY_LANES=32)


def segment_arguments(order, ids, count):
    if order == "offsets":
        return {"offsets": np.searchsorted(np.sort(ids), np.arange(count + 1))}
    if order == "sorted":
        return {"segment_ids": np.sort(ids), "num_segments": count}
    return {"segment_ids": ids, "num_segments": count, "deterministic": order == "deterministic"}


def check(backend, op, order, data, ids, count, **options):
    function = operation(op, order)
    arguments = {"data": data, **segment_arguments(order, ids, count), **options}
    assert_matches(backend, function(**backend.arrays(arguments)), function, arguments)


def whole_numbers(rng, *shape):
    return rng.integers(-9, 9, shape).astype("float32")


@pytest.mark.parametrize("width", [1, 3, 8, 12, 33, 64, 130, 260])
@pytest.mark.parametrize("order", GROUPED)
def test_segments_that_cross_tiles_and_blocks_of_tiles(backend, order, width, small_tiles):
    rng = np.random.default_rng(width)
    for rows in (1, 255, 256, 257, *rng.integers(1, 200_000 // width, 3), 300_000 // width):
        ids = rng.zipf(1.3, rows) * 7 % 52 - 1
        check(backend, "sum", order, whole_numbers(rng, rows, width), ids, 50)


@pytest.mark.parametrize("batches", [0, 1000])
@pytest.mark.parametrize("op", ["sum", "max", "prod"])
def test_long_segments_in_one_run_of_carries_and_in_two(backend, op, batches, small_tiles, retune):
    retune(tuning, CARRY_BATCHES=batches)
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(-1, 8), [300, 256, 0, 5000, 212, 1, 256 * 3, 1111, 700])
    data = rng.choice(np.float32([-2, -1, -0.5, 0.5, 1, 2]), (len(ids), 128))
    check(backend, op, "sorted", data, ids, 7)


@pytest.mark.parametrize("batches", [0, 1000])
@pytest.mark.parametrize("width", [4, 40])
@pytest.mark.parametrize("order", GROUPED)
def test_the_first_row_wins_when_all_equal_the_identity(
    backend, order, width, batches, small_tiles, retune
):
    retune(tuning, CARRY_BATCHES=batches)
    ids = np.random.default_rng(0).choice(4, 20_000, p=[0.01, 0.9, 0, 0.09])
    data = np.full((len(ids), width), -np.inf, "float32")
    check(backend, "max", order, data, ids, 4, return_indices=True)


@pytest.mark.parametrize("order", GROUPED)
@pytest.mark.parametrize("count", [31, 32, 33, 255, 256, 2047, 2048, 2049, 65535, 65536])
def test_empty_segments_beside_each_span_and_digit(backend, order, count):
    rng = np.random.default_rng(count)
    edges = np.array([-1, 0, 30, 31, 32, 63, 64, 97, 2047, 2048, count - 2, count - 1, count])
    for _ in range(3):
        ids = rng.choice(rng.choice(edges, 4), 20)
        check(backend, "max", order, whole_numbers(rng, 20, 4), ids, count, fill_value=77)


def check_any_order(backend, op, data, ids, count, **options):
    function = operation(op, "sorted")
    arguments = {"data": data, "segment_ids": ids, "num_segments": count, **options}
    assert_matches(backend, function(**backend.arrays(arguments)), function, arguments)


@pytest.mark.parametrize("width", [4, 40])
def test_one_id_out_of_order_anywhere(backend, width, small_tiles):
    rows = 3000
    data = whole_numbers(np.random.default_rng(0), rows, width)
    for position in {1, rows - 1, *(s * 2**k for s in (1, 25) for k in range(7)), 257, 2048}:
        ids = np.arange(rows) // 9 + 1
        ids[position] = ids[position - 1] - 1
        check_any_order(backend, "sum", data, ids, 400)


@pytest.mark.parametrize("wide_counters", [False, True])
@pytest.mark.parametrize("count", [1, 31, 32, 1023, 1024, 40_000])
def test_shuffled_ids_beside_each_digit_and_span(backend, count, wide_counters, retune):
    retune(tuning, FALLBACK_FAN_OUT=4)
    retune(dtypes, INT32_COUNTER_LIMIT=-1 if wide_counters else 2**30)
    rng, rows = np.random.default_rng(count), 5001
    ids = rng.zipf(1.3, rows) * 7919 % (count + 2) - 1
    data, row_indices = whole_numbers(rng, rows, 4), rng.integers(-rows, rows, rows)
    check_any_order(backend, "mean", data, ids, count)
    check_any_order(backend, "max", data, ids, count, rows=row_indices, return_indices=True)


@pytest.mark.large
@pytest.mark.backends("cuda")
@pytest.mark.parametrize("width", [1, 3, 64])
@pytest.mark.parametrize("count", [1, 1000, 2**21])
def test_many_shuffled_rows_give_the_same_bits(backend, width, count):
    rng, rows = np.random.default_rng(0), 2**25 // (width + 3)
    ids = backend.array(rng.zipf(1.1, rows) % (count + 1))
    data = backend.array(rng.random((rows, width), "float32"))
    first = shoal.segment_sum(data, ids, count)
    assert all(shoal.segment_sum(data, ids, count).equal(first) for _ in range(3))
    assert first.allclose(shoal.unsorted_segment_sum(data, ids, count), rtol=5e-6)


def test_a_plan_with_no_room_to_sort_rejects_shuffled_ids(backend):
    sample, tight = ("sum", "sorted", False, "gaps"), shoal.plans.PlanPreference(900)
    rig = Rig(backend, plans.sample(*sample), preference=tight)
    rig.run()
    rig.assert_right()

    def call(backend):
        tuning.SINGLE_LAUNCH_ROWS = -1  # a process of its own has not seen the fixture
        problem = plans.sample(*sample).problem()
        problem.inputs["segment_ids"][:2] = 1, 0
        Rig(backend, plans.sample(*sample), problem, tight).run()

    assert_rejected(backend, call, "max_workspace_bytes")


@pytest.mark.backends("emulator")
@pytest.mark.parametrize("position", [1, 2047, 2048, 2049, 5000])
def test_one_offset_out_of_order_anywhere_is_rejected(backend, position):
    offsets = np.arange(5001) // 100 + 1
    offsets[position] = offsets[position - 1] - 1
    data = np.ones((60, 4), "float32")
    assert_rejected(backend, lambda _: shoal.segment_sum(data, offsets=offsets), "not decrease")


@pytest.mark.parametrize("width", [1, 4, 64])
def test_alignment_does_not_change_the_bits(backend, width):
    rng = np.random.default_rng(0)
    data, ids = rng.normal(size=(9000, width)).astype("float32"), np.sort(rng.integers(0, 9, 9000))
    results = [
        shoal.segment_sum(*(Guarded(backend, x, layout).array for x in (data, ids)), 9)
        for layout in ("", "offset")
    ]
    assert backend.numpy(results[0]).tobytes() == backend.numpy(results[1]).tobytes()


@pytest.mark.parametrize("pattern", inputs.PATTERNS)
@pytest.mark.parametrize("order", inputs.ORDERS)
def test_64_bit_counters(backend, order, pattern, retune):
    retune(dtypes, INT32_COUNTER_LIMIT=-1)
    for sample in (
        samples.sample("mean", order, pattern, ids="int32"),
        samples.sample("min", order, pattern, row=(40,), return_indices=True),
    ):
        arguments = sample.arguments()
        result = sample.operation(**backend.arrays(arguments))
        assert_matches(backend, result, sample.operation, arguments)


@pytest.mark.parametrize("op", ["mean", "max", "prod"])
def test_64_bit_counters_in_gradients(backend, op, retune):
    retune(dtypes, INT32_COUNTER_LIMIT=-1)
    rig = Rig(backend, plans.sample(op, "unsorted", True, "skew"))
    rig.run()
    rig.assert_right()


@pytest.mark.parametrize("order", ["sorted", "unsorted"])
def test_product_gradient_with_the_longest_subtiles(backend, order, retune):
    retune(tuning, PRODUCT_THREADS=1)
    rig = Rig(backend, plans.sample("prod", order, True, "skew"))
    rig.run()
    rig.assert_right()


@pytest.mark.parametrize("width", [1, 1024])
@pytest.mark.parametrize("rows", [2**23, 2**29])
def test_workspace_is_two_words_a_row_and_a_small_share_of_the_data(backend, rows, width):
    descriptor = shoal.plans.SegmentSumDescriptor(rows, width, 1000)
    plan = shoal.plans.SegmentSumPlan.select(descriptor, device=backend.device)
    assert plan.workspace_size() < rows * (8.2 + 0.025 * 4 * width)


@pytest.mark.parametrize("op", ["sum", "mean"])
@pytest.mark.parametrize("width", [1, 3, 12, 260])
@pytest.mark.parametrize("count", [1, 40, 70_000])
def test_atomics_with_full_and_sampled_privatization(backend, op, width, count, retune):
    retune(tuning, MIN_SAMPLED_ROWS=64, SINGLE_BLOCK_TILES=0)
    rng, rows = np.random.default_rng(width), 60_000 // width
    count = min(count, 500_000 // width)
    ids = rng.zipf(1.3, rows) * 7919 % (count + 2) - 1
    check(backend, op, "unsorted", whole_numbers(rng, rows, width), ids, count)


@pytest.mark.parametrize("width", [1, 3, 7, 8])
@pytest.mark.parametrize("order", GROUPED)
def test_tiny_segments(backend, order, width, retune):
    retune(tuning, TINY_SEGMENT_MIN_ROWS=0)
    rng = np.random.default_rng(width)
    data, even = whole_numbers(rng, 3000, width), rng.integers(0, 2000, 3000)
    for ids in even, even**3 // 1999**2 - 1, even % 900:
        check(backend, "sum", order, data, ids, 2000)
    check_any_order(backend, "sum", data, even, 2000)


@pytest.mark.parametrize("heads", [1, 2, 4])
def test_gathered_vectors_that_are_split(backend, heads):
    rng = np.random.default_rng(0)
    data, rows, ids = whole_numbers(rng, 300, heads, 128 // heads), *rng.integers(0, 300, (2, 500))
    weights = whole_numbers(rng, 500, heads)
    check(backend, "sum", "sorted", data, ids, 400, rows=rows, weights=weights)
    check_any_order(backend, "sum", data, ids, 400, rows=rows, weights=weights)


@pytest.mark.parametrize("width", [100, 512])
@pytest.mark.parametrize("share", [0, 1e-3, 0.05])
def test_gathered_rows_one_chunk_at_a_time(backend, width, share, retune):
    retune(tuning, CACHED_SHARE=share)
    rng = np.random.default_rng(0)
    data, rows, ids = whole_numbers(rng, 300, width), *rng.integers(0, 300, (2, 2000))
    check(backend, "sum", "sorted", data, ids, 300, rows=rows)
