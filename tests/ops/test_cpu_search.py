"""The CPU's search, with vectors that span slices and threads that split them."""

import numpy as np
import pytest

import shoal
from shoal._ops.search.cpu import MAX_COUNTED
from shoal._runtime.cpu import queue
from tests.cases.search.reference import SEARCHSORTED
from tests.support.checks import refused

pytestmark = pytest.mark.backends("cpu")

PAIRS = [
    ("float32", "float32", "left"),
    ("float16", "float64", "right"),
    ("int64", "uint64", "left"),
    ("uint32", "int8", "right"),
    ("bool", "float16", "left"),
]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(queue, "BYTES_PER_THREAD", 1)
    with shoal.options(threads=3):
        yield


def draw(rng, shape, dtype):
    """Return values with many duplicates, and with the extremes of the dtype."""
    if np.dtype(dtype).kind == "f":
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], dtype)
    else:
        special = np.array([0, -1, 2**63 - 1, -(2**63), 2**53 + 1]).astype(dtype)
    usual = rng.integers(-99, 99, shape).astype(dtype)
    return np.where(rng.random(shape) < 0.2, rng.choice(special, shape), usual)


def reference(seqs, queries, side):
    return SEARCHSORTED.reference(seqs, queries, side)


@pytest.mark.parametrize(("element", "query", "side"), PAIRS)
def test_positions_are_the_references(element, query, side):
    rng = np.random.default_rng(0)
    for length in (0, 1, 2, 3, MAX_COUNTED, 127, 128, 5000):
        for slices, count in ((1, 1), (1, 700), (70, 1), (50, 3), (3, 100)):
            seqs = np.sort(draw(rng, (slices, length), element))
            queries = draw(rng, (slices, count), query)
            found = shoal.searchsorted(seqs, queries, side)
            np.testing.assert_array_equal(found, reference(seqs, queries, side))


def test_every_position_is_reached():
    for length in (*range(300), 4096, 70001):
        found = shoal.searchsorted(np.arange(length), np.arange(length + 1))
        np.testing.assert_array_equal(found, np.arange(length + 1))


def test_a_sorter_orders_each_slice():
    rng = np.random.default_rng(0)
    seqs, queries = draw(rng, (9, 200), "float32"), draw(rng, (9, 30), "float32")
    found = shoal.searchsorted(seqs, queries, sorter=np.argsort(seqs))
    np.testing.assert_array_equal(found, reference(np.sort(seqs), queries, "left"))
    sorter = np.argsort(seqs)
    sorter[4, 3:] = 2**40
    with refused(shoal.InvalidProblemError, "searchsorted", f"sorter[4, 3] is {2**40}"):
        shoal.searchsorted(seqs, queries, sorter=sorter)
