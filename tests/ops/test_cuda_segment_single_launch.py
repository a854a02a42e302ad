"""The GPU's single-launch segment kernel, at the edges of words, subtiles, windows and blocks."""

import numpy as np
import pytest

import shoal
from shoal._core import dtypes
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.op import REDUCE, Reduce
from shoal._ops.statistics.op import NORMALIZE, STATISTIC, Normalize, Statistic
from shoal._runtime.devices import DEVICES
from tests.cases.segment import reference as reductions
from tests.cases.statistics import reference as statistics
from tests.ops.test_accuracy import TOLERANCE, VALUES
from tests.support.assertions import assert_rejected
from tests.support.checks import assert_matches
from tests.support.launches import Recorder, h100, spec, steps
from tests.support.memory import Guarded

on_gpus = pytest.mark.backends("emulator", "cuda")


@pytest.fixture
def backend(backend, retune):
    """Select the single-launch kernel at any size, even with few multiprocessors."""
    limits = "ROWS", "UNSORTED_ROWS", "BLOCKS_PER_MULTIPROCESSOR", "BLOCK_ROWS"
    retune(tuning, **{f"SINGLE_LAUNCH_{name}": 2**20 for name in limits})
    return backend


def check(backend, op, order, data, ids, count, **options):
    function = (statistics if op in statistics.OPS else reductions).operation(op, order)
    arguments = {"segment_ids": ids, "num_segments": count}
    if order == "offsets":
        arguments = {"offsets": np.searchsorted(np.sort(ids), np.arange(count + 1))}
    arguments |= {"data": data, **options}
    assert_matches(backend, function(**backend.arrays(arguments)), function, arguments)


def chosen(props, primitive, params, *specs):
    return next(iter(primitive.candidates(props, params, specs)))


def whole_numbers(rng, *shape):
    return rng.integers(-4, 4, shape).astype("float32")


def skewed(rng, rows, count):
    """Return skewed ids, some of which are negative or past the last segment."""
    return rng.zipf(1.3, rows) * 7919 % (count + 2) - 1


@on_gpus
@pytest.mark.parametrize("op", ["sum", "softmax"])
@pytest.mark.parametrize("rows", [31, 32, 33, 511, 512, 513, 8191, 8193, 16385, 32769])
def test_rows_beside_each_word_and_scan(backend, op, rows):
    rng = np.random.default_rng(rows)
    ids = skewed(rng, rows, 50)
    ids[-1] = 0
    check(backend, op, "unsorted", whole_numbers(rng, rows, 4), ids, 50)


@on_gpus
@pytest.mark.parametrize("order", ["unsorted", "offsets"])
@pytest.mark.parametrize("width", [4, 28, 132])
@pytest.mark.parametrize("op", ["max", "var", "softmax"])
def test_segments_across_subtiles_and_windows(backend, op, width, order, retune):
    retune(tuning, SINGLE_LAUNCH_WINDOW_ROWS=256)
    rng, options = np.random.default_rng(width), {"return_indices": True} if op == "max" else {}
    for lengths in ([255], [256], [257], [7, 1, 8, 0, 9, 16, 17, 700, 0, 3, 256, 64]):
        ids = rng.permutation(np.repeat(range(len(lengths)), lengths))
        check(backend, op, order, whole_numbers(rng, len(ids), width), ids, len(lengths), **options)


@on_gpus
@pytest.mark.parametrize("order", ["unsorted", "offsets"])
@pytest.mark.parametrize("count", [1, 3, 510, 511, 512, 1022, 1023, 5000])
def test_segments_beside_the_end_of_a_block(backend, order, count):
    rng = np.random.default_rng(count)
    ids = np.append(rng.integers(-1, count + 1, 900), [0, 510, 511, count - 1])
    for op in ("mean", "softmax"):
        check(backend, op, order, whole_numbers(rng, len(ids), 4), ids, count)


@on_gpus
@pytest.mark.parametrize("wide_counters", [False, True])
def test_the_first_valid_row_wins_when_all_equal_the_identity(backend, wide_counters, retune):
    retune(dtypes, INT32_COUNTER_LIMIT=-1 if wide_counters else 2**30)
    rng = np.random.default_rng(0)
    ids, row_indices = rng.choice(4, 9000, p=[0.01, 0.9, 0, 0.09]), rng.integers(0, 9, 9000)
    row_indices[:5000] = -1
    data = np.full((9, 4), -np.inf, "float32")
    check(backend, "max", "unsorted", data, ids, 4, rows=row_indices, return_indices=True)


@on_gpus
@pytest.mark.parametrize("width", [1, 32, 31])
@pytest.mark.parametrize("kind", VALUES)
def test_the_longest_segment_is_accurate(backend, width, kind):
    def is_single_launch(rows):
        specs = spec("float32", rows, width), spec("int64", rows), None, None
        params = Reduce("sum", "unsorted", 1, 0)
        return chosen(DEVICES[backend.device].props, REDUCE, params, *specs).name == "single_launch"

    rows = steps(is_single_launch, 1, 2**20)[0] - 1
    data = VALUES[kind](np.random.default_rng(0), (rows, width)).astype("float32")
    total = shoal.unsorted_segment_sum(backend.array(data), backend.array([0] * rows), 1)
    np.testing.assert_allclose(backend.numpy(total)[0], data.sum(0, float), TOLERANCE)


@on_gpus
@pytest.mark.parametrize("op", ["sum", "softmax"])
def test_neither_alignment_nor_the_run_changes_the_bits(backend, op):
    rng = np.random.default_rng(0)
    data, ids = rng.normal(size=(9000, 4)).astype("float32"), skewed(rng, 9000, 50)
    function, seen = getattr(shoal, f"unsorted_segment_{op}"), set()
    for layout in ("", "offset") * 2:
        result = function(*(Guarded(backend, x, layout).array for x in (data, ids)), 50)
        seen.add(backend.numpy(result).tobytes())
    assert len(seen) == 1


@pytest.mark.backends("emulator")
@pytest.mark.parametrize("position", [1, 510, 511, 512, 1500])
def test_one_offset_out_of_order_anywhere_is_rejected(backend, position):
    offsets = np.arange(1501) // 100 + 1
    offsets[position] = offsets[position - 1] - 1
    data = np.ones((20, 4), "float32")
    assert_rejected(backend, lambda _: shoal.segment_sum(data, offsets=offsets), "not decrease")


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("order", ["sorted", "unsorted", "offsets", "grouped"])
@pytest.mark.parametrize(("dtype", "width"), [("float16", 33), ("float32", 8), ("float64", 64)])
def test_few_rows_take_one_launch_and_no_workspace(arch, order, width, dtype):
    props, data = h100(arch), spec(dtype, 4000, width)
    ids = spec("int32", *{"offsets": [251], "grouped": [3, 4000]}.get(order, [4000]))
    for primitive, params, *specs in [
        (REDUCE, Reduce("sum", order, 250, 0), data, ids, None, None),
        (REDUCE, Reduce("max", order, 250, 0, dtypes.INT64), data, ids, None, None),
        (STATISTIC, Statistic("var", order, 250), data, ids),
        (NORMALIZE, Normalize("softmax", order, 250), data, ids, None),
        (NORMALIZE, Normalize("softmax_jvp", order, 250), data, ids, data),
    ]:
        algorithm = chosen(props, primitive, params, *specs)
        algorithm.run(kernels := Recorder(), 0, *[0] * (len(specs) + 1))
        assert (len(kernels), algorithm.workspace_bytes, algorithm.deterministic) == (1, 0, True)


@pytest.mark.parametrize(
    ("order", "rows", "width", "count", "name"),
    [
        ("unsorted", 60_000, 64, 4000, "single_launch"),
        ("unsorted", 60_000, 8, 4000, "atomics"),
        ("unsorted", 60_000, 64, 3, "atomics"),
        ("unsorted", 100, 64, 30_000, "single_launch"),
        ("unsorted", 100, 64, 60_000, "radix_sort+tiles"),  # float64 accumulators would be 30 MB
        ("sorted", 60_000, 64, 4000, "tiles"),
    ],
)
def test_where_other_algorithms_take_over(order, rows, width, count, name):
    specs = spec("float32", rows, width), spec("int64", rows), None, None
    assert chosen(h100(), REDUCE, Reduce("sum", order, count, 0), *specs).name == name
