"""Functions that use shoal are exported with symbolic sizes, serialized, loaded and run."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shoal
from shoal._interop import encoding
from shoal._interop.jax import lowering
from tests.cases import derivatives, samples
from tests.support.checks import as_tuple, assert_matches, refused
from tests.support.jax_export import SymbolicCall, export, reloaded, spec
from tests.support.processes import python

pytestmark = pytest.mark.frameworks("jax")

N, M, S = jax.export.symbolic_shape("n, m, s")
ROWS = spec((N,)), spec((N,), "int32")


@pytest.fixture(autouse=True)
def _on_the_device(backend):
    with jax.default_device(jax.devices(backend.name)[0]):
        yield


@pytest.fixture
def _x64():
    with jax.enable_x64(True):
        yield


def fails(*words):
    """Expect an error of shoal's inside one of XLA's."""
    return pytest.raises(jax.errors.JaxRuntimeError, match=".*".join(words))


def total(x, ids):
    return shoal.unsorted_segment_sum(x, ids, x.shape[0] // 2 + 1, deterministic=True)


@samples("streams")
@pytest.mark.usefixtures("_x64")
def test_matches_the_reference(backend, sample):
    arguments = sample.arguments()
    call = SymbolicCall(sample.operation, backend.arrays(arguments))
    result = reloaded(call.export()).call(call.arrays, call.sizes)
    assert_matches(backend, result, sample.operation, arguments)


@derivatives("streams", "layouts")
@pytest.mark.usefixtures("_x64")
def test_reverse_mode(backend, sample, point):
    call = SymbolicCall(sample.operation, backend.arrays(point.arguments))
    loaded, cotangent = reloaded(call.export(), vjp_order=1), point.like(point.output)

    def function(x):
        return as_tuple(loaded.call(call.arrays | {point.by: x}, call.sizes))[0]

    (gradient,) = jax.vjp(function, point.x)[1](backend.array(cotangent))
    point.assert_rounded(gradient, point.vjp(cotangent, **point.arguments))


def test_one_program_serves_every_size():
    loaded, rng = reloaded(export(total, spec((N, M)), ROWS[1])), np.random.default_rng(0)
    for rows, columns in (1, 1), (50_000, 1), (7, 3), (1, 1):
        x, ids = rng.integers(9, size=(rows, columns)).astype("float32"), rng.integers(5, size=rows)
        expected = shoal.unsorted_segment_sum(x, ids, rows // 2 + 1)
        np.testing.assert_array_equal(loaded.call(x, ids.astype("int32")), expected)


def test_a_size_may_turn_out_to_be_zero():
    def tail(x, ids):
        return shoal.topk(x, x.shape[0] - 1).values, shoal.scatter_add(x, 0, ids[1:], x[1:])

    found = export(tail, *ROWS).call(jnp.array([3.0]), jnp.array([0]))
    assert [each.tolist() for each in found] == [[], [3]]


@pytest.mark.pooled
def test_a_loaded_function_runs_in_a_loop_and_is_exported_again():
    loaded = reloaded(export(lambda x, ids: shoal.segment_sum(x, ids, x.shape[0]), *ROWS))

    def repeated(x, ids):
        return jax.lax.fori_loop(0, 20, lambda _, x: loaded.call(x, ids), x)

    x = np.arange(5003, dtype="float32")
    ahead = (np.arange(5003, dtype="int32") + 1) % 5003
    for call in jax.jit(repeated), reloaded(export(repeated, *ROWS)).call:
        np.testing.assert_array_equal(call(x, ahead), np.roll(x, 20))


@pytest.mark.parametrize("in_axes", [(0, None), (0, 0), (None, 0)], ids=str)
@pytest.mark.pooled
def test_vmap_with_a_symbolic_batch(in_axes):
    x, ids = jnp.arange(12.0).reshape(3, 4), jnp.arange(12).reshape(3, 4) % 5 - 1
    given = [each if axis == 0 else each[0] for each, axis in zip((x, ids), in_axes, strict=True)]
    mapped = jax.vmap(total, in_axes)
    loaded = reloaded(export(mapped, *(spec((M, N)[-x.ndim :], x.dtype) for x in given)))
    np.testing.assert_array_equal(loaded.call(*given), mapped(*given))


@pytest.mark.exhaustive
def test_forward_mode_of_a_fused_call_without_x64():
    def change(x, ids):
        def attend(x):
            return shoal.segment_attention(x[: x.shape[0] // 2], x, x, ids)

        return jax.jvp(attend, (x,), (x,))[1]

    x, ids = jnp.arange(8.0).reshape(4, 2) / 8, jnp.array([1, 0, 1, 1])
    found = export(change, spec((N, 2)), ROWS[1]).call(x, ids)
    np.testing.assert_allclose(found, change(x, ids), 1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("option", ["density", "return_squares"])
def test_the_gradient_of_float64_sums_without_x64(option):
    def count(x, edges):
        return shoal.histogram(x, edges, weights=x, **{option: True})

    def gradients(function):
        def loss(*given):
            return sum((each**2).sum() for each in function(*given))

        return jnp.concatenate(jax.grad(loss, (0, 1))(jnp.arange(5.0), jnp.array([0.0, 1, 4])))

    loaded = reloaded(export(count, ROWS[0], spec((S + 1,))), vjp_order=1)
    np.testing.assert_allclose(gradients(loaded.call), gradients(count), 1e-6, 1e-6)


@pytest.mark.parametrize("name", ["scatter", "weighted", "mapped"])
@pytest.mark.pooled
def test_rules_and_users_share_sizes_as_values_without_x64(name):
    def scatter(x, ids):
        return shoal.scatter_reduce(x[:, 0], 0, ids, 2 * x[:, 1], "max")

    def weighted(x, ids):
        return shoal.segment_max(x, ids, x.shape[0], rows=ids, weights=x[:, 0])

    def mapped(x, ids):
        return jax.vmap(lambda ids: shoal.segment_sum(x, ids, x.shape[0]))(ids[None])

    inner = jax.jit(locals()[name])

    def loss(x, ids):
        return inner(x, ids).sum() * jnp.clip(ids, 0, x.shape[0]).sum()

    x, ids = jnp.arange(6.0).reshape(3, 2), jnp.array([1, 1, 7])
    loaded = reloaded(export(loss, spec((N, M + 1)), ROWS[1]), vjp_order=1)
    np.testing.assert_array_equal(jax.grad(loaded.call)(x, ids), jax.grad(loss)(x, ids))


@pytest.mark.pooled
def test_groups_are_passed_and_returned():
    group = reloaded(export(lambda ids: shoal.group(ids, 2), ROWS[1]))
    groups = group.call(jnp.array([1, 0, 1]))
    symbolic = jax.tree.map(lambda each: spec((3, N), each.dtype), groups)
    reduce = reloaded(export(shoal.segment_sum, ROWS[0], symbolic))
    assert reduce.call(jnp.array([1.0, 2, 4]), groups).tolist() == [2, 5]
    with pytest.raises(shoal.UnsupportedError, match="needs a constant"):
        export(lambda ids: shoal.group(ids, ids.shape[0]), ROWS[1]).serialize()


@pytest.mark.backends("cpu")
@pytest.mark.every_case
@pytest.mark.parametrize("is_symbolic", [False, True], ids=["constant", "symbolic"])
@pytest.mark.parametrize("axis", ["Auto", "Explicit"])
def test_sharded_rows(axis, is_symbolic):
    types = (jax.sharding.AxisType[axis],)
    mesh = jax.make_mesh((2,), ("x",), types, devices=jax.devices("cpu")[:2])
    rows, size = jax.NamedSharding(mesh, jax.P("x")), 2 * N if is_symbolic else 4
    specs = [jax.ShapeDtypeStruct((size,), each.dtype, sharding=rows) for each in ROWS]
    if axis == "Explicit" and is_symbolic:
        with refused(shoal.UnsupportedError, "unsorted_segment_sum", "export constant sizes"):
            export(total, *specs)
        return
    loaded = reloaded(export(total, *specs), vjp_order=1)
    x, ids = jax.device_put((np.float32([1, 2, 4, 8]), np.int32([1, 0, 1, 5])), rows)
    with jax.set_mesh(mesh):
        compiled = jax.jit(loaded.call).lower(x, ids).compile()
        assert compiled(x, ids).tolist() == [2, 5, 0]
        assert jax.grad(lambda x: loaded.call(x, ids)[1])(x).tolist() == [1, 0, 1, 0]
    assert ("all-gather" in compiled.as_text()) == (axis == "Auto")


@pytest.mark.backends("cpu")
def test_a_program_holds_nothing_of_its_machine():
    def stored(threads):
        with shoal.options(threads=threads):
            return export(total, spec((10**6,)), spec((10**6,), "int32")).mlir_module()

    first, second = [stored(threads).partition("#loc")[0] for threads in (1, 7)]
    assert first == second
    assert "ui8" not in first  # a workspace would be an array of bytes


@pytest.mark.backends("cpu")
@pytest.mark.every_case
@pytest.mark.parametrize(
    ("name", "arguments", "error", "words"),
    [
        ("segment_sum", lambda x, y: (x, y.astype(int), 2), ValueError, "m ids, but data has n"),
        ("segment_sum", lambda x, y: (x, x.astype(int), N - 2), ValueError, "'n - 2 >= 0'"),
        ("histogram", lambda x, y: (x, M, (0, 1)), TypeError, "pass the edges"),
        ("histogram", lambda x, y: (x, y), ValueError, "'m - 1 >= 1'"),
        ("histogramdd", lambda x, y: (x[:, None] * y,), TypeError, "columns of sample"),
        ("segment_attention", lambda x, y: (*[x[None]] * 3, [0]), TypeError, "pass scale"),
    ],
)
def test_refusals_at_export(name, arguments, error, words):
    with refused(error, name, words):
        export(lambda x, y: getattr(shoal, name)(*arguments(x, y)), spec((N,)), spec((M,)))


@pytest.mark.every_case
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, y: shoal.topk(x, y.shape[0]), "k is 5000; it must be from 0 to 3"),
        (lambda x, y: shoal.gather(x[None], 0, y[None].astype(int)), r"has shape \(1, 5000\)"),
        (lambda x, y: shoal.segment_attention(*[y[None]] * 3, [0], scale=1), "5000 channels"),
    ],
)
def test_refusals_once_the_sizes_are_known(function, words):
    exported = export(function, spec((N,)), spec((M,)))
    with fails("shoal's exported", words):
        jax.block_until_ready(exported.call(jnp.ones(3), jnp.ones(5000)))


def test_a_size_beyond_32_bit_counters_is_refused():
    exported = export(lambda ids, x: shoal.group(ids, x.shape[1]).order, ROWS[1], spec((0, S)))
    with fails("int64", "as a constant"):
        exported.call(jnp.array([0]), jnp.zeros((0, 2**30 + 1))).block_until_ready()


def test_a_size_that_jax_wraps_is_refused():
    exported = export(lambda x: shoal.unique(x, size=1), spec((0, N)))
    with fails("must fit int32"):
        exported.call(jnp.zeros((0, 2**32 + 1))).block_until_ready()


def test_a_later_version_is_refused_at_compilation(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(encoding, "VERSION", encoding.VERSION + 1)
        exported = export(lambda x, ids: total(x, ids), *ROWS)
    with fails("upgrade shoal"):
        jax.jit(exported.call).lower(jnp.ones(2), jnp.array([0, 1])).compile()


def test_subnormals_are_kept():
    x, ids = np.full(4, 1e-40, "float32"), np.int32([0, 1, 2, 9])
    assert np.asarray(export(total, *ROWS).call(x, ids)).tobytes() == x[:3].tobytes()


@pytest.mark.pooled
def test_a_site_lasts_as_long_as_xla_holds_it():
    def run(call, size):
        return call(jnp.ones(size), jnp.ones(size, int))[1]

    exported, before = export(total, *ROWS), set(lowering._held)
    kept = jax.jit(exported.call).lower(spec((2,)), spec((2,), "int32")).compile()
    assert run(kept, 2) == 2
    for size in range(3, 7):
        assert run(jax.jit(lambda *given: exported.call(*given)), size) == size
        lowering.call_state.cache_clear()
        jax.clear_caches()
        gc.collect()
    assert len(lowering._held - before) <= 3
    assert run(kept, 2) == 2


@pytest.mark.backends("cpu")
@pytest.mark.pooled
def test_exit_while_a_first_run_is_pending():
    script = """
        import signal, jax, jax.numpy as jnp, shoal, shoal.export.jax

        def call(x, offsets):
            for _ in range(3):
                x = x @ x / 1000
            return shoal.segment_sum(x, offsets=offsets)

        given = jnp.ones((1000, 1000)), jnp.array([0, 500])
        checks = shoal.export.jax.DISABLED_CHECKS
        result = jax.export.export(jax.jit(call), disabled_checks=checks)(*given).call(*given)
        signal.alarm(60)
        print("exiting")
    """
    assert python(script) == "exiting"
