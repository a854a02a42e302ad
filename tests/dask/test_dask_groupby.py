"""Every segment function gives its result in memory, along any axes and however it is chunked."""

import dask
import dask.array as da
import numpy as np
import pytest

import shoal
from tests.dask.test_dask import compute, flat, refuse_to_compute
from tests.support.checks import assert_same, bits, refused

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.frameworks("numpy", "cupy")]

S, WIDE, NAN = 7, 140, np.nan
Invalid, Unsupported = shoal.InvalidProblemError, shoal.UnsupportedError
WHOLE = ("cumsum", "softmax", "sort", "median", "quantile", "topk")


@pytest.fixture(autouse=True)
def _only_compute_computes():
    with dask.config.set(scheduler=refuse_to_compute):
        yield


def cases():
    """The rows lie along axes of 6 and 5 elements. Every chunk is wide, so kernels are shared."""
    rng = np.random.default_rng(0)

    def ids(*shape):
        return rng.choice([-1, 0, 1, 1, 1, 1, 3, 4, 4, 6, S], shape)

    values = np.float32([-2, -0.0, 0, 0, 0.5, 1.5, NAN, NAN])
    cube, plain = rng.choice(values, (6, WIDE, 5)), rng.choice(values[:-2], (6, WIDE, 5))
    cube[:, 3], cube[:, 4] = NAN, rng.choice(values[1:3], (6, 5))
    layouts = {
        "first": {"segment_ids": np.sort(ids(6)), "num_segments": S},
        "last": {"segment_ids": ids(5), "num_segments": S, "axis": -1},
        "offsets": {"offsets": np.array([1, 1, 2, 5, 5]), "axis": 2},
        "map": {"segment_ids": ids(6, 5), "num_segments": S, "axis": 1},
        "apart": {"segment_ids": ids(5, 6), "num_segments": S, "axis": (2, 0)},
        "flat": {"segment_ids": ids(30), "num_segments": S, "axis": (0, 2)},
        "flat_offsets": {"offsets": np.array([3, 17, 17, 29]), "axis": (0, 2)},
    }
    skip, filled = {"data": cube, "skip_nan": True}, {"fill_value": -7}
    integers, indices = {"data": (4 * plain).astype("int8")}, {"return_indices": True}
    areas = rng.integers(0, 4, cube.shape).astype("float32")
    for name, layout, arguments in [
        ("unsorted_segment_sum", "first", skip),
        ("unsorted_segment_sum", "map", skip | filled),
        ("unsorted_segment_sum", "flat", skip | {"weights": areas[:, 0].ravel()}),
        ("unsorted_segment_sum", "last", {"data": plain, "rows": ids(5)} | filled),
        ("segment_mean", "flat_offsets", skip),
        ("unsorted_segment_mean", "first", integers | filled),
        ("unsorted_segment_mean", "last", {"data": plain > 0, "weights": [1, 0, 2.5, 1, 3]}),
        ("unsorted_segment_mean", "map", skip | {"weights": areas[:, 0]}),
        ("unsorted_segment_mean", "map", skip | {"weights": areas[:, 0, :1]}),
        ("unsorted_segment_mean", "apart", skip | {"weights": areas[:, :1]}),
        ("unsorted_segment_mean", "flat", skip | {"weights": areas} | filled),
        ("unsorted_segment_prod", "last", skip | filled),
        ("unsorted_segment_max", "last", skip | indices),
        ("unsorted_segment_max", "apart", skip | indices),
        ("unsorted_segment_min", "map", {"data": cube} | indices),
        ("unsorted_segment_any", "map", skip | {"fill_value": True}),
        ("unsorted_segment_all", "last", {"data": plain > -1}),
        ("segment_count", "offsets", skip),
        ("segment_count", "apart", {"data": cube}),
        ("segment_first", "offsets", skip),
        ("segment_first", "apart", {"data": cube} | filled),
        ("segment_last", "first", integers),
        ("segment_last", "map", skip | filled),
        ("segment_var", "flat_offsets", integers | filled),
        ("unsorted_segment_var", "last", skip | {"correction": 1}),
        ("unsorted_segment_std", "apart", skip),
        ("unsorted_segment_logsumexp", "map", skip),
        ("segment_cumsum", "apart", skip | {"reverse": True}),
        ("segment_cumsum", "flat_offsets", skip),
        ("unsorted_segment_softmax", "last", skip),
        ("segment_sort", "offsets", {"data": cube, "index_dtype": "int32"}),
        ("segment_median", "map", skip),
        ("segment_quantile", "last", skip | {"q": [0.25, 0.5, 1]}),
        ("segment_topk", "offsets", {"data": cube, "k": 2} | filled),
    ]:
        if layout == "map":
            arguments = arguments | {"data": arguments["data"].transpose(1, 0, 2)}
        yield pytest.param(name, layouts[layout] | arguments, id=f"{name}-{layout}")


CASES = list(cases())


def chunked(name, arguments):
    """Chunk the data and the other arrays differently, but not axes that must be whole."""
    axis, ids = arguments.get("axis", 0), arguments.get("segment_ids", np.zeros(1))
    labelled = axis if isinstance(axis, tuple) else [axis % 3 + at for at in range(ids.ndim)]
    whole = labelled if name.endswith(WHOLE) or "rows" in arguments else ()
    sizes = {6: (2, 0, 4), 5: (3, 2), WIDE: WIDE // 2}
    chunks = [-1 if at in whole else sizes[size] for at, size in enumerate(arguments["data"].shape)]
    others = {key: 4 if key != "weights" else {0: 4} for key in arguments}
    return arguments | {
        key: da.from_array(
            value, (others | {"data": tuple(chunks)})[key], name=False, asarray=False
        )
        for key, value in arguments.items()
        if hasattr(value, "strides")
    }


def assert_close(name, got, wanted):
    if name.endswith(("_max", "_min", "first", "last")):
        assert_same(bits(got), bits(wanted))
    else:
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, 1e-14 if got.itemsize == 8 else 1e-6)


def assert_gives(backend, name, lazy, expected):
    """Each block has the shape and the dtype that its array declares."""
    assert getattr(lazy, "_fields", None) == getattr(expected, "_fields", None)
    lazy = flat(lazy)
    blocks = compute(*(array.to_delayed(optimize_graph=False).tolist() for array in lazy))
    for array, nested, wanted in zip(lazy, blocks, flat(expected), strict=True):
        indices = np.ndindex(array.numblocks)
        for index, block in zip(indices, dask.core.flatten(nested), strict=True):
            shape = tuple(sizes[at] for sizes, at in zip(array.chunks, index, strict=True))
            assert (type(block), block.dtype, block.shape) == (
                type(array._meta),
                array.dtype,
                shape,
            )
        assert_close(name, backend.numpy(da.core.concatenate3(nested)), wanted)


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_any_chunks_give_the_result_in_memory(backend, name, arguments):
    function = getattr(shoal, name)
    expected, arrays = function(**arguments), backend.arrays(arguments)
    lazy = chunked(name, arrays)
    assert_gives(backend, name, function(**lazy), expected)
    assert_gives(backend, name, function(**arrays | {"data": lazy["data"]}), expected)


X = da.from_array(np.float32([[0, 1, NAN, 3, 4, 5], [6, 7, 8, NAN, 10, 11]]), (1, 4))
IDS = np.array([0, 0, 1, 1, 1, 3])


@pytest.mark.backends("cpu")
def test_the_other_axes_keep_their_chunks(backend):
    assert shoal.segment_var(X, IDS, axis=1).chunks == ((1, 1), (4,))
    assert shoal.segment_var(X, [0, 0]).chunks == ((1,), (4, 2))
    whole = X.rechunk({1: -1})
    assert shoal.segment_quantile(whole, [0, 1], IDS, axis=1).chunks == ((2,), (1, 1), (4,))
    assert shoal.segment_cumsum(whole, IDS, axis=1).chunks == whole.chunks


@pytest.mark.backends("cpu")
def test_data_in_memory_follows_the_chunks_of_the_ids(backend):
    (data,), regions = compute(X), np.arange(12).reshape(2, 6) % 3
    for name in "segment_last", "segment_cumsum":
        function = getattr(shoal, name)
        lazy = function(data, da.from_array(regions, (1, 4)), 3)
        assert_gives(backend, name, lazy, function(data, regions))


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("name", ["unsorted_segment_std", "segment_last", "segment_median"])
def test_chunks_of_unknown_size(backend, name):
    function, size = getattr(shoal, name), -1 if name.endswith(WHOLE) else 2
    ids, data = da.from_array(IDS, size), da.tile(X, (WIDE // 2, 1)).rechunk((-1, size))
    data, ids = data[:, ids != 1], ids[ids != 1]
    lazy = function(data, ids, 4, axis=1, skip_nan=True)
    assert_gives(backend, name, lazy, function(*compute(data, ids), 4, axis=1, skip_nan=True))


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("chunks", [((0,), (2, 1)), ((1, 0, 2), (0, 2, 0, 1)), ((1,), (1, 1))])
def test_offsets_over_several_axes_with_empty_chunks(backend, chunks):
    data = da.random.default_rng(0).random(tuple(map(sum, chunks)), chunks=chunks)
    lazy = shoal.segment_last(data, offsets=[0, 1, 8], axis=(0, 1))
    expected = shoal.segment_last(*compute(data), offsets=[0, 1, 8], axis=(0, 1))
    assert_gives(backend, "last", lazy, expected)


@pytest.mark.backends("cpu")
def test_names_depend_on_every_argument_and_on_nothing_else(backend):
    def names():
        square, ids = X[:, :2].rechunk(-1), [0, 1]
        changes = [{}, {"axis": 1}, {"skip_nan": True}, {"fill_value": 1}, {"num_segments": 3}]
        calls = [
            *((shoal.segment_var, change) for change in (*changes, {"correction": 1})),
            *((shoal.segment_median, change) for change in (*changes, {"segment_ids": [1, 1]})),
            *((shoal.segment_mean, {"weights": np.float32([1, last])}) for last in (1, 2)),
            *((shoal.segment_quantile, {"q": q}) for q in (0.5, [0.5], 0.25)),
            *((function, {}) for function in (shoal.segment_std, shoal.segment_mean)),
        ]
        return [each(square, **{"segment_ids": ids} | change).name for each, change in calls]

    first = names()
    assert first == names()
    assert len(set(first)) == len(first)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    ("op", "options", "error", "words"),
    [
        ("median", {}, Unsupported, "data.rechunk({0: 'auto', 1: -1})"),
        ("cumsum", {}, Unsupported, "2 chunks along axis 1"),
        ("quantile", {"q": 2}, Invalid, "q holds 2"),
        ("sum", {"rows": IDS}, Unsupported, "data.rechunk({1: -1})"),
        ("sum", {"axis": 2}, Invalid, "axis"),
        ("sum", {"axis": 0}, Invalid, "6 ids"),
        ("sum", {"weights": np.ones(2)}, Invalid, "weights has shape (2,)"),
        ("sum", {"skip_nan": "yes"}, Unsupported, "skip_nan"),
        ("var", {"correction": -1}, Invalid, "correction"),
        ("any", {"fill_value": 2}, Invalid, "fill_value"),
        ("mean", {"segment_ids": np.zeros((6, 2), int), "axis": 0}, Invalid, "shape (6, 2)"),
    ],
)
def test_the_call_refuses_bad_arguments(backend, op, options, error, words):
    with refused(error, f"segment_{op}", words):
        getattr(shoal, f"segment_{op}")(X, **{"segment_ids": IDS, "axis": 1} | options)


@pytest.mark.backends("cpu")
def test_check_indices_names_the_position_in_the_whole_map(backend):
    regions = da.from_array(np.array([[0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 9]]), (1, 4))
    with shoal.options(check_indices=True):
        lazy = shoal.segment_sum(X.rechunk((2, 4)), regions, 2)
    with refused(Invalid, "segment_sum", "segment_ids[11] is 9"):
        compute(lazy)
