"""A `vmap` over ids, offsets or edges is no loop, and gives each item its own call's result."""

import functools

import jax
import numpy as np
import pytest
import torch

import shoal
from shoal._core.primitive import PRIMITIVES, PrimitiveCall
from shoal._ops.segment import batching
from tests.cases import rows
from tests.support.checks import as_tuple, assert_same, is_float, tolerance

pytestmark = pytest.mark.frameworks("torch", "jax")

INDICES = "segment_ids", "offsets", "rows", "lengths", "bins", "seed"


@pytest.fixture(autouse=True)
def _x64_on_the_device(backend, no_vmap_loops):
    device = jax.devices(backend.name)[0] if backend.framework == "jax" else None
    with jax.enable_x64(True), jax.default_device(device):
        yield


def transforms(backend):
    """The framework's `vmap` and `grad`, and its `jit` if that saves time."""
    if backend.framework == "jax":
        return jax.vmap, jax.grad, jax.jit
    return torch.vmap, torch.func.grad, lambda function: function


def variants(name, x):
    """Three items for an argument. In the last two, some rows at the ends belong to no segment."""
    if name in ("segment_ids", "rows"):
        least, greatest = np.iinfo(x.dtype).min or np.iinfo(x.dtype).max, np.iinfo(x.dtype).max
        ends, tail, count = x.copy(), x.copy(), -(-len(x) // 5)
        ends[:count], ends[len(x) - count :], tail[len(x) - count :] = least, greatest, least
        return ends, x, tail
    if name == "offsets":
        return np.clip(x, x[len(x) // 4], x[-1 - len(x) // 4]), x, x // 2
    if name == "bins":
        return np.concatenate([x[:1], x[:-1]]), x, np.concatenate([x[1:], x[-1:]])
    if name in ("index", "sorted_seq", "sorter") or not x.ndim:
        return x, x, x
    return np.roll(x, 1, 0), x, x[::-1]


def assert_items(backend, found, expected, ulps=4):
    """`found` holds the results that `expected` lists item by item, but for the order of sums."""
    for got, *parts in zip(as_tuple(found), *map(as_tuple, expected), strict=True):
        got, wanted = backend.numpy(got), np.stack(list(map(backend.numpy, parts)))
        if not (ulps and is_float(wanted.dtype)):
            assert_same(got, wanted)
            continue
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        got, wanted, error = got.astype(float), wanted.astype(float), tolerance(got.dtype, 4 * ulps)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, 0, error * scale)


class Mapped:
    """A sample as a function of the arguments that are mapped, and three items of those."""

    def __init__(self, backend, sample, only_indices):
        self.backend, self.operation, arguments = backend, sample.operation, sample.arguments()
        self.given = backend.arrays(arguments)
        self.stacks = {
            name: backend.array(np.stack(variants(name, x)))
            for name, x in arguments.items()
            if isinstance(x, np.ndarray) and (name in INDICES or not only_indices)
        }
        self.items = [{name: x[at] for name, x in self.stacks.items()} for at in range(3)]

    def __call__(self, arrays):
        return self.operation(**self.given | arrays)

    def loss(self, leaves, arrays):
        result = as_tuple(self(arrays | leaves))[0]
        return (result * (result + 1)).sum()


def cases(*tags, modes=("all", "indices")):
    """Run on the samples that need folding, with all their arrays mapped or only their indices.

    All are `exhaustive` but the last sample of each operation, in the first mode.
    """

    def has_indices(row):
        return any(isinstance(x, np.ndarray) for x in map(row.arguments().get, INDICES))

    found = dict.fromkeys(row for tag in tags for row in rows("SAMPLES", tag))
    found = {row: modes if has_indices(row) else modes[:1] * ("unique" in row.id) for row in found}
    quick = {row.operation: (row, own[0]) for row, own in found.items() if own}.values()
    every = [
        pytest.param(
            *(row, mode == "indices"),
            id=f"{row.id}-{mode}",
            marks=() if (row, mode) in quick else pytest.mark.exhaustive,
        )
        for row, own in found.items()
        for mode in own
    ]
    return pytest.mark.parametrize(("sample", "only_indices"), every)


@pytest.mark.backends("cpu", "cuda")
@cases("streams", "calculus")
def test_each_item_has_the_result_of_its_own_call(backend, sample, only_indices):
    (vmap, _, jit), mapped = transforms(backend), Mapped(backend, sample, only_indices)
    expected = list(map(jit(mapped), mapped.items))
    assert_items(backend, jit(vmap(mapped))(mapped.stacks), expected, sample.operation.ulps)


@pytest.mark.backends("cpu", "cuda")
@cases("calculus")
def test_gradients_inside_and_outside(backend, sample, only_indices):
    (vmap, grad, jit), mapped = transforms(backend), Mapped(backend, sample, only_indices)
    leaves = {name: mapped.given[name] for name in sample.operation.differentiable(mapped.given)}
    stacks = {name: x for name, x in mapped.stacks.items() if name not in leaves}
    axis = None if only_indices else 0
    leaves = leaves if only_indices else {name: mapped.stacks[name] for name in leaves}

    def gradients(function):
        return lambda *arguments: tuple(x for _, x in sorted(grad(function)(*arguments).items()))

    own = jit(gradients(mapped.loss))
    expected = [own({x: (mapped.given | item)[x] for x in leaves}, item) for item in mapped.items]
    inside = jit(vmap(gradients(mapped.loss), (axis, 0)))(leaves, stacks)
    assert_items(backend, inside, expected, 64)
    outside = jit(gradients(lambda *x: vmap(mapped.loss, (axis, 0))(*x).sum()))(leaves, stacks)
    if only_indices:
        outside, expected = (
            tuple(x[None] for x in outside),
            [tuple(map(sum, zip(*expected, strict=True)))],
        )
    assert_items(backend, outside, expected, 64)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.exhaustive
@cases("streams", "calculus", modes=["all"])
def test_nested_and_empty_batches(backend, sample, only_indices):
    (vmap, _, jit), mapped = transforms(backend), Mapped(backend, sample, only_indices)
    expected = list(map(jit(mapped), mapped.items))
    pairs = {
        name: backend.array(backend.numpy(x)[[[0, 1], [2, 0]]]) for name, x in mapped.stacks.items()
    }
    nested = as_tuple(jit(vmap(vmap(mapped)))(pairs))
    flat = tuple(x.reshape(4, *x.shape[2:])[:3] for x in nested)
    assert_items(backend, flat, expected, sample.operation.ulps)
    empty = jit(vmap(mapped))({name: x[:0] for name, x in mapped.stacks.items()})
    for got, item in zip(as_tuple(empty), as_tuple(expected[0]), strict=True):
        assert (got.shape, got.dtype) == ((0, *item.shape), item.dtype)


# Sorted ids with padding of each kind. The padded rows hold NaN, which must reach nothing.
PADDED = np.int32([[-1, -7, 0, 0, 2, 2], [0, 1, 1, 2, -1, -1], [-1] * 6, [0, 0, 0, 2, 3, 9]])
OFFSETS = np.int32([[2, 4, 4, 6], [-3, 1, 3, 4], [9, 9, 9, 9], [0, 3, 3, 4]])
VALUES = np.where((PADDED < 0) | (PADDED > 2), np.nan, np.arange(1.0, 25).reshape(4, 6) % 7 + 1)
CALLS = {
    "sum": shoal.segment_sum,
    "weighted": lambda x, **ids: shoal.segment_sum(x, weights=x, **ids),
    "max": shoal.segment_max,
    "prod": shoal.segment_prod,
    "std": shoal.segment_std,
    "softmax": shoal.segment_softmax,
    "cumprod": shoal.segment_cumprod,
    "attention": lambda x, num_segments, **ids: shoal.segment_attention(
        x[:3, None] ** 0, x[:, None], x[:, None], **ids
    ),
}
FORMS = {
    "sorted": lambda ids: {"segment_ids": ids, "num_segments": 3},
    "grouped": lambda ids: {"segment_ids": shoal.group(ids, 3), "num_segments": 3},
    "offsets": lambda offsets: {"offsets": offsets, "num_segments": 3},
}


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CALLS)
def test_skipped_rows_that_hold_nan_get_no_gradient(backend, retune, name, form):
    retune(batching, MAX_ITEM_ROWS=0)
    vmap, grad, jit = transforms(backend)
    data, ids = backend.array(VALUES), backend.array(OFFSETS if form == "offsets" else PADDED)

    def loss(x, ids):
        return (CALLS[name](x, **FORMS[form](ids)) ** 2).sum()

    expected = list(map(jit(grad(loss)), data, ids))
    assert all(np.isfinite(backend.numpy(each)).all() for each in expected)
    assert_items(backend, jit(grad(lambda x: vmap(loss)(x, ids).sum()))(data), expected)


@pytest.mark.parametrize(
    ("op", "dtype", "id_dtype", "columns", "num_segments"),
    [
        ("sum", "float32", "int32", (8,), 5),
        ("mean", "float16", "uint8", (), 64),
        ("max", "float64", "int64", (7, 3), 64),
        ("min", "float32", "int16", (3,), 9),
    ],
)
@pytest.mark.pooled
def test_small_items(backend, calls, op, dtype, id_dtype, columns, num_segments):
    (vmap, grad, jit), rng = transforms(backend), np.random.default_rng(0)
    values = rng.choice([-np.inf, np.inf, np.nan, *range(-20, 20)], (2, 5, 37, *columns))
    ids = rng.integers(-2, num_segments + 2, (2, 5, 37)).astype(id_dtype)
    data, ids = backend.array(values, dtype), backend.array(ids)
    options = {"return_indices": True} if op in ("max", "min") else {}
    reduce = getattr(shoal, f"unsorted_segment_{op}")

    def call(x, ids):
        return as_tuple(reduce(x, ids, num_segments, fill_value=3, **options))

    def with_gradient(x, ids):
        return *call(x, ids), grad(lambda x: call(x, ids)[0].sum())(x)

    expected = list(map(jit(with_gradient), data[1], ids[1]))
    results = tuple(x[1] for x in jit(vmap(vmap(call)))(data, ids))
    gradient = jit(grad(lambda x: vmap(call)(x, ids[1])[0].sum()))(data[1])
    assert_items(backend, (*results, gradient), expected, 1)
    assert calls[0][0] == "segment_reduce_items"


@pytest.fixture
def calls(monkeypatch):
    """The primitive, parameters and inputs of each call that a folding makes."""
    found, batched = [], PrimitiveCall.vmap

    class Recorder:
        def __init__(self, call):
            self._call = call

        def __getattr__(self, name):
            return getattr(self._call, name)

        def __call__(self, primitive, params, *inputs):
            found.append((primitive.name, params, inputs))
            return self._call(primitive, params, *inputs)

    monkeypatch.setattr(PrimitiveCall, "vmap", lambda self, c, *x: batched(self, Recorder(c), *x))
    return found


@pytest.mark.backends("cpu", "cuda")
class TestFolding:
    def test_padded_ids_stay_sorted(self, backend, retune, calls):
        retune(batching, MAX_ITEM_ROWS=0)
        total = functools.partial(shoal.segment_sum, num_segments=3)
        transforms(backend)[0](total)(backend.array(VALUES), backend.array(PADDED))
        ((_, params, (_, ids, *_)),) = calls
        assert params.order == "sorted"
        assert (np.diff(backend.numpy(ids)) >= 0).all()

    @pytest.mark.pooled
    def test_data_that_is_not_mapped_is_not_copied(self, backend, calls):
        data, vmap = backend.array(np.arange(6.0)), transforms(backend)[0]
        sums = vmap(lambda ids: shoal.segment_sum(data, ids, 3))(backend.array(PADDED))
        assert sums.tolist() == [[5, 0, 9], [0, 3, 3], [0, 0, 0], [3, 0, 3]]
        assert [inputs[0].shape for *_, inputs in calls] == [(6,)]

    @pytest.mark.pooled
    def test_ids_widen_if_the_batch_has_too_many_segments_for_int32(self, backend):
        most, vmap = 2**31 - 1, transforms(backend)[0]
        ids = backend.array([[most - 1, 0, most - 1, most]] * 3, np.int32)
        sums = vmap(lambda x, ids: shoal.segment_cumsum(x, ids, most))
        assert sums(backend.array(np.ones((3, 4))), ids).tolist() == [[1, 1, 2, 0]] * 3

    @pytest.mark.frameworks("jax")
    @pytest.mark.pooled
    def test_groups_leave_one_vmap_and_enter_another(self, backend):
        vmap, data = transforms(backend)[0], backend.array(VALUES)
        groups = vmap(lambda ids: shoal.group(ids, 3))(ids := backend.array(PADDED))
        expected = [shoal.segment_sum(*item, 3) for item in zip(data, ids, strict=True)]
        assert_items(backend, vmap(shoal.segment_sum)(data, groups), expected)
        with pytest.raises(shoal.InvalidProblemError, match="only inside a vmap"):
            shoal.segment_sum(data[0], groups)

    @pytest.mark.parametrize(
        "function", [shoal.segment_max, shoal.segment_cumsum, shoal.segment_last]
    )
    @pytest.mark.pooled
    def test_along_another_axis(self, backend, function):
        data = backend.array(np.random.default_rng(0).normal(size=(4, 2, 5, 6, 3)))
        call, ids = functools.partial(function, num_segments=3, axis=2), backend.array(PADDED)
        assert_items(backend, transforms(backend)[0](call)(data, ids), list(map(call, data, ids)))

    @pytest.mark.backends("cpu", "emulator", "cuda")
    @pytest.mark.pooled
    def test_each_item_has_its_own_dropout(self, backend):
        (vmap, _, jit), rng = transforms(backend), np.random.default_rng(0)
        query, key = (backend.array(rng.normal(size=(size, 2, 4))) for size in (3, 600))
        ids = backend.array(rng.integers(-1, 4, (2, 2, 600)))
        seeds = backend.array(rng.integers(99, size=(2, 2, 2)))

        @jit
        def attend(ids, seed):
            return shoal.segment_attention(query, key, key, ids, dropout=0.5, seed=seed)

        found = vmap(vmap(attend))(ids, seeds)
        for at in range(2):
            assert_items(backend, found[at], list(map(attend, ids[at], seeds[at])))
        shared = vmap(attend, (0, None))(ids[0], seeds[0, 0])
        assert_items(backend, shared, [attend(each, seeds[0, 0]) for each in ids[0]])

    @pytest.mark.parametrize("flow", [False, True])
    @pytest.mark.backends("cpu", "emulator", "cuda")
    @pytest.mark.pooled
    def test_edges_of_one_dimension_that_follow_the_data(self, backend, flow):
        points = backend.array(np.random.default_rng(0).integers(9, size=(3, 50, 2)) / 2)
        steps = backend.array([0.0, 1, 1, 2])

        def count(x):
            bins, ends = [3, x[0, 0] + steps], [(1, 4), None]
            return shoal.histogramdd(x, bins, ends, flow=flow)[0]

        assert_items(backend, transforms(backend)[0](count)(points), list(map(count, points)))


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    ("function", "bad", "words"),
    [
        (lambda x, offsets: shoal.segment_sum(x, offsets=offsets), [0, 3, 1], "1 after 3"),
        (lambda x, offsets: shoal.offsets_to_lengths(offsets), [0, 3, 1], "1 after 3"),
        (lambda x, lengths: shoal.lengths_to_offsets(lengths), [0, -3, 4], "lengths holds -3"),
        (lambda x, edges: shoal.histogram(x, edges), [0, 3, 1], "1 after 3, at position 2"),
        (shoal.digitize, [0, 3, 1], "1 after 3, at position 2"),
        (lambda x, ids: shoal.segment_sum(x, ids, 2), [0, 0, 1], "3 ids, but data has 4 rows"),
    ],
)
def test_an_invalid_item_is_refused_in_its_own_terms(backend, function, bad, words):
    arguments = backend.array(np.ones((2, 4))), backend.array([[1, 2, 4], bad])
    with pytest.raises((shoal.InvalidProblemError, jax.errors.JaxRuntimeError), match=words):
        jax.block_until_ready(transforms(backend)[0](function)(*arguments))


@pytest.mark.backends("cpu")
@pytest.mark.frameworks("torch")
def test_only_primitives_that_a_vmap_cannot_reach_lack_a_folding(backend):
    """They serve sparse gradients, cached graphs and sizes that are read, or take no data."""
    looped = {
        name
        for name, primitive in PRIMITIVES.items()
        if not primitive.fold and (callable(primitive.batch_axes) or None in primitive.batch_axes)
    }
    assert looped == {"adjacency", "histogram_edges", "longest_segments", "lookups"}


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("torch")
@pytest.mark.parametrize(
    ("form", "dynamic"), [("sorted", False), ("grouped", True), ("offsets", True)]
)
@pytest.mark.pooled
def test_under_torch_compile(backend, form, dynamic):
    data, ids = backend.array(VALUES), backend.array(OFFSETS if form == "offsets" else PADDED)

    def loss(x, ids):
        segments = FORMS[form](ids)
        return shoal.segment_max(x * shoal.segment_softmax(x, **segments), **segments).sum()

    gradient = torch.func.grad(loss)
    fast = torch.compile(torch.vmap(gradient), fullgraph=True, backend="aot_eager", dynamic=dynamic)
    assert_items(backend, fast(data, ids), list(map(gradient, data, ids)))


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("jax")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.pooled
def test_gradient_of_a_jit_without_x64(backend, form):
    def loss(x, ids):
        return shoal.segment_max(x, **FORMS[form](ids)).sum()

    with jax.enable_x64(False):
        ids = backend.array(OFFSETS if form == "offsets" else PADDED)
        data, mapped = backend.array(VALUES, np.float32), jax.jit(jax.vmap(loss))
        found = jax.jit(jax.grad(lambda x: mapped(x, ids).sum()))(data)
        assert_items(backend, found, list(map(jax.grad(loss), data, ids)))
