"""Segment reductions of Dask arrays lose nothing at the borders between chunks."""

import dask.array as da
import ml_dtypes
import numpy as np
import pytest

import shoal
from shoal._dask.segment import tasks
from tests.dask.test_dask import compute
from tests.support.checks import as_tuple, assert_same, refused

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.frameworks("numpy", "cupy")]

f16, f32, f64, i64 = np.float16, np.float32, np.float64, np.int64
INF, NAN, TINY = np.inf, np.nan, 2.0**-140


def lazy(backend, array, chunks):
    return da.from_array(backend.array(array), chunks, name=False, asarray=False)


def answer(label, name, data, expected, ulps=0, **options):
    """All rows are of one segment, unless `options` say otherwise."""
    ids = np.zeros(len(options.get("rows", data)), "int64")
    arguments = {"data": data, "segment_ids": ids, "num_segments": len(as_tuple(expected)[0])}
    return pytest.param(name, arguments | options, expected, ulps, id=f"{name}-{label}")


SUM, MEAN, PROD, MAX = (f"segment_{op}" for op in ("sum", "mean", "prod", "max"))
VAR, STD, LSE = (f"segment_{op}" for op in ("var", "std", "logsumexp"))
ANSWERS = [
    answer("cancelling", SUM, f32([1e8, 1, -1e8]), f32([1])),
    answer("cancelling", f"unsorted_{SUM}", f32([1e8, 1, -1e8]), f32([1])),
    answer("large", MEAN, f32([3e38] * 3), f32([3e38])),
    answer("subnormal", SUM, f32([TINY] * 3), f32([3 * TINY])),
    answer("subnormal", MEAN, f32([TINY, 2 * TINY, 3 * TINY]), f32([2 * TINY])),
    answer("subnormal", MAX, f32([TINY, 0, 2 * TINY]), f32([2 * TINY])),
    answer("subnormal", PROD, f32([2.0**-70, 1, 2.0**-70]), f32([TINY])),
    answer("range", PROD, f32([1e30, 1e30, 1e-30, 1e-30]), f32([1]), 1),
    answer("range", f"unsorted_{PROD}", f32([1e30, 1e30, 1e-30, 1e-30]), f32([1]), 1),
    answer("range_64", PROD, f64([1e300, 1e300, 1e-300, 1e-300]), f64([1]), 2),
    answer("zero", PROD, f64([1e300, 1e300, 0]), f64([0])),
    answer("overflow", PROD, f64([1e300, 1e300, -1]), f64([-INF, 1])),
    answer("zero_times_infinity", PROD, f64([INF, 1, 0]), f64([NAN])),
    answer("widens", SUM, np.uint8([200, 100, 200]), np.uint64([500])),
    answer("widens", PROD, np.int8([-100, 100, 100]), i64([-(10**6)])),
    answer("exact", SUM, i64([2**60, 1, 2]), i64([2**60 + 3])),
    answer("bools", SUM, np.array([True, True, True]), i64([3])),
    answer("wider_dtype", SUM, f32([2**24, 1, 2]), f64([2**24 + 3]), dtype="float64"),
    answer("float_dtype", SUM, np.int8([100, 100, 1]), f32([201]), dtype="float32"),
    answer("large_weight", SUM, f16([1e-3]), f16([100.06]), weights=f32([1e5])),
    answer("listed_weights", SUM, f32([1, 0, -1]), f32([2.0**-30]), weights=[1 + 2.0**-30, 0, 1]),
    answer("weights", f"unsorted_{MEAN}", f64([10, 20]), f64([17.5]), weights=f64([1, 3])),
    answer("no_weight", MEAN, f32([1, 2, 4]), f32([0]), weights=f32([1, 1, -2])),
    answer("no_weight_in_a_chunk", MEAN, f32([1, 2, 4]), f32([3]), weights=f32([1, -1, 1])),
    answer(
        "fine_weights",
        MAX,
        f32([1, 1, 1]),
        (f32([1]), i64([2])),
        weights=f64([1, 1, 1 + 2.0**-30]),
        return_indices=True,
    ),
    answer("row_outside", MAX, f32([-1, -2]), f32([-1]), rows=i64([0, -1])),
    answer("row_outside", MEAN, f32([2, 4]), f32([4]), rows=i64([1, -1])),
    answer("only_rows_outside", MAX, f32([1]), f32([7]), rows=i64([1, -1, 2]), fill_value=7),
    answer("weight_outside", MEAN, f32([6]), f32([6]), rows=i64([0, 1]), weights=f32([2, NAN])),
    answer(
        "any_order", SUM, f32([1, 2, 4, 8, 16]), f32([18, 0, 9]), segment_ids=i64([2, 0, -1, 2, 0])
    ),
    answer("wild_ids", SUM, f32([1, 2, 4]), f32([0, 2]), segment_ids=i64([-(2**63), 1, 2**63 - 1])),
    answer("unsigned_ids", SUM, f32([1, 2, 4]), f32([4, 2]), segment_ids=np.uint64([2**63, 1, 0])),
    answer("integers", MEAN, i64([2**62, 2**62, 2**62]), f64([2**62])),
    answer("all_missing", SUM, f32([NAN, NAN]), f32([7]), skip_nan=True, fill_value=7),
    answer("some_missing", SUM, f32([NAN, NAN, 1]), f32([1]), skip_nan=True, fill_value=7),
    answer("opposite_infinities", MEAN, f32([INF, NAN, -INF, 1]), f32([NAN]), skip_nan=True),
    answer("exact", VAR, f64([1, 2, 3, 4]), f64([1.25])),
    answer("large_mean", VAR, f64([0, 2, 4, 8]) + 1e16, f64([8.75]), 1),
    answer("large_mean", VAR, f32([0, 1, 2, 4]) + 2**23, f32([2.1875])),
    answer("constant", VAR, f64([0.1] * 7), f64([0])),
    answer("huge", STD, f64([3, 1, 3, 1]) * 2.0**900, f64([2.0**900]), 2),
    answer("sum_overflows", STD, f64([0, -1, -1, 0]) * 2.0**1023, f64([2.0**1022]), 4),
    answer("range_overflows", STD, f64([1, -1, -1, 1]) * 2.0**1023, f64([2.0**1023])),
    answer("tiny", STD, f64([3, 1, 3, 1]) * 2.0**-900, f64([2.0**-900]), 2),
    answer("huge", STD, f32([3e38, -3e38, 3e38, -3e38]), f32([3e38])),
    answer("subnormal", STD, f32([3, 1, 3, 1]) * TINY, f32([TINY])),
    answer("a_chunk_overflows", VAR, f64([1, -1, *[0] * 6]) * 2.0**512, f64([2.0**1022]), 4),
    answer("infinity", VAR, f64([1, 2, INF]), f64([NAN, 0])),
    answer("infinity", VAR, f32([-INF, NAN, 1]), f32([NAN, NAN]), skip_nan=True),
    answer(
        "no_freedom", VAR, f64([1, NAN, 2]), f64([7]), correction=2, skip_nan=True, fill_value=7
    ),
    answer("large", LSE, f64([1000, 1000, 1000]), f64([1000 + np.log(3)]), 1),
    answer("masked", LSE, f32([-INF, -INF, -INF]), f32([-INF, 7]), fill_value=7),
    answer("infinities", LSE, f32([INF, -INF, INF]), f32([INF])),
    answer("nan", LSE, f32([INF, 1, NAN]), f32([NAN])),
]


@pytest.mark.every_case
@pytest.mark.parametrize(("name", "arguments", "expected", "ulps"), ANSWERS)
def test_known_answers(backend, name, arguments, expected, ulps):
    for size in (1, 2, -1):
        given = {
            key: lazy(backend, value, -1 if key == "data" and "rows" in arguments else size)
            for key, value in arguments.items()
            if isinstance(value, np.ndarray)
        }
        results = compute(*as_tuple(getattr(shoal, name)(**arguments | given)))
        for got, wanted in zip(results, as_tuple(expected), strict=True):
            assert_same(backend.numpy(got), wanted, ulps)


@pytest.mark.backends("cpu")
def test_weights_are_not_rounded_to_bfloat16(backend):
    data = lazy(backend, np.array([1000, -1000], ml_dtypes.bfloat16), 1)
    total = shoal.segment_sum(data, [0, 0], weights=lazy(backend, f32([0.5005, 0.4995]), 1))
    assert_same(*compute(total), np.ones(1, ml_dtypes.bfloat16))


@pytest.mark.backends("cpu")
def test_a_product_of_more_chunks_than_float64_has_exponents(backend):
    """The mantissas of these factors, which are 1.998, would overflow if only multiplied."""
    factors = lazy(backend, np.full(1100, 0.999), 1)
    (product,) = compute(shoal.segment_prod(factors, offsets=[0, 1100]))
    assert_same(product, f64([0.999**1100]), 1100)


def test_partial_results_of_sorted_ids_span_only_their_segments(backend, monkeypatch):
    """Skipped rows do not widen a partial result."""
    lengths, merge = [], tasks.merge

    def measured(problem, parts):
        lengths.extend(len(part.segments) for part in parts)
        return merge(problem, parts)

    monkeypatch.setattr(tasks, "merge", measured)
    ids = lazy(backend, i64([0, 1, 1, 500, -1, 502, 998, 1000, 999]), 3)
    (sums,) = compute(shoal.segment_sum(lazy(backend, np.ones(9, "float32"), 3), ids, 1000))
    assert (lengths, backend.numpy(sums).sum()) == ([2, 3, 2], 7)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("name", ["data", "segment_ids", "weights"])
def test_floats_in_an_array_that_declares_integers_raise(backend, name):
    given = dict.fromkeys(("data", "segment_ids", "weights"), da.zeros(4, dtype="int64", chunks=2))
    given[name] = given[name].map_blocks(lambda chunk: chunk + 0.5, dtype="int64")
    with refused(shoal.UnsupportedError, "segment_sum", f"a chunk of {name}", "float64"):
        compute(shoal.segment_sum(**given, num_segments=1))
