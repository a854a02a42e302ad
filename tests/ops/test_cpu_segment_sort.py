"""The CPU's sorts inside segments, on both sides of their thresholds and on several threads."""

import numpy as np
import pytest

import shoal
from shoal._ops.segment_sort.cpu import tuning
from shoal._ops.sort.cpu import tuning as sort_tuning
from shoal._runtime.cpu import queue
from shoal._runtime.cpu.tuning import LANES
from tests.cases.segment_sort.reference import (
    ARGSORT,
    MEDIAN,
    QUANTILE,
    RANK,
    RANK_METHODS,
    SORT,
    TOPK,
)
from tests.cases.sort.inputs import KINDS, keys
from tests.support.checks import assert_matches

pytestmark = pytest.mark.backends("cpu")

SHORT = 1000  # the most rows of a segment that one thread sorts
NETWORK, BLOCK = sort_tuning.NETWORK_PAIRS, tuning.BLOCK_RANKS
EDGES = 1, LANES, NETWORK // 2, NETWORK, sort_tuning.MIN_BLOCKS * sort_tuning.BLOCK_LANES, SHORT
LENGTHS = [*(edge + step for edge in EDGES for step in (-1, 0, 1)), BLOCK, 3 * BLOCK + 1]
# One dtype whose keys need no pairs, one whose keys fit a pair, and one whose keys do not.
WIDTHS = pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])


@pytest.fixture(autouse=True)
def small_thresholds(retune):
    """Lower the thresholds, so that short inputs reach every kernel and every thread."""
    retune(queue, BYTES_PER_THREAD=1)
    retune(tuning, BATCH_ELEMENTS=256, MIN_LONG_ROWS=SHORT, MAX_SHORT_ROWS=SHORT)


def problem(kind, dtype="float32", row=(), lengths=LENGTHS, shuffled=False):
    """Segments of these lengths in a random order, with some skipped rows."""
    rng = np.random.default_rng(0)
    lengths = rng.permutation(lengths)
    data = keys(rng, kind, (lengths.sum() + 5, *row), dtype)
    if not shuffled:
        return {"data": data, "offsets": np.cumsum([2, *lengths])}
    ids = rng.permutation(np.repeat(range(-1, len(lengths)), [5, *lengths]))
    return {"data": data, "segment_ids": ids, "num_segments": len(lengths)}


def check(backend, operation, arguments, threads=3, **options):
    with shoal.options(threads=threads):
        result = operation(**backend.arrays(arguments), **options)
    assert_matches(backend, result, operation, arguments | options)


def check_every_function(backend, arguments, threads=3):
    check(backend, SORT, arguments, threads)
    check(backend, TOPK, arguments, threads, k=20, fill_value=3)
    check(backend, RANK, arguments, threads, method="dense")
    check(backend, QUANTILE, arguments, threads, q=(0.7, 0.1))


@WIDTHS
def test_sort(backend, dtype):
    for kind in (*KINDS, "mixed"):
        arguments = problem(kind, dtype)
        check(backend, SORT, arguments)
        check(backend, ARGSORT, arguments, descending=True)


def test_a_long_segment_with_int32_indices_is_sorted_in_the_scratch(backend):
    check(backend, SORT, problem("mixed"), index_dtype="int32")


@WIDTHS
def test_topk(backend, dtype):
    few = sort_tuning.MAX_SELECTION_SORT_RANKS
    most = max(LENGTHS) // (sort_tuning.MIN_BLOCKS_PER_RANK * sort_tuning.BLOCK_LANES)
    for kind in ("mixed", "ties", "close", "ascending"):
        arguments = problem(kind, dtype)
        for k in (1, few, few + 1, most, most + 1, 2 * BLOCK + 1):
            check(backend, TOPK, arguments, k=k, largest=k % 2 == 0, fill_value=3)


@pytest.mark.parametrize("method", RANK_METHODS)
def test_runs_of_ties_that_cross_the_blocks_of_threads(backend, method):
    for kind in ("ties", "constant", "specials", "distinct"):
        check(backend, RANK, problem(kind, row=(2,)), threads=4, method=method)


@WIDTHS
def test_quantiles_selected_one_at_a_time_and_together(backend, dtype):
    limits = tuning.MAX_LONG_SELECTIONS, tuning.MAX_SHORT_SELECTIONS
    rng = np.random.default_rng(0)
    for kind in ("distinct", "close", "ties", "ascending", "bits"):
        arguments = problem(kind, dtype)
        for count in (1, *limits, *(limit + 1 for limit in limits)):
            check(backend, QUANTILE, arguments, q=rng.random(count).tolist())
        check(backend, QUANTILE, arguments, q=[0.5, 0.501, 0.5])


def test_quantiles_of_keys_that_differ_only_in_the_bits_that_a_pair_drops(backend):
    arguments = problem("close", "float64")
    arguments["data"][::3] *= -1e200
    check(backend, QUANTILE, arguments, q=[0.1, 0.2, 0.4, 0.5, 0.9], method="lower")


def test_nan_spoils_only_its_own_column_of_a_long_segment(backend):
    arguments = problem("distinct", row=(2,), lengths=[2 * SHORT] * 2)
    arguments["data"][-4, 1] = np.nan
    check(backend, MEDIAN, arguments)


@pytest.mark.parametrize("columns", [1, 3, tuning.MAX_TILE_COLUMNS + 1])
@pytest.mark.parametrize("shuffled", [False, True])
def test_columns_and_shuffled_ids(backend, columns, shuffled):
    check_every_function(backend, problem("distinct", row=(columns,), shuffled=shuffled))


@pytest.mark.parametrize("threads", [1, 2, 64])
@pytest.mark.parametrize(
    "lengths",
    [[SHORT], [SHORT + 1] * 3, [1] * 1500, [0] * 3000 + [SHORT + 1, 2], [0] * 600],
    ids=["one_short", "only_long", "singles", "mostly_empty", "all_empty"],
)
def test_any_skew_on_any_number_of_threads(backend, lengths, threads):
    check_every_function(backend, problem("ties", row=(2,), lengths=lengths), threads)


def test_scratch_with_room_for_fewer_threads_than_there_are(backend, retune):
    retune(tuning, MAX_SCRATCH_ELEMENTS=1)
    check_every_function(backend, problem("distinct", row=(40,), lengths=[SHORT, 7]), threads=64)


@pytest.mark.frameworks("torch")
def test_gradient_of_quantiles_of_long_segments(backend):
    arguments = problem("distinct", row=(2,), shuffled=True) | {"q": (0.9, 0.25, 0.25)}
    given = backend.arrays(arguments)
    leaf = given["data"].requires_grad_()
    with shoal.options(threads=3):
        result = QUANTILE(**given)
        result.sum().backward()
    expected = QUANTILE.derivatives["data"].vjp(np.ones(result.shape), **arguments)
    np.testing.assert_allclose(backend.numpy(leaf.grad), expected, 1e-6, 1e-7)
