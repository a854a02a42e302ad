"""However Dask arrays are chunked, their results equal those of the same arrays in memory."""

import itertools

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest

import shoal
from shoal._core.options import current_options
from shoal._ops.histogram import counting
from tests.cases import rows
from tests.support.checks import as_tuple, assert_same, bits, refused

pytestmark = pytest.mark.backends("cpu")

OFFERED = {
    *("histogram", "histogramdd", "bincount", "searchsorted", "unique"),
    *("sort", "argsort", "kthvalue", "topk"),
    *(name for name in shoal.__all__ if "segment_" in name and "attention" not in name),
}
N, SEGMENTS, UNIT = 60, 9, (0, 1)
NAN = np.nan


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("a call computed something")


@pytest.fixture(autouse=True)
def _only_compute_computes():
    with dask.config.set(scheduler=refuse_to_compute):
        yield


def compute(*arrays):
    return dask.compute(*arrays, scheduler="sync")


def flat(result):
    """Return the arrays of a result, with any list of edges flattened."""
    return list(dask.core.flatten(list(as_tuple(result))))


def cut(rng, array, whole=()):
    """Split all axes but `whole` unevenly. One chunk along the first of them is empty."""
    chunks, empty = [], 1
    for axis, size in enumerate(array.shape):
        borders = []
        if axis not in whole and axis - array.ndim not in whole:
            borders = rng.integers(0, size + 1, 5 if size > 8 else 1).tolist()
            borders, empty = borders + borders[:empty], 0
        chunks.append(tuple(np.diff([0, *sorted(borders), size]).tolist()))
    return da.from_array(array, tuple(chunks), name=False, asarray=False)


def chunked(rng, name, arguments):
    """Chunk each array differently, except along axes that the function needs whole."""
    whole = {"data": [0]} if "rows" in arguments else {}
    if name in ("sort", "argsort", "kthvalue"):
        whole["x"] = [arguments.get("axis", -1)]

    def convert(key, value):
        if isinstance(value, list):
            return [convert(key, each) for each in value]
        is_array = hasattr(value, "strides") and not isinstance(value, np.generic)
        return cut(rng, value, whole.get(key, ())) if is_array else value

    return {key: convert(key, value) for key, value in arguments.items()}


def assert_gives(lazy, expected, ulps=0, fetch=lambda array: array):
    """`lazy` describes the expected arrays before it is computed, and equals them after."""
    lazy, expected = flat(lazy), flat(expected)
    for promised, got, wanted in zip(lazy, compute(*lazy), expected, strict=True):
        assert isinstance(promised, da.Array)
        assert type(promised._meta) is type(got)
        assert promised.dtype == wanted.dtype
        for size, needed in zip(promised.shape, wanted.shape, strict=True):
            assert np.isnan(size) or size == needed
        got = fetch(got)
        assert_same(*((got, wanted) if ulps else (bits(got), bits(wanted))), ulps)


def cases():
    """Make calls on small whole numbers and quarters, so that only means and products round."""
    rng = np.random.default_rng(0)

    def ties(*shape):
        return rng.choice(np.array([-2, -0.0, 0, 1, 3, 3, NAN], "float32"), shape)

    def quarters(*shape):
        return (rng.integers(-1, 6, shape) / 4).astype("float32")

    ids = rng.choice([-3, -1, 0, 1, 1, 1, 1, 4, 5, 7, SEGMENTS, 2**32 + 1], N)
    factors = rng.choice(np.array([0.5, 1, 1.5, -2], "float32"), (N, 3))
    members = {
        "unsorted": {"segment_ids": ids, "num_segments": SEGMENTS},
        "sorted": {"segment_ids": np.sort(ids), "num_segments": SEGMENTS},
        "offsets": {"offsets": np.array([4, 4, 5, 31, 31, 40, 52, 52])},
    }
    # Merging is the same for any order, and each further pair costs seconds of compilation.
    pairs = [
        *itertools.product(members, ["sum", "mean"]),
        *(("sorted", "max"), ("offsets", "max"), ("unsorted", "min"), ("unsorted", "prod")),
    ]
    for order, op in pairs:
        name = f"{'unsorted_' * (order == 'unsorted')}segment_{op}"
        extremum = {"data": ties(N, 3), "return_indices": True, "fill_value": -7}
        yield (
            name,
            order,
            members[order] | (extremum if op in ("max", "min") else {"data": factors}),
        )
    fused = {"data": quarters(7, 3), "rows": rng.integers(-1, 8, N), "weights": quarters(N, 1)}
    yield "segment_mean", "fused", members["sorted"] | fused
    yield "segment_sum", "wild_offsets", {"data": factors, "offsets": np.array([-2, -9, 8, 99, 70])}
    yield "segment_sum", "no_rows", {"data": factors[:0], "segment_ids": ids[:0], "num_segments": 3}
    yield "segment_sum", "no_segments", members["sorted"] | {"data": factors, "num_segments": 0}
    yield "segment_max", "negative", members["offsets"] | {"data": -1 - quarters(N) ** 2}
    small = members["unsorted"] | {"data": rng.integers(-128, 128, N).astype("int8")}
    yield "unsorted_segment_sum", "widening", small
    yield "unsorted_segment_sum", "wrapping", small | {"dtype": "int8"}
    extremum = {"data": ties(N, 3), "return_indices": True}
    yield "segment_max", "any_order", members["unsorted"] | extremum
    yield "segment_mean", "any_order", members["unsorted"] | {"data": factors}
    heads = {"data": quarters(N, 2, 3), "weights": quarters(N, 2)}
    yield "unsorted_segment_mean", "heads", members["unsorted"] | heads

    x, bins = quarters(N), {"bins": 10, "range": UNIT}
    yield "histogram", "equal", bins | {"x": quarters(N, 3)}
    yield "histogram", "scalar", bins | {"x": np.array(0.3, "float32")}
    yield "histogram", "axis", bins | {"x": quarters(N, 3), "axis": 0, "density": True}
    yield "histogram", "edges", {"x": x, "bins": np.array([0, 0.3, 0.5, 1]), "weights": quarters(N)}
    bins = {"bins": [3, [0, 0.25, 1]], "range": [UNIT, None]}
    yield "histogramdd", "rows", bins | {"sample": quarters(N, 2), "density": True}
    yield "histogramdd", "columns", bins | {"sample": [x, quarters(N)], "weights": quarters(N)}
    yield "bincount", "counts", {"x": ids, "length": SEGMENTS}
    yield "bincount", "weights", {"x": ids, "weights": x, "length": SEGMENTS}

    table = ties(20)
    yield "searchsorted", "table", {"sorted_seq": np.sort(table), "values": ties(N, 3)}
    sorter = {"sorter": np.argsort(table), "side": "right", "index_dtype": "int32"}
    yield "searchsorted", "sorter", sorter | {"sorted_seq": table, "values": ties(N)}
    yield "searchsorted", "rows", {"sorted_seq": np.sort(ties(12, 9)), "values": ties(12, 10)}
    yield "sort", "descending", {"x": ties(12, 10), "descending": True}
    yield "argsort", "axis", {"x": ties(12, 10), "axis": 0}
    yield "kthvalue", "rows", {"x": ties(12, 10), "k": 4}
    yield "topk", "beyond_a_chunk", {"x": ties(N), "k": 25}
    yield "topk", "least", {"x": ties(N, 3), "k": 5, "axis": 0, "largest": False}
    yield "topk", "none", {"x": ties(N), "k": 0}
    both = {"return_index": True, "return_counts": True}
    yield "unique", "values", {"x": ties(N)}
    yield "unique", "counts", {"x": ties(N), "return_counts": True}
    yield "unique", "tiles", both | {"x": ties(12, 10)}
    yield "unique", "cut_short", both | {"x": ties(N), "size": 3}
    yield "unique", "padded", both | {"x": ties(N), "size": 8, "fill_value": 9}
    yield "unique", "columns", both | {"x": ties(2, N), "axis": 1}


CASES = [pytest.param(name, given, id=f"{name}-{label}") for name, label, given in cases()]


def ulps_of(name):
    return {"mean": 1, "prod": 8}.get(name.rpartition("_")[2], 0)


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_any_chunks_give_the_result_in_memory(name, arguments):
    function = getattr(shoal, name)
    expected = function(**arguments)
    for seed in range(3):
        lazy = function(**chunked(np.random.default_rng(seed), name, arguments))
        assert getattr(lazy, "_fields", None) == getattr(expected, "_fields", None)
        assert_gives(lazy, expected, ulps_of(name))


@pytest.mark.backends("cuda")
@pytest.mark.frameworks("cupy")
@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_cupy_chunks_give_cupy_results(backend, name, arguments):
    function = getattr(shoal, name)
    lazy = function(**chunked(np.random.default_rng(0), name, backend.arrays(arguments)))
    assert_gives(lazy, function(**arguments), max(ulps_of(name), 2), backend.numpy)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [case for case in CASES if sum(hasattr(v, "strides") for v in case.values[1].values()) > 1],
)
def test_one_dask_array_among_arrays_in_memory(name, arguments):
    function = getattr(shoal, name)
    expected = function(**arguments)
    for key, value in chunked(np.random.default_rng(3), name, arguments).items():
        if isinstance(value, da.Array):
            assert_gives(function(**arguments | {key: value}), expected, ulps_of(name))


def needs_values(failure):
    """Return whether only the values show the fault, or an omitted size would be refused first."""
    labels = ("infer_", "huge_", "without_range", "falling_edges", "density", "infinite_range")
    return any(label in failure.label for label in labels)


FAILURES = [
    failure
    for failure in rows("FAILURES")
    if failure.operation.name in OFFERED
    and "grouped" not in failure.arguments
    and any(type(value) is np.ndarray for value in failure.arguments.values())
    and not needs_values(failure)
]


@pytest.mark.parametrize("failure", FAILURES, ids=lambda failure: failure.id)
def test_the_call_refuses_what_it_refuses_in_memory(failure):
    name = failure.operation.name
    given = chunked(np.random.default_rng(0), name, failure.arguments)
    if "segment_ids" in given and "num_segments" not in given:  # It is read from ids in memory.
        given["segment_ids"] = failure.arguments["segment_ids"]
    with refused(failure.error, name, *failure.words):
        failure.operation(**given)


X = da.from_array(np.arange(12, dtype="float32"), 5)
IDS = da.from_array(np.arange(12) // 4, 7)
SOME, SOME_IDS = X[X % 5 > 0], IDS.rechunk(5)[X % 5 > 0]
Invalid, Unsupported = shoal.InvalidProblemError, shoal.UnsupportedError


@pytest.mark.parametrize(
    ("name", "args", "options", "error", "remedy"),
    [
        ("histogram", [X], {}, Invalid, "pass range"),
        ("histogramdd", [[X, X]], {"range": [UNIT, None]}, Invalid, "range[1]"),
        ("bincount", [IDS], {}, Invalid, "pass length"),
        ("segment_sum", [X, IDS], {}, Invalid, "pass num_segments"),
        ("segment_sum", [X, IDS, IDS.max() + 1], {}, Unsupported, "dask.compute"),
        ("topk", [X, IDS.max()], {}, Unsupported, "dask.compute"),
        ("kthvalue", [X, IDS.max()], {}, Unsupported, "dask.compute"),
        ("histogram", [X, 3, (X.min(), X.max())], {}, Unsupported, "dask.compute"),
        ("histogram", [X, IDS.max(), UNIT], {}, Unsupported, "dask.compute"),
        ("histogram", [X, [0, X.max()]], {}, Unsupported, "dask.compute"),
        ("histogram", [X, 3, UNIT], {"density": "no"}, Unsupported, "True or False"),
        ("sort", [X], {}, Unsupported, "x.rechunk({0: -1})"),
        ("unique", [X], {"return_inverse": True}, Unsupported, "searchsorted"),
        ("segment_sum", [X, IDS, 3], {"rows": IDS}, Unsupported, "data.rechunk({0: -1})"),
        ("segment_sum", [X], {"offsets": [0, 5, 4]}, Invalid, "offsets[2] is 4, after 5"),
        ("segment_sum", [SOME], {"offsets": [0, 5]}, Invalid, "compute_chunk_sizes"),
        ("segment_max", [SOME, SOME_IDS, 3], {"return_indices": True}, Invalid, "chunk_sizes"),
        ("unsorted_segment_sum", [SOME, IDS, 3], {}, Invalid, "compute_chunk_sizes"),
        ("histogram", [SOME, 3, UNIT], {"weights": X}, Invalid, "compute_chunk_sizes"),
        ("topk", [SOME, 1], {}, Invalid, "compute_chunk_sizes"),
        ("unique", [SOME], {"return_index": True}, Invalid, "compute_chunk_sizes"),
        ("segment_softmax", [X, IDS, 3], {}, Unsupported, "map_blocks"),
        ("unique_consecutive", [X], {}, Unsupported, "compute()"),
        ("group", [IDS, 3], {}, Unsupported, "unsorted_segment_sum"),
        ("gather", [X, 0, IDS], {}, Unsupported, "dask.array.take"),
        ("scatter_add", [X, 0, IDS, X], {}, Unsupported, "unsorted_segment_sum"),
        ("topk", [da.ma.masked_less(X, 3), 1], {}, Unsupported, "MaskedArray"),
    ],
)
def test_a_refusal_says_what_to_do(name, args, options, error, remedy):
    with refused(error, name, remedy):
        getattr(shoal, name)(*args, **options)


def test_groups_are_refused():
    groups = shoal.group(np.arange(12) // 4, 3)
    with refused(Unsupported, "segment_sum", "Groups", "pass the ids"):
        shoal.segment_sum(X, groups)


def test_chunks_of_other_frameworks_are_refused():
    import jax.numpy as jnp

    with refused(Unsupported, "topk", "JAX", "NumPy or CuPy"):
        shoal.topk(X.map_blocks(jnp.asarray, meta=jnp.zeros(0)), 1)


def test_chunks_of_unknown_size_work_where_no_position_is_needed():
    x, ids = compute(SOME, SOME_IDS)
    for call in (
        lambda x, ids: shoal.histogram(x, 4, (0, 12), weights=x),
        lambda x, ids: shoal.histogramdd([x, x], 2, [(0, 12)] * 2),
        lambda x, ids: shoal.bincount(ids, x, length=3),
        lambda x, ids: shoal.unsorted_segment_mean(x, ids, 4),
        lambda x, ids: shoal.segment_mean(x, ids, 4),
        lambda x, ids: shoal.unique(x, return_counts=True),
        lambda x, ids: shoal.searchsorted(shoal.unique(x), x),
    ):
        assert_gives(call(SOME, SOME_IDS), call(x, ids))


def test_sizes_are_read_from_ids_in_memory():
    ids = [0] * 11 + [2]
    assert_gives(shoal.segment_sum(X, ids), np.array([55, 0, 11], "float32"))
    assert_gives(shoal.bincount(ids, X, minlength=4), np.array([55, 0, 11, 0], "float32"))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_floats_are_rounded_once(dtype):
    """The sum of the first chunk, 2049, is not a 16-bit float."""
    data = da.from_array(np.array([2048, 1, -2048, 2], dtype), 2)
    ids = np.zeros(4, "int64")
    assert_gives(shoal.segment_sum(data, ids), np.array([3], dtype))
    assert_gives(shoal.unsorted_segment_mean(data, ids), np.array([0.75], dtype))
    assert_gives(shoal.bincount(ids, data), np.array([3], "float32"))


def test_the_sums_of_chunks_are_added_in_float64():
    data = da.from_array(np.array([2**24, 1, 1, 1, 1, -(2**24)], "float32"), 1)
    assert_gives(shoal.segment_sum(data, offsets=[0, 6]), np.array([4], "float32"))


def test_offsets_and_edges_that_decrease_raise_when_computed():
    falling = da.from_array(np.array([0, 5, 4]), 2)
    total, (hist, _) = shoal.segment_sum(X, offsets=falling), shoal.histogram(X, falling)
    with refused(Invalid, "segment_sum", "offsets[2] is 4, after 5"):
        compute(total)
    with refused(Invalid, "histogram", "bins", "4 after 5"):
        compute(hist)


def test_check_indices_at_the_call_names_the_position_in_the_whole_array():
    with shoal.options(check_indices=True):
        total, counts = shoal.unsorted_segment_sum(X, IDS, 2), shoal.bincount(IDS, length=2)
        _, first_two = shoal.unique(X, return_counts=True, size=2)
    with refused(Invalid, "unsorted_segment_sum", "segment_ids[8] is 2"):
        compute(total)
    with refused(Invalid, "bincount", "x[8] is 2"):
        compute(counts)
    assert_gives(first_two, np.array([1, 1]))


def test_options_at_compute_do_not_count():
    lazy = shoal.bincount(IDS, length=2)
    with shoal.options(check_indices=True):
        assert_gives(lazy, np.array([4, 4]))


def test_options_reach_the_kernels_on_other_threads(monkeypatch):
    seen, apply = set(), counting.apply_histogram
    monkeypatch.setattr(
        counting, "apply_histogram", lambda *a: seen.add(current_options()) or apply(*a)
    )
    with shoal.options(deterministic=True, threads=1):
        lazy, settings = shoal.bincount(IDS, length=3), current_options()
    lazy.compute(scheduler="threads")
    assert seen == {settings}


def test_each_chunk_is_made_once():
    made = []

    def logged(array):
        return array.map_blocks(lambda chunk: made.append(chunk) or chunk, meta=array._meta)

    table = logged(da.arange(20, dtype="float32", chunks=-1))
    compute(shoal.searchsorted(table, X), *shoal.topk(logged(X), 2))
    assert len(made) == 1 + X.npartitions


def test_results_of_different_calls_do_not_share_tasks():
    sums = [shoal.segment_sum(X, offsets=[0, end]) for end in (3, 4)]
    greatest = [shoal.segment_max(X, IDS, 4, fill_value=fill)[3] for fill in (-1, -2)]
    assert [each.item() for each in compute(*sums, *greatest)] == [3, 6, -1, -2]
