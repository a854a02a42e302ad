"""`axis`, and ids that label several axes, against the same call on a transposed copy."""

import functools
import inspect
import tracemalloc
from math import prod

import numpy as np
import pytest
import torch

import shoal
from shoal._core.primitive import Primitive
from shoal._ops.grouping.cpu import tiles as cpu_tiles
from shoal._ops.grouping.cuda import tiles as gpu_tiles
from tests.support.assertions import assert_rejected
from tests.support.checks import as_tuple
from tests.support.memory import Guarded, allocating_under
from tests.support.processes import python

S = 4
FUNCTIONS = [name for name in shoal.__all__ if name.startswith(("segment_", "unsorted_segment_"))]
FUNCTIONS.remove("segment_attention")
PER_ROW = "softmax", "_cum", "_sort", "argsort", "rank"
OPTIONS = {
    "segment_topk": {"k": 2},
    "segment_quantile": {"q": [0.25, 0.5, 1]},
    "segment_max": {"return_indices": True},
    "segment_rank": {"method": "average"},
}
# These have a derivative rule each, or a primitive of their own in it.
DIFFERENTIABLE = [
    *("segment_mean", "segment_prod", "segment_max", "segment_std", "segment_log_softmax"),
    *("segment_cumsum", "segment_cummax", "segment_sort", "segment_topk", "segment_quantile"),
    "segment_last",
]


def names(every, *quick):
    """Run a test for `every` function. Each compiles kernels, so most are `exhaustive`."""
    marks = {name: () if name in quick else pytest.mark.exhaustive for name in every}
    return pytest.mark.parametrize("name", [pytest.param(x, marks=marks[x]) for x in every])


@pytest.fixture(autouse=True)
def _small_tiles(retune):
    """Cut even a small array into several tiles, of which the last overlaps the one before."""
    retune(cpu_tiles, TILE_BYTES=1, ROW_BYTES=32, MIN_SORTED_COLUMNS=1, MIN_DIRECT_BYTES=1)
    retune(gpu_tiles, MIN_TILE_BYTES=1)


def inputs(shape, axes, dtype="float32"):
    """Return data, and unsorted ids of which some are skipped. The last segment is empty."""
    rng = np.random.default_rng(0)
    ids = rng.integers(-1, S - 1, [shape[axis] for axis in axes])
    return rng.uniform(0.5, 1.5 if "float" in dtype else 99, shape).astype(dtype), ids


def call(name, data, ids, **options):
    function, options = getattr(shoal, name), OPTIONS.get(name, {}) | options
    return function(data, segment_ids=ids, num_segments=S, **options)


def to_front(xp, array, axes):
    moved = xp.moveaxis(array, axes, tuple(range(len(axes))))
    moved = moved.reshape(prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])
    return moved.contiguous() if xp is torch else moved.copy()


def by_transposing(xp, name, data, ids, axes, **options):
    """Return the results of a call along axis 0, with their axes put where `axis` has them."""
    results = as_tuple(call(name, to_front(xp, data, axes), ids.reshape(-1), **options))
    if any(word in name for word in PER_ROW):
        shaped = [x.reshape(*(data.shape[at] for at in axes), *x.shape[1:]) for x in results]
        return tuple(xp.moveaxis(x, tuple(range(len(axes))), axes) for x in shaped)
    own = {"segment_topk": (0, 1), "segment_quantile": (1,)}.get(name, (0,))
    return tuple(xp.moveaxis(x, own, tuple(at + min(axes) for at in own)) for x in results)


def assert_close(backend, found, expected):
    for ours, theirs in zip(as_tuple(found), as_tuple(expected), strict=True):
        ours, theirs = backend.numpy(ours), backend.numpy(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-6, strict=True)


def check(backend, name, data, ids, axes, axis, **options):
    data, ids = backend.array(data), backend.array(ids)
    found = call(name, data, ids, axis=axis, **options)
    assert_close(backend, found, by_transposing(backend.library, name, data, ids, axes, **options))
    return as_tuple(found)


@names(FUNCTIONS, "segment_mean", "segment_quantile")
def test_every_function_takes_a_map_of_regions(backend, name):
    results = check(backend, name, *inputs((5, 7, 3, 6), (2, 3)), (2, 3), 2)
    assert all(map(backend.is_contiguous, results))


@names([name for name in FUNCTIONS if name.startswith("segment_")], "segment_first")
def test_every_function_skips_nan_along_the_last_axis(backend, name):
    data, ids = inputs((35, 18), (1,))
    data[::3, ::4] = data[1] = np.nan
    takes_it = "skip_nan" in inspect.signature(getattr(shoal, name)).parameters
    check(backend, name, data, ids, (1,), -1, **{"skip_nan": True} if takes_it else {})


@pytest.mark.frameworks
@names(["segment_max", "segment_cumsum"], "segment_cumsum")
@pytest.mark.parametrize(
    ("shape", "axes", "axis"),
    [
        ((35, 9, 2), (1,), 1),
        ((35, 9, 1), (1,), -2),
        ((3, 9, 8), (1,), (1,)),
        ((1, 9), (1,), 1),
        ((3, 6, 8), (0, 1), 0),
        ((3, 6), (0, 1), (0, 1)),
        ((8, 3, 6), (2, 1), (-1, 1)),
        ((3, 8, 6), (0, 2), (0, 2)),
        ((0, 9), (1,), 1),
        ((35, 0), (1,), 1),
        ((35, 9, 0), (1,), 1),
    ],
    ids=str,
)
def test_any_axes(backend, name, shape, axes, axis):
    check(backend, name, *inputs(shape, axes), axes, axis)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("shape", [(70, 67, 1), (70, 19, 1), (3, 5, 1), (9, 7, 3), (9, 7, 21)])
def test_copies_keep_every_bit_and_stay_inside_the_data(backend, retune, dtype, shape):
    retune(cpu_tiles, TILE_BYTES=1 << 20, BLOCK=64, MIN_DIRECT_BYTES=1 << 20)
    retune(gpu_tiles, MIN_TILE_BYTES=1 << 20)
    values = inputs(shape, (1,), dtype)[0]
    data, reverse = Guarded(backend, values, "offset"), backend.array(np.arange(shape[1])[::-1])
    found = shoal.segment_first(data.array, reverse, shape[1], axis=1)
    np.testing.assert_array_equal(backend.numpy(found), values[:, ::-1], strict=True)
    assert data.is_unchanged()


@pytest.mark.frameworks
@pytest.mark.parametrize("layout", ["transposed", "strided", "unaligned"])
def test_any_layout(backend, layout):
    values, ids = inputs((8, 18), (1,))
    data, ids = Guarded(backend, values, layout).array, backend.array(ids)
    expected = call("segment_mean", backend.array(values), ids, axis=1)
    assert_close(backend, call("segment_mean", data, ids, axis=1), expected)


@names(["segment_mean", "segment_cumsum"], "segment_cumsum")
def test_every_form_of_ids_labels_the_axes_of_a_tuple(backend, name):
    data, ids = inputs((35, 3, 6), (1, 2))
    ids, function = np.sort(ids.clip(0), None), getattr(shoal, name)
    (expected,) = check(backend, name, data, ids.reshape(3, 6), (1, 2), (1, 2))
    flat, offsets = backend.array(ids), backend.array(np.searchsorted(ids, range(S + 1)))
    for given in (
        {"segment_ids": flat},
        {"segment_ids": ids.reshape(3, 6).tolist()},
        {"segment_ids": shoal.group(flat, S)},
        {"offsets": offsets},
    ):
        found = function(backend.array(data), num_segments=S, axis=(1, 2), **given)
        assert_close(backend, found, expected)


@pytest.mark.frameworks
@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize(
    "shape", [(3, 6), (18,), (3, 1), (1, 3, 6), (1, 1, 6), (35, 3, 6)], ids=str
)
def test_weights(backend, shape, as_list):
    (data, ids), weights = inputs((35, 3, 6), (1, 2)), inputs(shape, ())[0]
    full = np.broadcast_to(weights.reshape(3, 6) if shape == (18,) else weights, data.shape)
    masks = ids == np.arange(S - 1)[:, None, None]
    sums, totals = (np.einsum("tij,sij->ts", x, masks) for x in (data * full, full))
    given = weights.tolist() if as_list else backend.array(weights)
    found = shoal.segment_mean(backend.array(data), backend.array(ids), weights=given, axis=1)
    np.testing.assert_allclose(backend.numpy(found), sums / totals, rtol=2e-6, strict=True)


def test_rows_gather_along_the_axis(backend):
    data = backend.array([[1, 2, 4], [8, 16, 32]], "float32")
    found = shoal.segment_sum(data, [0, 0, 1, 1], rows=[2, 0, 1, 3], weights=[1, 2, 3, 4], axis=1)
    assert backend.numpy(found).tolist() == [[6, 6], [48, 48]]


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"axis": 3}, "axis is 3"),
        ({"axis": None}, "axis is None"),
        ({"axis": False}, "axis is False"),
        ({"axis": ()}, "one or more different axes"),
        ({"axis": (1, -2)}, "one or more different axes"),
        ({"axis": -1}, r"segment_ids has shape \(3, 6\)"),
        ({"axis": 0}, r"segment_ids has shape \(3, 6\)"),
        ({"segment_ids": np.zeros(5, int)}, "segment_ids has 5 ids"),
        ({"segment_ids": np.zeros((3, 6))}, "segment_ids has type float64"),
        ({"weights": np.ones(6)}, r"weights has shape \(6,\)"),
        ({"weights": np.ones((2, 1, 1))}, r"weights has shape \(2, 1, 1\)"),
        ({"rows": np.zeros(18, int)}, "with rows it must have one axis"),
        ({"segment_ids": [0], "rows": [0], "weights": [[1, 2]]}, "the shape of rows"),
        ({"segment_ids": [0], "rows": [0], "sparse_grad": True}, "sparse_grad is True"),
    ],
)
def test_refuses(changes, words):
    given = {"data": np.ones((2, 3, 6)), "segment_ids": np.zeros((3, 6), int), "axis": 1}
    with pytest.raises(shoal.ShoalError, match=f"^segment_sum: .*{words}"):
        shoal.segment_sum(**given | changes)


@pytest.mark.backends("cpu")
def test_a_nested_tensor_has_no_other_axis():
    nested = torch.nested.nested_tensor_from_jagged(torch.ones(3, 3), torch.tensor([0, 1, 3]))
    with pytest.raises(shoal.InvalidProblemError, match="omit axis"):
        shoal.segment_sum(nested, axis=1)


def test_decreasing_offsets_are_rejected(backend):
    def reduce(backend):
        data, offsets = backend.array(np.ones((35, 9), "float32")), backend.array([0, 5, 3, 9])
        return shoal.segment_sum(data, offsets=offsets, axis=1)

    assert_rejected(backend, reduce, "offsets must not decrease")


@pytest.mark.backends("cpu")
def test_the_bits_do_not_depend_on_the_number_of_threads(retune):
    retune(shoal._runtime.cpu.queue, BYTES_PER_THREAD=1)
    (data, ids), found = inputs((203, 99), (1,)), set()
    for threads in 1, 2, 7:
        with shoal.options(threads=threads):
            found.add(call("segment_mean", data, ids, axis=1).tobytes())
    assert len(found) == 1


@pytest.mark.frameworks
@names(["segment_mean", "segment_cumsum", "segment_quantile"], "segment_mean")
def test_other_shapes_run_as_the_same_program(backend, monkeypatch, name):
    def run(shape):
        data, ids = map(backend.array, inputs(shape, (1, 2)))
        if backend.framework == "torch":
            data.requires_grad_()
        result = getattr(shoal, name)(data, segment_ids=ids, axis=1, **OPTIONS.get(name, {}))
        if backend.framework == "torch":
            torch.autograd.grad(result, data, result.detach())

    run((35, 3, 6))
    monkeypatch.setattr(Primitive, "candidates", None)
    monkeypatch.setattr(shoal._ops.grouping.axes, "_call", None)
    run((36, 4, 5))


def functions_of_data(backend, name, xp, **options):
    """Return data, a function of it that uses `axis`, and the same function by transposing."""
    data, ids = map(backend.array, inputs((35, 3, 6), (1, 2)))

    def along(x):
        return as_tuple(call(name, x, ids, axis=1, **options))[0]

    return data, along, lambda x: by_transposing(xp, name, x, ids, (1, 2), **options)[0]


@pytest.mark.frameworks("torch")
@names(DIFFERENTIABLE, "segment_mean")
def test_torch_derivatives(backend, name):
    data, *functions = functions_of_data(backend, name, torch)

    def derivatives(function):
        result = function(leaf := data.clone().requires_grad_())
        (plain,) = torch.autograd.grad(result, leaf, result.detach(), retain_graph=True)
        (first,) = torch.autograd.grad(result, leaf, result, create_graph=True)
        (second,) = torch.autograd.grad(first, leaf, data)
        return plain, second, torch.func.jvp(function, (data,), (1 / data,))[1]

    found = derivatives(functions[0])
    assert_close(backend, found, derivatives(functions[1]))
    assert found[0].is_contiguous()


@pytest.mark.frameworks("torch")
@pytest.mark.parametrize("shape", [(3, 6), (35, 3, 6)], ids=str)
@pytest.mark.parametrize("skip_nan", [False, True])
@pytest.mark.exhaustive
def test_gradients_with_weights(backend, shape, skip_nan):
    data, ids = map(backend.array, inputs((35, 3, 6), (1, 2)))
    data[::3, 1] = np.nan if skip_nan else 1
    weights = backend.array(inputs(shape, ())[0])
    leaves = data.requires_grad_(), weights.requires_grad_()
    found = call("segment_mean", data, ids, weights=weights, axis=1, skip_nan=skip_nan)
    options = {"weights": to_front(torch, weights, (-2, -1)), "skip_nan": skip_nan}
    (expected,) = by_transposing(torch, "segment_mean", data, ids, (1, 2), **options)
    gradients = [torch.autograd.grad(x, leaves, x.detach().nan_to_num()) for x in (found, expected)]
    assert_close(backend, *gradients)
    assert gradients[0][0].isfinite().all()


@pytest.mark.frameworks("torch")
@pytest.mark.backends("cpu", "cuda")
@names(["segment_mean", "segment_cumsum", "segment_quantile"], "segment_mean")
@pytest.mark.parametrize("transform", ["vmap", "compile"])
def test_torch_transforms(backend, name, transform):
    data, *functions = functions_of_data(backend, name, torch)
    if transform == "vmap":
        data, functions = torch.stack([data, 1 / data], 2), [torch.vmap(x, 2) for x in functions]
    else:
        torch.compiler.reset()
        compiler = "inductor" if backend.name == "cuda" else "aot_eager"
        functions[0] = torch.compile(functions[0], fullgraph=True, dynamic=True, backend=compiler)
    results = [function(data.requires_grad_()) for function in functions]
    assert_close(backend, *((x, *torch.autograd.grad(x, data, x.detach())) for x in results))


@pytest.mark.frameworks("jax")
@names(["segment_mean", "segment_std", "segment_quantile"], "segment_mean")
def test_jax_transforms(backend, name):
    jax = backend.library
    data, *functions = functions_of_data(backend, name, jax.numpy)

    def transformed(function, x):
        result, pull_back = jax.vjp(function, x)
        mapped = jax.vmap(function, 1)(jax.numpy.stack([x, 1 / x], 1))
        return *pull_back(result), jax.jvp(function, (x,), (1 / x,))[1], mapped

    assert_close(backend, *(function(data) for function in functions))
    assert_close(backend, *(jax.jit(functools.partial(transformed, x))(data) for x in functions))


@pytest.mark.exhaustive
@pytest.mark.frameworks("jax")
def test_xla_makes_no_copy_in_either_pass(backend):
    data, ids = map(backend.array, inputs((512, 16, 32), (1, 2)))
    loss = backend.library.value_and_grad(lambda x: call("segment_mean", x, ids, axis=1).sum())
    memory = backend.library.jit(loss).lower(data).compile().memory_analysis()
    assert memory.temp_size_in_bytes < data.nbytes / 2


@pytest.mark.backends("emulator", "cuda")
def test_a_gpu_makes_no_copy(backend):
    data, ids = map(backend.array, inputs((256, 1000), (1,)))
    reduce, limit = functools.partial(call, "segment_mean", data, ids, axis=1), 256 * 1000 * 4 / 2
    reduce()
    if backend.name == "cuda":
        with allocating_under(limit):
            reduce()
        return
    tracemalloc.start()
    reduce()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit


@pytest.mark.backends("cpu")
def test_the_cpu_makes_no_copy():
    """The threads allocate their own tiles, which only the operating system sees."""
    script = """
        import resource, sys, numpy as np, shoal

        def peak():
            unit = 1 if sys.platform == "darwin" else 1024
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

        data, months = np.ones((8000, 3650), np.float32), np.arange(3650) // 30 % 12
        shoal.unsorted_segment_mean(data[:256], months, axis=1)
        ballast = np.ones(peak(), np.uint8)  # Memory in use is now at its peak.
        before = peak()
        assert (shoal.unsorted_segment_mean(data, months, axis=1) == 1).all()
        print((peak() - before) / data.nbytes)
    """
    assert float(python(script)) < 0.3
