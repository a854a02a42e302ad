"""The GPU's sorts and selections inside segments, on both sides of their thresholds."""

import numpy as np
import pytest

import shoal
from shoal._core import dtypes
from shoal._ops.segment_sort.cuda import tuning
from shoal._ops.sort.cuda import tuning as sort_tuning
from tests.cases.segment_sort.reference import ARGSORT, MEDIAN, QUANTILE, RANK, SORT, TOPK
from tests.cases.sort.inputs import keys
from tests.support.assertions import assert_rejected
from tests.support.checks import assert_matches

pytestmark = pytest.mark.backends("emulator", "cuda")
TILE = tuning.SORT_THREADS * tuning.SORT_ITEMS
CALLS = {
    "sort": (SORT, {"descending": True}),
    "argsort": (ARGSORT, {}),
    "topk": (TOPK, {"k": 10}),
    "quantiles": (QUANTILE, {"q": [0, 0.5, 0.501, 1]}),
    "rank": (RANK, {"method": "dense"}),
}
calls = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def check(backend, call, **arguments):
    operation, options = call
    arguments |= options
    assert_matches(backend, operation(**backend.arrays(arguments)), operation, arguments)


def segments(rng, lengths, kinds, dtype="float32"):
    """Return segments of these lengths, whose values are of each kind in turn."""
    parts = [keys(rng, kinds[at % len(kinds)], [n], dtype) for at, n in enumerate(lengths)]
    return {"data": np.concatenate(parts), "offsets": np.cumsum([0, *lengths])}


@calls
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_lengths_around_each_change_of_kernel(backend, call, dtype):
    rng = np.random.default_rng(0)
    lengths = [2**bits + more for bits in range(15) for more in (-1, 0, 1)]
    kinds = "distinct", "close", "ties", "bits", "constant"
    check(backend, call, **segments(rng, rng.permutation(lengths), kinds, dtype))


@calls
@pytest.mark.parametrize("mean", [0.01, 1, 4, 20, 150])
def test_blocks_that_are_full_of_short_segments(backend, call, mean):
    rng = np.random.default_rng(0)
    offsets = np.cumsum(rng.poisson(mean, int(9000 / (mean + 1))))
    data = keys(rng, "close", [offsets[-1] + 5], "float32")
    check(backend, call, data=data, offsets=offsets)


@pytest.mark.parametrize("length", [5, 17, 33, 65, 129, 257, 513, 1025])
def test_a_bin_holds_as_many_of_its_shortest_segments_as_fit(backend, length):
    rng = np.random.default_rng(length)
    check(backend, CALLS["sort"], **segments(rng, [length] * (TILE // length + 9), ["distinct"]))


@calls
@pytest.mark.parametrize("offsets", [[0, 8], [2, 3, 3, 6, 40, 41], [1, 1100, 1107]])
def test_a_block_takes_several_short_columns(backend, call, offsets):
    num_rows = offsets[-1] + offsets[0]
    data = keys(np.random.default_rng(0), "close", (num_rows, 14_000 // num_rows), "float32")
    check(backend, call, data=data, offsets=np.array(offsets))


@pytest.mark.parametrize("k", [1, tuning.MAX_SELECTED_K, tuning.MAX_SELECTED_K + 1])
@pytest.mark.parametrize("kind", ["distinct", "ties"])
def test_a_top_k_tree_of_several_levels(backend, k, kind):
    lengths = [3, (TILE // tuning.MAX_SELECTED_K) * TILE + 7, 2 * TILE]
    check(backend, (TOPK, {"k": k}), **segments(np.random.default_rng(k), lengths, [kind]))


def test_a_median_between_two_long_runs_of_ties(backend):
    data = np.random.default_rng(0).permutation(np.repeat(np.float32([-3, 8]), 2 * TILE))
    check(backend, (MEDIAN, {}), data=data, offsets=np.array([0, len(data)]))


def test_one_nan_in_a_long_segment(backend):
    arguments = segments(np.random.default_rng(0), [3 * TILE + 1, TILE + 1, TILE], ["distinct"])
    arguments["data"][[TILE + 5, -1]] = np.nan
    check(backend, CALLS["quantiles"], **arguments)


@pytest.mark.parametrize("count", [tuning.MAX_SELECTED_QUANTILES + more for more in (0, 1, 9)])
def test_many_quantiles(backend, count):
    rng = np.random.default_rng(count)
    arguments = segments(rng, [0, 7, 2000, TILE + 9], ["distinct", "ties"])
    check(backend, (QUANTILE, {"q": rng.random(count).tolist()}), **arguments)


@calls
@pytest.mark.parametrize("columns", [(), (3,)])
@pytest.mark.parametrize("layout", ["sorted", "padded", "one_swap", "shuffled"])
def test_ids_that_are_sorted_only_if_they_need_it(backend, retune, call, columns, layout):
    retune(sort_tuning, COUNTING_LENGTH=0)
    rng = np.random.default_rng(0)
    ids = np.repeat([0, 1, 3, 4, 700], [20, TILE + 1, 1500, 3, 40])
    if layout == "padded":
        ids[-9:] = -1
    if layout == "one_swap":
        ids[-1] = 699
    if layout == "shuffled":
        rng.shuffle(ids)
    data = keys(rng, "close", (len(ids), *columns), "float32")
    check(backend, call, data=data, segment_ids=ids, num_segments=702)


@pytest.mark.parametrize("name", ["sort", "quantiles"])
def test_64_bit_positions(backend, monkeypatch, name):
    monkeypatch.setattr(dtypes, "INT32_COUNTER_LIMIT", 0)
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat([0, 1, 2], [TILE + 1, 30, 1500]))
    data = keys(rng, "close", [len(ids)], "float32")
    check(backend, CALLS[name], data=data, segment_ids=ids, num_segments=3)


@pytest.mark.parametrize(
    "offsets", [[0, 9, 4, 30_000], [30_000, 0], [0, 30_000] * 3000, [0, 1500] * 3000]
)
def test_offsets_that_decrease_overrun_no_list(backend, offsets):
    def call(backend):
        data = backend.array(np.zeros(30_000, "float32"))
        return shoal.segment_argsort(data, offsets=backend.array(offsets))

    assert_rejected(backend, call, "offsets must not decrease")


@pytest.mark.large
@pytest.mark.backends("cuda")
def test_over_2_to_the_31_rows(backend):
    """A long segment with 256 values in descending order, over and over, and then a short one."""
    repeats, arange = 2**23 + 1, backend.library.arange
    data = arange(255, -1, -1, dtype=backend.library.uint8, device=backend.device)
    data, length = data.repeat(repeats + 1), 256 * repeats
    offsets = backend.array([0, length, length + 256])
    assert shoal.segment_median(data, offsets=offsets).tolist() == [127.5, 127.5]
    top = shoal.segment_topk(data, 2, offsets=offsets).indices
    assert top.tolist() == [[0, 256], [length, length + 1]]
    rows = shoal.segment_argsort(data, offsets=offsets)
    assert rows[length:].tolist() == list(range(length + 255, length - 1, -1))
    starts = arange(255, length, 256, device=backend.device)
    for rank, positions in enumerate(rows[:length].view(256, repeats)):
        assert (positions == starts - rank).all()
