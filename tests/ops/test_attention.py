"""What the table cannot say of `segment_attention`: which kernels run, and how they compose."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import func
from torch._dynamo.testing import CompileCounterWithBackend

import shoal
from shoal._ops.attention import op
from shoal._runtime.cpu import queue
from tests.cases.attention import reference, samples
from tests.cases.attention.reference import ATTENTION
from tests.support.checks import assert_same, epsilon, refused, tolerance
from tests.support.points import Point

pytestmark = pytest.mark.frameworks("torch")
on_hardware = pytest.mark.backends("cpu", "cuda")
each_score = pytest.mark.parametrize("score", samples.SCORES)


def problem(score="gatv2", pattern="even", **options):
    return samples.build(np.random.default_rng(0), score, pattern, **options)


def with_gradients(function, given):
    """Return the result, and then the gradients of half its squared norm."""
    leaves = {
        name: given[name].detach().requires_grad_() for name in ATTENTION.differentiable(given)
    }
    result = function(**given | leaves)
    return result, *torch.autograd.grad(result, list(leaves.values()), result.detach())


def composed(query, key, value, segment_ids, rows, score, bias, attention_vector=None):
    queries, keys = query[segment_ids], key[rows]
    if score == "dot":
        scores = (queries * keys).sum(-1) / query.shape[-1] ** 0.5
    else:
        scores = torch.nn.functional.leaky_relu(queries + keys, 0.2)
        scores = scores if score == "additive" else (scores * attention_vector).sum(-1)
    groups = shoal.group(segment_ids, len(query))
    weights = shoal.segment_softmax(scores + bias, groups)
    return shoal.segment_sum(value, groups, rows=rows, weights=weights)


@pytest.mark.parametrize("sample", samples.SAMPLES, ids=lambda sample: sample.id)
def test_every_gradient_matches_the_reference(backend, sample):
    arguments = sample.arguments()
    result, *gradients = with_gradients(ATTENTION, backend.arrays(arguments))
    for name, gradient in zip(ATTENTION.differentiable(arguments), gradients, strict=True):
        found = backend.numpy(gradient)
        expected = ATTENTION.derivatives[name].vjp(backend.numpy(result), **arguments)
        assert (found.shape, found.dtype) == (expected.shape, arguments[name].dtype)
        size = np.abs(np.nan_to_num(expected)).max(initial=1)
        # The gradients of the scores are found from the rounded result.
        allowed = size * (tolerance(sample.dtype, ATTENTION.ulps) + 4 * epsilon(sample.dtype))
        np.testing.assert_allclose(found.astype(float), expected, 0, allowed)


@each_score
def test_equals_a_softmax_and_a_weighted_sum(backend, score):
    given = backend.arrays(problem(score))
    torch.testing.assert_close(*(with_gradients(f, given) for f in (ATTENTION, composed)))


@each_score
def test_large_scores_are_recomputed_exactly(backend, score):
    """One rounding of such a score would change its weight by a factor of e^64."""
    given = backend.arrays(problem(score, "skew", scale=1e9))
    value = torch.ones_like(given["value"]).requires_grad_()
    result = ATTENTION(**given | {"value": value})
    result.sum().backward()
    targets = len(given["segment_ids"].unique())
    torch.testing.assert_close(value.grad.sum(0), torch.full_like(value[0], targets))


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("pattern", ["hub", "skew", "gaps"])
def test_gradients_have_the_same_bits_with_any_number_of_threads(backend, retune, pattern):
    retune(queue, BYTES_PER_THREAD=1)
    given, seen = backend.arrays(problem(pattern=pattern, dropout=0.25, seed=1)), set()
    for threads in (1, 2, 5):
        with shoal.options(threads=threads):
            results = with_gradients(ATTENTION, given)
        seen.add(b"".join(backend.numpy(x).tobytes() for x in results))
    assert len(seen) == 1


@on_hardware
def test_a_hub_keeps_its_accuracy(backend):
    """Added one by one in float32, these terms would be off by a hundredth."""
    edges = torch.zeros(2_000_000, dtype=torch.int64, device=backend.device)
    given = {
        name: backend.array(np.full((1, 2, 4), 0.1), "float32")
        for name in ("query", "key", "value")
    }
    result, *_, by_value = with_gradients(ATTENTION, given | {"segment_ids": edges, "rows": edges})
    for found in result, by_value:
        torch.testing.assert_close(found, given["value"], rtol=1e-5, atol=0)


def test_unused_nodes_may_hold_anything(backend):
    arguments = problem(pattern="one_row")
    expected = with_gradients(ATTENTION, backend.arrays(arguments))
    for name, ends in ("query", "segment_ids"), ("key", "rows"), ("value", "rows"):
        arguments[name][np.arange(len(arguments[name])) != arguments[ends]] = np.nan
    found = with_gradients(ATTENTION, backend.arrays(arguments))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


class TestDropout:
    def weights(self, backend, rate, seed):
        """Return the weights of edges that each have a target of their own."""
        ones, ids = backend.array(np.ones((10_000, 2, 4)), "float32"), backend.array(range(10_000))
        result = shoal.segment_attention(ones, ones, ones, ids, dropout=rate, seed=seed)
        return backend.numpy(result)[..., 0]

    @pytest.mark.parametrize("rate", [0.1, 0.6])
    def test_rate_and_independence(self, backend, rate):
        first, second = (self.weights(backend, rate, seed) for seed in (0, 1))
        assert_same(np.unique(first), np.float32([0, 1 / (1 - rate)]))
        assert (first == 0).mean() == pytest.approx(rate, abs=0.015)
        for one, other in (first, second), (first[1:], first[:-1]), first.T:
            assert ((one == 0) & (other == 0)).mean() == pytest.approx(rate**2, abs=0.015)

    def test_a_seed_may_take_any_form(self, backend):
        forms = 9, np.int32(9), [9], backend.array(9), backend.array([9], "uint8")
        assert len({self.weights(backend, 0.5, seed).tobytes() for seed in forms}) == 1

    @pytest.mark.backends("cpu")
    @pytest.mark.frameworks("jax")
    def test_a_typed_key_is_told_how_to_become_a_seed(self, backend):
        given = backend.arrays(problem(ids="int32", dropout=0.5))
        with refused(shoal.UnsupportedError, "segment_attention", "seed", "key_data"):
            ATTENTION(**given, seed=jax.random.key(0))

    def test_the_reference_is_the_published_generator(self):
        assert reference.split_mix(0) == 0xE220A8397B1DCDAF
        assert reference.split_mix(reference.GOLDEN) == 0x6E789E6AA1B965F4


@pytest.fixture
def fused_only(monkeypatch):
    def refuse(*_):
        raise AssertionError("a first derivative in reverse mode used the decomposition")

    for primitive in op.ATTEND, op.ATTEND_VJP:
        monkeypatch.setattr(primitive, "decomposition", refuse)
    torch.compiler.reset()
    jax.clear_caches()


def _backward(f):
    return lambda x: torch.autograd.grad(f(x.requires_grad_()), x)[0]


def _compiled(f):
    return torch.compile(f, backend="aot_eager", fullgraph=True, dynamic=True)


def _checkpointed(f):
    return lambda x: torch.utils.checkpoint.checkpoint(f, x, use_reentrant=False)


def _batched_backward(f):
    def gradient(x):
        loss = f(x.requires_grad_())
        return torch.autograd.grad(loss, x, loss.new_ones(1), is_grads_batched=True)[0][0]

    return gradient


def _scanned(f):
    return lambda x: jax.lax.scan(lambda total, _: (total + f(x) / 2, None), 0.0, length=2)[0]


TORCH_GRADIENTS = {
    "backward": _backward,
    "batched_backward": _batched_backward,
    "checkpoint": lambda f: _backward(_checkpointed(f)),
    "grad": func.grad,
    "jacrev": func.jacrev,
    "vmap_of_grad": lambda f: lambda x: func.vmap(func.grad(f))(x[None])[0],
    "grad_of_vmap": lambda f: func.grad(lambda x: func.vmap(f)(x[None])[0]),
    "compile": lambda f: _backward(_compiled(f)),
    "compiled_grad": lambda f: _compiled(func.grad(f)),
}
JAX_GRADIENTS = {
    "grad": jax.grad,
    "jacrev": jax.jacrev,
    "jit_of_grad": lambda f: jax.jit(jax.grad(f)),
    "grad_of_jit": lambda f: jax.grad(jax.jit(f)),
    "vmap_of_grad": lambda f: lambda x: jax.vmap(jax.grad(f))(x[None])[0],
    "grad_of_vmap": lambda f: jax.grad(lambda x: jax.vmap(f)(x[None])[0]),
    "scan": lambda f: jax.grad(_scanned(f)),
    "remat": lambda f: jax.grad(jax.checkpoint(f)),
    "cond": lambda f: jax.grad(lambda x: jax.lax.cond(x.sum() < 1e9, f, jnp.sum, x)),
}


@on_hardware
@pytest.mark.usefixtures("fused_only")
@pytest.mark.parametrize("by", ["key", "attention_vector"])
class TestFirstDerivativesAreFused:
    def check(self, backend, by, transform):
        arguments = problem(ids="int32", dropout=0.25, seed=3)
        point = Point(backend, ATTENTION, arguments, by)
        point.assert_rounded(transform(point.loss)(point.x), point.loss_gradient(point.values))

    @pytest.mark.parametrize("name", TORCH_GRADIENTS)
    def test_torch(self, backend, by, name):
        self.check(backend, by, TORCH_GRADIENTS[name])

    @pytest.mark.frameworks("jax")
    @pytest.mark.parametrize("name", JAX_GRADIENTS)
    def test_jax(self, backend, by, name):
        with jax.default_device(jax.devices(backend.name)[0]):
            self.check(backend, by, JAX_GRADIENTS[name])


@pytest.mark.backends("cpu")
@pytest.mark.frameworks("jax")
def test_jax_transposes_the_vjp_into_the_jvp(backend):
    """A linear solver does so to the matrix that it is given."""
    point = Point(backend, ATTENTION, problem(ids="int32", dropout=0.25, seed=3), "key")
    tangent, (result, pull_back) = point.like(point.values), jax.vjp(point.f, point.x)
    (found,) = jax.jit(jax.linear_transpose(pull_back, result))((backend.array(tangent),))
    point.assert_rounded(found, point.jvp(tangent, **point.arguments))


@pytest.mark.backends("cpu")
@pytest.mark.frameworks("jax")
@pytest.mark.parametrize(
    "transform",
    [jax.grad, *(pytest.param(f, marks=pytest.mark.exhaustive) for f in (jax.jacfwd, jax.hessian))],
)
def test_shard_map_sums_over_graphs_that_share_parameters(backend, transform):
    given = problem(ids="int32", dropout=0.25, seed=3)
    given = {name: jnp.asarray(x) if type(x) is np.ndarray else x for name, x in given.items()}
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "x")
    rows = jnp.stack([jnp.roll(given["rows"], shift) for shift in range(mesh.size)])

    def losses(vector, rows):
        results = [ATTENTION(**given | {"attention_vector": vector, "rows": each}) for each in rows]
        return jnp.square(jnp.stack(results))

    specs = {"in_specs": (jax.P(), jax.P("x")), "out_specs": jax.P("x")}
    found, expected = (
        jax.jit(transform(lambda vector, f=f: f(vector, rows).sum()))(given["attention_vector"])
        for f in (jax.shard_map(losses, mesh=mesh, **specs), losses)
    )
    np.testing.assert_allclose(found, expected, 1e-4, 1e-4)


@on_hardware
@each_score
def test_compiles_once_for_every_size(backend, score):
    torch.compiler.reset()
    counter = CompileCounterWithBackend("inductor" if backend.name == "cuda" else "aot_eager")

    def call(**given):
        return shoal.segment_attention(**given)

    fast = torch.compile(call, backend=counter, fullgraph=True, dynamic=True)
    for pattern, sources in ("even", 20), ("skew", 50), ("gaps", 9):
        given = backend.arrays(problem(score, pattern, sources=sources))
        torch.testing.assert_close(*(with_gradients(f, given) for f in (fast, ATTENTION)))
    assert counter.frame_count == 1


@on_hardware
def test_a_new_seed_at_every_step_does_not_compile_again(backend):
    torch.compiler.reset()
    given, counter = backend.arrays(problem(dropout=0.5)), CompileCounterWithBackend("aot_eager")

    def call(seed, **given):
        return shoal.segment_attention(**given, seed=seed)

    fast = torch.compile(call, backend=counter, fullgraph=True)
    for seed in range(5, 10):
        results = (with_gradients(f, given | {"seed": seed}) for f in (fast, ATTENTION))
        torch.testing.assert_close(*results)
    assert counter.frame_count <= 2


@on_hardware
def test_autocast_takes_16_bit_nodes_with_float32_parameters(backend):
    given = backend.arrays(problem(dims=(4,)))
    given |= {name: given[name].bfloat16() for name in ("query", "key", "bias")}
    expected = with_gradients(ATTENTION, given)
    with torch.autocast(backend.name, torch.bfloat16):
        found = with_gradients(ATTENTION, given)
    assert [x.dtype for x in found] == [torch.bfloat16] * 4 + [torch.float32]
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
