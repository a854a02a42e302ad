"""Runs sharded calls on four host devices, over explicit and automatic meshes."""

import functools
import re
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding

import shoal
from tests.cases import derivatives, samples
from tests.support.checks import as_tuple, is_float
from tests.support.sharded import (
    PROBLEMS,
    N,
    W,
    assert_as_on_one_device,
    map_arrays,
    pattern,
    sizes_in,
)
from tests.support.workers import Workers, in_workers

pytestmark = [pytest.mark.frameworks("jax"), pytest.mark.backends("cpu")]
each_kind = pytest.mark.parametrize("kind", ["Explicit", "Auto"])


@pytest.fixture(scope="module")
def workers():
    pool = Workers(1, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    yield pool
    pool.close()


def mesh_of(*kinds):
    shape = (4,) if len(kinds) == 1 else (2, 2)
    return jax.make_mesh(shape, ("x", "y")[: len(kinds)], tuple(AxisType[x] for x in kinds))


def split(mesh, x, axis):
    spec = jax.P() if axis is None else jax.P(*[None] * axis, mesh.axis_names)
    return jax.device_put(x, NamedSharding(mesh, spec))


def collectives(function, *arrays):
    """The kind of each collective in the optimized HLO, and the size of its largest result."""
    text = jax.jit(function).lower(*arrays).compile().as_text()
    pattern = r"= (.*?) (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)\S*\("
    return [
        (name, max(prod(map(int, re.findall(r"\d+", x))) for x in re.findall(r"\[(.*?)\]", types)))
        for types, name in re.findall(pattern, text)
    ]


def pattern_like(x):
    return jnp.zeros_like(x) + pattern(x.shape)


def with_gradient(function):
    """Append the first input's gradient to a function's results, if it has one."""

    def both(first, *others):
        results = as_tuple(function(first, *others))
        if not (is_float(first.dtype) and is_float(results[0].dtype)):
            return results
        output, pull_back = jax.vjp(lambda x: as_tuple(function(x, *others))[0], first)
        return *results, *pull_back(pattern_like(output))

    return both


def assert_all_agree(got, expected, operation=None):
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert_as_on_one_device(np.asarray(one), np.asarray(other), operation)


@pytest.mark.parametrize("name", PROBLEMS)
@in_workers
def test_nothing_is_gathered(name):
    """One case has both kinds of mesh, so a short run samples the same problems as for DTensor."""
    for kind in "Explicit", "Auto":
        assert_nothing_is_gathered(name, mesh_of(kind))


def assert_nothing_is_gathered(name, mesh):
    problem = PROBLEMS[name]
    function = with_gradient(problem.function)
    arrays = [split(mesh, *pair) for pair in zip(problem.inputs, problem.axes, strict=True)]
    results = jax.jit(function)(*arrays)
    assert_all_agree(results, jax.jit(function)(*problem.inputs))
    wanted = split(mesh, np.asarray(results[0]), problem.result).sharding
    assert results[0].sharding.is_equivalent_to(wanted, results[0].ndim), results[0].sharding
    found = collectives(function, *arrays)
    assert bool(found) == problem.combines, found
    assert all(size < (N * W / 4 if "topk" in name else N) for _, size in found), found
    assert name in ("topk", "segment_topk", "kthvalue") or {x for x, _ in found} <= {"all-reduce"}


@pytest.mark.pooled
@pytest.mark.backends("cpu", "cuda")
@each_kind
@pytest.mark.parametrize("name", ["max", "softmax", "edges", "topk"])
def test_a_mesh_of_one_device(backend, name, kind):
    function, inputs, axes, *_ = PROBLEMS[name]
    mesh = jax.make_mesh((1,), ("x",), (AxisType[kind],), devices=jax.devices(backend.name)[:1])
    function, arrays = jax.jit(with_gradient(function)), list(map(split, [mesh] * 4, inputs, axes))
    assert_all_agree(function(*arrays), function(*map(backend.array, inputs)))
    assert not re.search("manual_computation|Partitioning", function.lower(*arrays).as_text())


def variants(sample):
    """Yield a mesh and a sample's arguments, whole and split, for each size of their axes.

    That size is cut to a multiple of 4. Only the greatest is also split on an automatic mesh.
    """
    sizes = sizes_in(arguments := sample.arguments())
    for size, kind in [*((x, "Explicit") for x in sizes), *((x, "Auto") for x in sizes[:1])]:
        mesh = mesh_of(kind)

        def cut(x, size=size):
            return x[tuple(slice(n // 4 * 4 if n == size else n) for n in x.shape)]

        def place(x, size=size, mesh=mesh):
            return split(mesh, cut(x), x.shape.index(size) if size in x.shape else None)

        try:
            sample.operation(**map_arrays(cut, arguments))
        except shoal.ShoalError:  # Another argument depends on that size.
            continue
        if size >= 4 or not size:
            yield (
                mesh,
                map_arrays(lambda x: jnp.asarray(cut(x)), arguments),
                map_arrays(place, arguments),
            )


@pytest.mark.exhaustive
@samples()
@in_workers
def test_eager_results(backend, sample):
    with jax.enable_x64(True):
        for _, whole, sharded in variants(sample):
            operation = sample.operation
            assert_all_agree(operation(**sharded), operation(**whole), operation)


@pytest.mark.exhaustive
@derivatives("gradient", "layouts")
@in_workers
def test_derivatives(backend, sample, by):
    def both_modes(arguments):
        def function(x):
            return as_tuple(sample.operation(**arguments | {by: x}))[0]

        x = arguments[by]
        tangent = jax.jvp(function, (x,), (pattern_like(x),))[1]
        return tangent, jax.vjp(function, x)[1](pattern_like(tangent))

    with jax.enable_x64(True):
        for mesh, whole, sharded in variants(sample):
            expected = both_modes(whole)
            with jax.set_mesh(mesh):
                assert_all_agree(both_modes(sharded), expected)


IDS = np.random.default_rng(1).integers(-1, 6, (8, 16)).astype("int32")
DATA = np.random.default_rng(2).integers(-9, 9, (8, 16, 4)).astype("float32")
MAPPED = {
    "sum": lambda x, ids: shoal.unsorted_segment_sum(x, ids, 5),
    "max": lambda x, ids: shoal.unsorted_segment_max(x, ids, 5, return_indices=True),
    "weighted": lambda x, ids: shoal.segment_mean(x, ids, 5, weights=x[:, 0] ** 2 + 1),
    "attention": lambda x, ids: shoal.segment_attention(x[:4] / 9, x / 9, x, ids, rows=ids + 3),
}


@each_kind
@pytest.mark.parametrize(
    ("name", "axis"),
    [("sum", 0), ("sum", 1), ("max", 0), ("max", 1), ("weighted", 0), ("attention", 0)],
)
@in_workers
def test_vmap_over_ids(name, axis, kind):
    function = with_gradient(jax.vmap(MAPPED[name]))
    arrays = [split(mesh_of(kind), x, axis) for x in (DATA, IDS)]
    results = jax.jit(function)(*arrays)
    assert_all_agree(results, jax.jit(function)(DATA, IDS))
    assert results[-1].sharding.is_equivalent_to(arrays[0].sharding, 3)
    assert {name for name, _ in collectives(function, *arrays)} == (
        {"all-reduce"} if axis else set()
    )


@pytest.mark.pooled
@pytest.mark.parametrize("count", [1, 4])
@in_workers
def test_vmap_over_ids_of_rows_that_are_gathered(count):
    function = jax.jit(jax.vmap(lambda x, ids: shoal.segment_cumsum(x, ids, 5)))
    mesh = jax.make_mesh((count,), ("x",), (AxisType.Explicit,))
    assert_all_agree(function(split(mesh, DATA, 1), split(mesh, IDS, 1)), function(DATA, IDS))


@pytest.mark.pooled
@each_kind
@in_workers
def test_nested_vmaps_sum_the_gradient_of_shared_data(kind):
    function = with_gradient(jax.vmap(jax.vmap(MAPPED["sum"], (None, 0)), (None, 1)))
    ids = IDS.reshape(4, 2, 16)
    for axis in 0, None:
        results = jax.jit(function)(DATA[0], split(mesh_of(kind), ids, axis))
        assert_all_agree(results, jax.jit(function)(DATA[0], ids))


@each_kind
@pytest.mark.parametrize("axis", [0, 1])
@in_workers
def test_a_scan_carries_sharded_results(axis, kind):
    def step(carry, _):
        carry = shoal.scatter_add(shoal.sort(carry).values, 0, IDS, carry)
        return shoal.segment_cumsum(carry, IDS[:, 0], 6), None

    function = with_gradient(lambda x: jax.lax.scan(step, x, length=2)[0])
    results = jax.jit(function)(x := split(mesh_of(kind), DATA[..., 0], axis))
    assert_all_agree(results, function(DATA[..., 0]))
    assert kind == "Auto" or results[0].sharding.is_equivalent_to(x.sharding, 2)


@pytest.mark.pooled
@pytest.mark.parametrize(
    "kinds", [["Explicit"] * 2, ["Auto"] * 2, ["Explicit", "Auto"]], ids="-".join
)
@pytest.mark.parametrize("axes", ["xy", "yx"])
@in_workers
def test_rows_and_columns_on_two_mesh_axes(axes, kinds):
    function, inputs, *_ = PROBLEMS["max"]
    function, mesh = with_gradient(function), mesh_of(*kinds)
    arrays = [jax.device_put(x, NamedSharding(mesh, jax.P(*axes[: x.ndim]))) for x in inputs]
    results = jax.jit(function)(*arrays)
    assert_all_agree(results, jax.jit(function)(*inputs))
    assert results[0].sharding.is_equivalent_to(NamedSharding(mesh, jax.P(None, axes[1])), 2)
    assert {name for name, _ in collectives(function, *arrays)} == {"all-reduce"}


@pytest.mark.pooled
@in_workers
def test_shardings_that_only_jit_knows():
    function, inputs, *_ = PROBLEMS["mean"]
    rows = NamedSharding(mesh_of("Auto", "Auto"), jax.P(("y", "x")))
    sharded = jax.jit(function, in_shardings=rows)
    assert_all_agree(sharded(*inputs), function(*inputs))
    text = sharded.lower(*inputs).compile().as_text()
    assert ("all-reduce" in text, "all-gather" in text) == (True, False)


@pytest.mark.pooled
@each_kind
@pytest.mark.parametrize("order", [(2, 0, 3, 1), (3, 1)], ids=str)
@in_workers
def test_devices_in_another_order(order, kind):
    """A tie goes to the first row, and not to the first device."""
    function, inputs, *_ = PROBLEMS["max"]
    mesh = Mesh(np.array(jax.devices())[list(order)], ("x",), (AxisType[kind],))
    function, arrays = jax.jit(with_gradient(function)), [split(mesh, x, 0) for x in inputs]
    assert_all_agree(function(*arrays), function(*inputs))


@pytest.mark.pooled
@pytest.mark.parametrize("axes", [(1, 0, 0), (0, None, 1), (None, 1, 0)], ids=str)
@pytest.mark.parametrize("name", ["scatter_mean", "scatter_max"])
@in_workers
def test_derivatives_where_one_mesh_axis_splits_rows_and_columns(name, axes):
    function, inputs, *_ = PROBLEMS[name]

    @jax.jit
    def both_modes(updates, index, target):
        def by_floats(updates, target):
            return function(updates, index, target)

        _, tangent = jax.jvp(by_floats, (updates, target), (updates, target))
        return tangent, jax.vjp(by_floats, updates, target)[1](tangent)

    arrays = map(functools.partial(split, mesh_of("Explicit")), inputs, axes)
    assert_all_agree(both_modes(*arrays), both_modes(*inputs))


@pytest.mark.pooled
@in_workers
def test_uneven_shards_are_gathered():
    rows = NamedSharding(mesh_of("Auto"), jax.P("x"))

    def function(x, ids):
        x = jax.lax.with_sharding_constraint(x[:13], rows)
        return shoal.unsorted_segment_sum(x, ids[:13], 5)

    expected = shoal.unsorted_segment_sum(DATA[0, :13], IDS[0, :13], 5)
    assert_all_agree(jax.jit(function)(DATA[0], IDS[0]), expected)


@pytest.mark.pooled
@pytest.mark.parametrize("manual", ["x", "xy"])
@each_kind
@in_workers
def test_inside_shard_map(kind, manual):
    def local(x, ids):
        return jax.lax.psum(shoal.unsorted_segment_sum(x, ids, 5), tuple(manual))

    mesh, spec = mesh_of(kind, kind), jax.P(tuple(manual))
    function = jax.shard_map(local, in_specs=spec, out_specs=jax.P(), axis_names=set(manual))
    expected = with_gradient(MAPPED["sum"])(DATA[0], IDS[0])
    with jax.set_mesh(mesh):
        arrays = [split(mesh, x[0], 0) for x in (DATA, IDS)]
        assert_all_agree(jax.jit(with_gradient(function))(*arrays), expected)


@pytest.mark.pooled
@each_kind
@in_workers
def test_partial_sums_are_rounded_once_and_repeat(kind):
    x = split(mesh_of(kind), np.float16([6e4, 6e4, 2048, 1, -6e4, -6e4, -2048, 0.5]), 0)
    sums = [shoal.segment_sum(x, offsets=jnp.array([0, 8])).item() for _ in range(3)]
    assert sums == [1.5] * 3


@pytest.mark.pooled
@each_kind
@in_workers
def test_an_automatic_range_and_length(kind):
    mesh = mesh_of(kind)
    assert_all_agree(shoal.histogram(split(mesh, DATA, 0), 7), shoal.histogram(jnp.array(DATA), 7))
    assert_all_agree(shoal.bincount(split(mesh, IDS[0], 0)), shoal.bincount(jnp.array(IDS[0])))


@pytest.mark.pooled
@in_workers
def test_the_backward_pass_builds_only_its_own_shard():
    x = split(mesh_of("Explicit"), np.arange(4000, dtype="float32"), 0)
    for function in (
        lambda x: shoal.topk(x, 3).values,
        lambda x: shoal.segment_max(x, offsets=[0, 9]),
    ):
        gradient = jax.jit(jax.grad(lambda x, function=function: function(x).sum()))
        assert "[4000]" not in gradient.lower(x).compile().as_text()


@pytest.mark.pooled
@in_workers
def test_only_an_automatic_mesh_puts_a_callback_in_the_program():
    def text(function, *arrays):
        return jax.jit(functools.partial(function, num_segments=5)).lower(*arrays).as_text()

    arrays = {
        kind: [split(mesh_of(kind), x[0], 0) for x in (DATA, IDS)]
        for kind in AxisType.__members__
        if kind != "Manual"
    }
    assert "Partitioning" not in text(shoal.segment_max, DATA[0], IDS[0])
    assert "Partitioning" not in text(shoal.segment_max, *arrays["Explicit"])
    # JAX may drop the callback's address from its cache key, so the rest must tell calls apart.
    texts = [text(each, *arrays["Auto"]) for each in (shoal.segment_max, shoal.segment_min)]
    assert len({re.search(r'shoal = "(\w+)"', each)[1] for each in texts}) == 2
