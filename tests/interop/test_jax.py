"""Runs the shared cases through JAX, eagerly and under transformations, with and without x64."""

import ctypes
import functools
import gc
import pickle
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import shoal
from shoal._interop.jax import casts, ffi, lowering
from shoal._ops.segment.cuda import tuning
from shoal._runtime.devices import DEVICES
from tests.cases import all_samples, derivatives, rows, samples
from tests.support import emulator
from tests.support.checks import as_tuple, assert_agrees, assert_matches, refused
from tests.support.points import Point
from tests.support.processes import python

pytestmark = pytest.mark.frameworks("jax")


@pytest.fixture(autouse=True)
def _x64_on_the_device(backend):
    with jax.enable_x64(True), jax.default_device(jax.devices(backend.name)[0]):
        yield


@pytest.fixture
def _no_x64(_x64_on_the_device):
    with jax.enable_x64(False):
        yield


def jitted(operation, given):
    arrays = {name: x for name, x in given.items() if isinstance(x, jax.Array)}
    return jax.jit(lambda arrays: operation(**given | arrays))(arrays)


def narrow(value):
    if isinstance(value, list):
        return list(map(narrow, value))
    if not isinstance(value, np.ndarray):
        return value
    return value.astype(jax.dtypes.canonicalize_dtype(value.dtype))


def narrow_arguments(arguments):
    """Offsets are clipped first, because they would decrease if they wrapped around."""
    if (offsets := arguments.get("offsets")) is not None and offsets.itemsize == 8:
        arguments = arguments | {"offsets": offsets.clip(-(2**31), 2**31 - 1)}
    return {name: narrow(value) for name, value in arguments.items()}


@all_samples("layouts")
def test_matches_the_reference(backend, sample):
    arguments = sample.arguments()
    result = sample.operation(**backend.arrays(arguments))
    assert_matches(backend, result, sample.operation, arguments)


@samples("streams")
@pytest.mark.usefixtures("_no_x64")
def test_jit_without_x64(backend, sample):
    arguments = narrow_arguments(sample.arguments())
    result = jitted(sample.operation, backend.arrays(arguments))
    expected = sample.operation.reference(**arguments)
    for got, wanted in zip(as_tuple(result), as_tuple(expected), strict=True):
        assert_agrees(backend.numpy(got), narrow(wanted), sample.operation)


@pytest.mark.parametrize(
    "failure", [row for row in rows("FAILURES") if "out" not in row.arguments], ids=lambda x: x.id
)
def test_refuses(backend, failure):
    with refused(failure.error, failure.operation.name, *failure.words):
        failure.operation(**backend.arrays(failure.arguments))


@derivatives("gradient", "layouts")
def test_reverse_mode(backend, sample, point):
    cotangent = point.like(point.output)
    _, pull_back = jax.vjp(point.f, point.x)
    point.assert_gradient(sample, pull_back(backend.array(cotangent))[0], cotangent)


@derivatives("gradient", "layouts")
def test_forward_mode(backend, point):
    tangent = point.like(point.values)
    result, change = jax.jvp(point.f, (point.x,), (backend.array(tangent),))
    assert change.dtype == result.dtype
    point.assert_rounded(change.astype(tangent.dtype), point.jvp(tangent, **point.arguments))


@derivatives("gradient", "layouts")
@pytest.mark.usefixtures("_no_x64")
def test_a_gradient_holds_no_device_put(backend, sample, by):
    """The transpose of `device_put` copies its operand, unless it is compiled."""
    arguments = narrow_arguments(sample.arguments())
    point = Point(backend, sample.operation, arguments, by)
    result, pull_back = jax.vjp(point.f, point.x)
    assert "device_put" not in str(jax.make_jaxpr(pull_back)(result.block_until_ready()))


@pytest.mark.parametrize(
    ("name", "passes"),
    [("sum", 2), ("mean", 2), ("max", 2), ("softmax", 2), ("logsumexp", 3)],
)
@pytest.mark.usefixtures("_no_x64")
def test_a_common_gradient_is_only_its_kernels(name, passes):
    def both(x, ids):
        result, pull_back = jax.vjp(lambda x: getattr(shoal, f"segment_{name}")(x, ids, 3), x)
        return pull_back(result)

    equations = jax.make_jaxpr(both)(jnp.ones((8, 4)), jnp.zeros(8, int)).eqns
    names = [each.primitive.name for each in equations]
    assert [name for name in names if name != "shoal_narrow"] == ["shoal"] * passes


@derivatives("calculus")
class TestCalculus:
    def test_hessian(self, point):
        expected = np.stack([point.loss_curvature(unit) for unit in point.units()])
        found = jax.jit(jax.hessian(point.loss))(point.x)
        point.assert_close(found, expected.reshape(point.values.shape * 2))

    @pytest.mark.exhaustive
    @pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
    def test_reverse_mode_outside(self, point, inner):
        expected = np.stack([point.loss_curvature(unit) for unit in point.units()])
        found = jax.jit(jax.jacrev(inner(point.loss)))(point.x)
        point.assert_close(found, expected.reshape(point.values.shape * 2))

    def test_gradient_of_a_vmap_over_every_array(self, point):
        arrays = {name: x for name, x in point.given.items() if isinstance(x, jax.Array)}

        def loss(x):
            stacked = {name: jnp.stack([each] * 2, -1) for name, each in arrays.items()}
            call = jax.vmap(lambda batch: point.operation(**point.given | batch), -1)
            return (as_tuple(call(stacked | {point.by: x}))[0] ** 2).sum()

        batch = [point.values, -2 * point.values]
        expected = np.stack([point.loss_gradient(values) for values in batch], -1)
        point.assert_close(jax.jit(jax.grad(loss))(jnp.stack(batch, -1)), expected)

    @pytest.mark.exhaustive
    @pytest.mark.usefixtures("_no_x64")
    def test_gradient_of_a_jit_without_x64(self, backend, point):
        arguments = narrow_arguments(point.arguments)
        point = Point(backend, point.operation, arguments, point.by)
        found = jax.grad(jax.jit(point.loss))(point.x)
        assert found.dtype == "float32"
        expected = point.loss_gradient(point.values)
        np.testing.assert_allclose(backend.numpy(found), expected, 1e-4, 1e-4)


@pytest.mark.usefixtures("_no_x64")
class TestWithoutX64:
    def test_edges_are_still_float64(self):
        x = jnp.array([0.7, 0.1])  # as float32, the first is below 0.7 and the second above 0.1
        edges = list(np.array([0, 0.1, 0.7, 1]))
        counts, edges = jax.jit(lambda x: shoal.histogram(x, edges))(x)
        assert (counts.tolist(), counts.dtype, edges.dtype) == ([0, 2, 0], "int32", "float32")

    def test_weights_still_accumulate_in_float64(self):
        def total(weights):
            return shoal.bincount(jnp.zeros(3, int), weights, length=1)[0]

        value, gradient = jax.value_and_grad(total)(jnp.array([2.0**30, 1, -(2.0**30)]))
        assert (value, value.dtype, gradient.tolist()) == (1, "float32", [1, 1, 1])

    def test_numpy_arrays_that_jax_narrows_stay_narrow(self):
        ids, weights, ones = jnp.array([1, 0, 1]), jnp.array([1.0, 2, 4]), np.ones(3)

        def total(x):
            return shoal.unsorted_segment_sum(x, ids, 3, weights=weights)

        def change(x):
            return jax.jvp(total, (x,), (x,))[1]

        for found in (
            jax.vmap(total)(ones[None])[0],
            change(ones),
            jax.vmap(change)(ones[None])[0],
        ):
            assert (found.tolist(), found.dtype) == ([2, 5, 0], "float32")
        assert jax.vjp(total, weights)[1](ones)[0].tolist() == [1, 2, 4]

    def test_complex_numpy_arrays_stay_narrow_too(self):
        total = jax.vmap(lambda z: shoal.segment_sum(z, jnp.array([0, 0, 1]), 2))
        found = total(np.array([[1, 2j, 4]]))
        assert (found.tolist(), found.dtype) == ([[1 + 2j, 4]], "complex64")

    @pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
    def test_subnormal_edges_and_sums_are_kept(self, transform):
        x, edges = np.float32([-2e-40, 1e-40, 3e-40]), np.float32([-3e-40, 0, 2e-40, 4e-40])
        count = transform(lambda x, edges: shoal.histogram(x, edges, weights=x))
        sums, found = map(np.asarray, count(jnp.asarray(x), jnp.asarray(edges)))
        assert (sums.tolist(), found.tolist()) == (x.tolist(), edges.tolist())

    def test_a_wide_id_in_a_list_is_not_truncated(self):
        with refused(shoal.InvalidProblemError, "segment_sum", "segment_ids"):
            shoal.segment_sum(jnp.ones(2), [0, 2**32], 1)


@pytest.mark.parametrize(
    ("name", "argument"),
    [("group", "num_segments"), ("unique", "size"), ("bincount", "length"), ("histogram", "range")],
)
def test_an_omitted_size_is_named_under_tracing(name, argument):
    function, x = getattr(shoal, name), jnp.array([0, 2, 2])
    mapped = jax.vmap(function)
    for call in (jax.jit(function), jax.jit(lambda _: function(x)), lambda x: mapped(x[None])):
        with refused(shoal.InvalidProblemError, name, f"pass {argument}"):
            call(x)


def test_a_traced_size_is_told_to_be_static():
    with refused(shoal.UnsupportedError, "segment_sum", "static_argnames='num_segments'"):
        jax.jit(shoal.segment_sum)(jnp.ones(2), jnp.zeros(2, int), 1)


def test_an_omitted_size_is_read_under_grad():
    def loss(x):
        return shoal.segment_sum(x, [0, 2, 2])[2] + shoal.unique(x).sum()

    assert jax.grad(loss)(jnp.array([1.0, 1, 2])).tolist() == [1, 1, 2]


def test_groups_pass_through_jit_and_a_pickle():
    groups = jax.jit(shoal.group, static_argnums=1)(jnp.array([1, 0, 1]), 2)
    total = jax.jit(shoal.segment_sum)(jnp.array([1.0, 2, 4]), pickle.loads(pickle.dumps(groups)))
    assert total.tolist() == [2, 5]


def test_scan_and_checkpoint():
    ids = jnp.array([1, 0, 1])

    @jax.checkpoint
    def step(x, _):
        return shoal.unsorted_segment_sum(x * x, ids, 3), None

    gradient = jax.grad(lambda x: jax.lax.scan(step, x, length=2)[0].sum())(jnp.array([1.0, 2, 3]))
    assert gradient.tolist() == [40, 32, 120]


def test_only_a_linear_call_is_transposed():
    x, ids = jnp.ones(3), jnp.array([0, 0, 1])
    transpose = jax.linear_transpose(lambda x: shoal.segment_mean(x, ids, 2), x)
    assert transpose(jnp.array([2.0, 3]))[0].tolist() == [1, 1, 3]
    with pytest.raises(shoal.UnsupportedError, match="not linear"):
        jax.linear_transpose(lambda x: shoal.segment_max(x, ids, 2), x)(jnp.ones(2))


def test_a_jit_is_traced_again_when_the_options_change():
    call = jax.jit(functools.partial(shoal.segment_sum, num_segments=1))
    assert call(jnp.ones(2), jnp.array([0, 5])).tolist() == [1]
    expectation = refused(shoal.InvalidProblemError, "segment_sum", "check_indices")
    with shoal.options(check_indices=True), expectation:
        call(jnp.ones(2), jnp.array([0, 5]))


def test_input_is_kept_and_out_is_refused():
    table, index, updates = jnp.zeros(2), jnp.array([1, 1]), jnp.ones(2)
    assert shoal.scatter_add(table, 0, index, updates).tolist() == [0, 2]
    assert table.tolist() == [0, 0]
    with refused(shoal.UnsupportedError, "scatter_add", "out", "JAX"):
        shoal.scatter_add(table, 0, index, updates, out=table)


def test_kinds_do_not_mix():
    with refused(shoal.InvalidProblemError, "segment_sum", "JAX", "NumPy", "convert"):
        shoal.segment_sum(np.ones(2), jnp.zeros(2, int), 1)


@pytest.mark.backends("cpu")
def test_offsets_that_decrease_raise():
    def total(offsets):
        return shoal.segment_sum(jnp.ones(2), offsets=offsets)

    with refused(shoal.InvalidProblemError, "segment_sum", "offsets[1] is 0, after 1"):
        total(jnp.array([1, 0]))
    with pytest.raises(jax.errors.JaxRuntimeError, match="offsets must not decrease"):
        jax.jit(total)(jnp.array([1, 0])).block_until_ready()


@pytest.mark.backends("cpu")
def test_shard_map_sums_the_gradient_of_a_shared_table():
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "x")
    read = jax.shard_map(
        lambda table, index: shoal.gather(table, 0, index),
        mesh=mesh,
        in_specs=(jax.P(), jax.P("x")),
        out_specs=jax.P("x"),
    )
    gradient = jax.grad(lambda table: read(table, jnp.array([0, 1, 1, 1])).sum())(jnp.zeros(3))
    assert (mesh.size, gradient.tolist()) == (2, [1, 3, 0])


@pytest.mark.backends("cpu")
def test_gradient_of_an_explicitly_sharded_array():
    mesh = jax.make_mesh(
        (2,), ("x",), (jax.sharding.AxisType.Explicit,), devices=jax.devices("cpu")
    )
    with jax.set_mesh(mesh):
        x, ids = (jax.device_put(each, jax.P("x")) for each in (np.ones(4), np.array([1, 0, 1, 5])))
        gradient = jax.grad(lambda x: shoal.unsorted_segment_sum(x, ids, 2)[1])(x)
    assert (gradient.tolist(), gradient.sharding) == ([1, 0, 1, 0], x.sharding)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_casts_give_numpys_bits(dtype):
    least = float(jnp.finfo(dtype).smallest_subnormal)
    steps = [0, 0.4, 0.5, 1, 1.5, 2.5, 77, 2 ** jnp.finfo(dtype).nmant - 0.25, 2**24, np.inf]
    wide = np.outer([least, -least], steps)
    narrow = wide.astype(dtype)
    for values, to in ((wide, dtype), (narrow, "float32"), (narrow, "float64")):
        found = np.asarray(casts.cast(jnp.asarray(values), to))
        assert found.tobytes() == values.astype(to).tobytes()


@pytest.mark.backends("cpu")
def test_a_program_does_not_keep_its_first_callers_arithmetic():
    x, ids = jnp.asarray(np.full(13, 1e-40, "float32")), jnp.arange(13)
    torch.set_flush_denormal(True)
    try:
        shoal.unsorted_segment_sum(x, ids, 13).block_until_ready()
    finally:
        torch.set_flush_denormal(False)
    assert np.asarray(shoal.unsorted_segment_sum(x, ids, 13)).tobytes() == np.asarray(x).tobytes()


def spy_on_launches(monkeypatch, gpu, note):
    """Programs that are built from now on call `note(stream)` at each launch."""
    kind, entry_point = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5), gpu.entry_point
    launch = kind(entry_point("cuLaunchKernelEx"))

    @ffi.immortal
    @kind
    def spy(configuration, *rest):
        note(ctypes.c_int64.from_address(configuration + 32).value)
        return launch(configuration, *rest)

    spies = {"cuLaunchKernelEx": ctypes.cast(spy, ctypes.c_void_p).value}
    monkeypatch.setattr(gpu, "entry_point", lambda name: spies.get(name) or entry_point(name))
    monkeypatch.setattr(lowering, "call_state", functools.cache(lowering._CallState))


@pytest.mark.backends("cpu")
def test_each_card_runs_what_was_chosen_for_it_on_xlas_stream(monkeypatch):
    """The slice fits the shared memory of the first emulated GPU, but not of the second."""
    cards, launches, texts = {0: emulator.EmulatedGpu(), 2: emulator.EmulatedGpu()}, set(), []
    cards[2].props = cards[2].props._replace(arch="sm_75", shared_bytes=64 << 10)
    for ordinal, card in cards.items():
        monkeypatch.setitem(DEVICES, f"cuda:{ordinal}", card)
        spy_on_launches(monkeypatch, card, lambda stream, at=ordinal: launches.add((at, stream)))
    monkeypatch.setattr(lowering, "devices_of", lambda _: {"cuda:0", "cuda:2"})
    monkeypatch.setattr(lowering, "call_state", texts.append)
    x = np.random.default_rng(0).permutation(12_000).astype("float32")
    jax.jit(shoal.sort).trace(x).lower(lowering_platforms=("cuda",))
    call_state, size = lowering._CallState(*texts), lowering.Problem.decode(*texts).workspace_bytes
    assert cards[0].kernels != cards[2].kernels

    source = (emulator.HERE / "xla.cpp").read_text()
    execute = emulator.load(source, (f"-I{jax.ffi.include_dir()}",), jax.__version__).execute
    execute.argtypes, execute.restype = [ctypes.c_void_p] * 6, ctypes.c_char_p

    def run(ordinal, exported=False):
        buffers = x, np.zeros_like(x), np.zeros(x.shape, int), np.zeros(size, "uint8")
        addresses = (ctypes.c_void_p * 4)(*(each.ctypes.data for each in buffers))
        state, stream = call_state.words.buffer_info()[0], 2**40 + ordinal
        handler, count, site = ffi._execute, 4, (ctypes.c_int64 * 4)(0, state, 0, 2)
        if exported:  # it asks XLA for the workspace
            handler, count, state = ffi._execute_exported, 3, site
        error = execute(handler.address, state, stream, ordinal, count, addresses)
        return error or buffers[1].tolist() == list(range(12_000))

    assert size > 0
    assert [run(0), run(2), run(2, exported=True)] == [True] * 3
    assert run(1) == run(7) == run(1, exported=True) == b"the GPU is not JAX's own"
    assert launches == {(0, 2**40), (2, 2**40 + 2)}


def rotations(x, steps):
    """Each step moves the elements seven places on. The last call has nothing to launch."""
    places = jnp.arange(len(x))
    ahead, behind = (places + 1) % len(x), (places - 1) % len(x)

    def step(_, x):
        for deterministic in (False, True):
            x = shoal.unsorted_segment_sum(x, ahead, len(x), deterministic=deterministic)
            x = shoal.gather(x, 0, behind)
            x = shoal.scatter_add(jnp.zeros_like(x), 0, ahead, x, deterministic=deterministic)
        x = shoal.unsorted_segment_max(x, ahead, len(x))
        return shoal.scatter_add(x, 0, ahead[:0], x[:0])

    return jax.lax.fori_loop(0, steps, step, x)


@pytest.mark.backends("cuda")
def test_a_loop_is_replayed_from_command_buffers(backend, monkeypatch):
    gpu, captured = DEVICES[backend.device], []
    spy_on_launches(monkeypatch, gpu, lambda stream: captured.append(gpu.is_capturing(stream)))
    call, values = jax.jit(rotations), np.arange(5003, dtype="float32")
    inputs = [backend.array(values + shift) for shift in range(3)]  # each at its own address
    for shift, x in enumerate(inputs):
        assert call(x, 500).tolist() == np.roll(values + shift, 3500).tolist()
    assert any(captured)
    assert len(captured) < 1500


@pytest.mark.backends("cpu")
def test_a_loop_runs_while_another_thread_holds_the_gil():
    call, x, steps = jax.jit(rotations), jnp.arange(1009.0), 1
    call(x, steps).block_until_ready()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # no thread that waits for the GIL is given it
    try:
        while (result := call(x, steps := 4 * steps)).is_ready() or steps < 1000:
            assert steps < 10**6, "JAX ran every call before it returned"
        deadline = time.monotonic() + 60
        while not result.is_ready():
            assert time.monotonic() < deadline
    finally:
        sys.setswitchinterval(interval)
    assert result.tolist() == np.roll(x, 7 * steps).tolist()


def test_a_second_process_loads_from_the_persistent_cache(backend, tmp_path):
    script = """
        import jax, numpy as np, shoal

        events = []
        jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
        x, ids = np.float32([1, 2, 4]), np.int32([1, 0, 1])
        total = jax.jit(lambda x, ids: shoal.unsorted_segment_sum(x, ids, 2))(x, ids)
        print(total.tolist(), "/jax/compilation_cache/cache_hits" in events)
    """
    settings = {
        "JAX_PLATFORMS": backend.name,
        "JAX_COMPILATION_CACHE_DIR": tmp_path,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
    }
    assert [python(script, **settings) for _ in range(2)] == ["[2.0, 5.0] False", "[2.0, 5.0] True"]


def test_a_call_state_lasts_as_long_as_xla_holds_it():
    def compiled(size):
        call = jax.jit(functools.partial(shoal.unsorted_segment_sum, num_segments=size))
        return call.lower(x, ids).compile()

    x, ids, before = jnp.ones(2), jnp.array([1, 1]), set(lowering._held)
    kept = compiled(700)
    for size in range(701, 709):
        assert compiled(size)(x, ids).tolist()[1] == 2
        lowering.call_state.cache_clear()
        gc.collect()
    assert 2 <= len(lowering._held - before) <= 4
    assert kept(x, ids).tolist()[1] == 2


def test_a_program_of_another_version_is_refused(monkeypatch):
    lowered = jax.jit(lambda x: shoal.sort(x)).lower(jnp.ones(11))
    lowering.call_state.cache_clear()
    monkeypatch.setattr(lowering, "source_digest", lambda: "other")
    with pytest.raises(jax.errors.JaxRuntimeError, match="another version of shoal"):
        lowered.compile()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_plan_reads_an_array_and_writes_none(backend, dtype):
    descriptor = shoal.plans.ArgsortDescriptor(batch=1, row_len=3, descending=False, element=dtype)
    plan = shoal.plans.ArgsortPlan.select(descriptor, None, backend.device)
    x, indices = jnp.array([4, 1, 2], dtype), torch.zeros(3, dtype=torch.int32).to(backend.device)
    workspace = indices.new_empty(plan.workspace_size(), dtype=torch.uint8)
    plan.run(shoal.plans.ArgsortArgs(input=x, indices=indices), workspace)
    assert indices.tolist() == [1, 2, 0]
    with refused(shoal.InvalidProblemError, "ArgsortPlan.run", "indices", "read-only"):
        plan.run(shoal.plans.ArgsortArgs(input=x, indices=jnp.zeros(3, "int32")), workspace)


@pytest.mark.every_case
@pytest.mark.parametrize("name", ["unsorted_segment_sum", "unsorted_segment_softmax"])
@pytest.mark.parametrize("transform", [lambda f: f, jax.grad, jax.checkpoint, jax.vmap])
def test_ids_that_a_loop_closes_over_are_sorted_ahead_of_it(
    backend, name, transform, monkeypatch, retune, request
):
    if not backend.is_gpu:
        monkeypatch.setitem(DEVICES, "cpu", emulator.EmulatedGpu())
    retune(tuning, SINGLE_LAUNCH_UNSORTED_ROWS=0, SINGLE_LAUNCH_ROWS=0, SORTING_SUM_BYTES=0)
    for forget in lowering.call_state.cache_clear, jax.clear_caches:
        forget()
        request.addfinalizer(forget)
    rng = np.random.default_rng(0)
    x, ids = rng.normal(size=(2, 40, 32)).astype("float32"), jnp.asarray(rng.integers(-1, 41, 40))
    x = jnp.asarray(x if transform is jax.vmap else x[0])

    def job(loop, x, ids):
        def rounds(x):
            return loop(0, 2, lambda _, x: jnp.tanh(getattr(shoal, name)(x, ids, 40)), x)[3].var()

        return transform(rounds)(x)

    def unrolled(first, last, body, x):
        return functools.reduce(lambda x, at: body(at, x), range(first, last), x)

    looped = jax.jit(functools.partial(job, jax.lax.fori_loop))
    outer = [
        each.params["call"] for each in looped.trace(x, ids).jaxpr.eqns if "call" in each.params
    ]
    assert [call.primitive.name for call in outer] == ["segment_group"]
    np.testing.assert_allclose(looped(x, ids), job(unrolled, x, ids), 1e-4, 1e-7)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("offsets", [[0, 500], [500, 0]], ids=["runs", "raises"])
def test_exit_while_a_first_run_is_pending(backend, offsets):
    script = f"""
        import signal, jax, jax.numpy as jnp, shoal

        @jax.jit
        def call(x, offsets):
            for _ in range(3):
                x = x @ x / 1000
            return shoal.segment_sum(x, offsets=offsets)

        result = call(jnp.ones((1000, 1000)), jnp.array({offsets}))
        signal.alarm(60)
        print("exiting")
    """
    assert python(script) == "exiting"
