"""PyTorch's derivatives and transforms, against the reference and against finite differences."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import func
from torch.autograd import forward_ad

import shoal
from tests.cases import derivatives, each, plan_samples, rows
from tests.support.checks import as_tuple, assert_matches, assert_same, epsilon, refused
from tests.support.planning import Rig

pytestmark = pytest.mark.frameworks("torch")


@derivatives("gradient")
def test_reverse_mode(backend, sample, point):
    cotangent = point.like(point.output)
    result = point.call(point.x.requires_grad_())
    assert_matches(backend, result, point.operation, point.arguments)
    as_tuple(result)[0].backward(backend.array(cotangent))
    point.assert_gradient(sample, point.x.grad, cotangent)


@derivatives("gradient")
def test_forward_mode(backend, sample, point):
    tangent = point.like(point.values)
    with forward_ad.dual_level():
        result = point.f(forward_ad.make_dual(point.x, backend.array(tangent)))
        change = forward_ad.unpack_dual(result).tangent
    assert change.dtype == result.dtype
    change = change.to(point.x.dtype)
    expected = point.jvp(tangent, **point.arguments)
    if "rounded" in sample.tags:
        point.assert_rounded(change, expected)
    else:
        point.assert_close(change, expected, 4 * epsilon(point.coarser))


@pytest.mark.every_case
@each("answer", "ANSWERS", "gradient")
def test_known_gradient(backend, answer):
    given, operation = backend.arrays(answer.arguments), answer.operation
    leaves = [given[name].requires_grad_() for name in operation.differentiable(given)]
    result = as_tuple(operation(**given))[0]
    result.backward(result.new_tensor(answer.upstream).expand_as(result))
    allowed = () if answer.exact else (operation.ulps, 1)
    for leaf, gradient in zip(leaves, as_tuple(answer.gradient), strict=True):
        assert_same(backend.numpy(leaf.grad), np.array(gradient, answer.dtype), *allowed)


@pytest.mark.parametrize(
    "sample",
    [
        row
        for row in rows("SAMPLES", "calculus")
        if len(row.operation.differentiable(row.arguments())) > 1
    ],
    ids=lambda row: row.id,
)
def test_derivatives_by_two_arguments_at_once(backend, sample):
    given, options = backend.arrays(sample.arguments()), {"nondet_tol": 1e-12, "fast_mode": True}
    names = sample.operation.differentiable(given)

    def f(*inputs):
        return as_tuple(sample.operation(**given | dict(zip(names, inputs, strict=True))))[0]

    inputs = [given[name].requires_grad_() for name in names]
    assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(f, inputs, check_fwd_over_rev=True, **options)


@derivatives("calculus")
class TestCalculus:
    def test_gradcheck(self, point):
        inputs = [point.x.requires_grad_()]
        assert torch.autograd.gradcheck(point.f, inputs, check_forward_ad=True, nondet_tol=1e-12)

    def test_gradgradcheck(self, point):
        inputs, options = [point.x.requires_grad_()], {"nondet_tol": 1e-12, "fast_mode": True}
        assert torch.autograd.gradgradcheck(point.f, inputs, check_fwd_over_rev=True, **options)

    def test_third_order(self, point):
        inputs, options = [point.x.requires_grad_()], {"nondet_tol": 1e-12, "fast_mode": True}

        def gradient(x):
            return torch.autograd.grad(point.loss(x), x, create_graph=True)[0]

        assert torch.autograd.gradgradcheck(gradient, inputs, **options)

    def test_grad(self, point):
        point.assert_close(func.grad(point.loss)(point.x), point.loss_gradient(point.values))

    @pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
    def test_vjp(self, point, mode):
        _, pull_back = func.vjp(point.loss, point.x)
        with mode():
            (gradient,) = pull_back(point.x.new_ones(()))
        point.assert_close(gradient, point.loss_gradient(point.values))

    def test_jvp(self, backend, point):
        tangent = point.like(point.values)
        _, change = func.jvp(point.f, (point.x,), (backend.array(tangent),))
        point.assert_close(change, point.jvp(tangent, **point.arguments))

    @pytest.mark.parametrize("transform", [func.jacrev, func.jacfwd])
    def test_jacobian(self, point, transform):
        point.assert_close(transform(point.f)(point.x), point.jacobian())

    @pytest.mark.parametrize(
        "transform",
        [
            pytest.param(func.hessian, id="forward_of_reverse"),
            pytest.param(lambda f: func.jacfwd(func.jacfwd(f)), id="forward_of_forward"),
            pytest.param(lambda f: func.jacrev(func.jacfwd(f)), id="reverse_of_forward"),
            pytest.param(lambda f: func.jacrev(func.jacrev(f)), id="reverse_of_reverse"),
        ],
    )
    def test_hessian(self, point, transform):
        expected = np.stack([point.loss_curvature(unit) for unit in point.units()])
        point.assert_close(transform(point.loss)(point.x), expected.reshape(point.values.shape * 2))

    def test_hvp(self, backend, point):
        direction = point.like(point.values)
        _, product = torch.autograd.functional.hvp(point.loss, point.x, backend.array(direction))
        point.assert_close(product, point.loss_curvature(direction))

    @pytest.mark.parametrize("axis", [0, -1])
    def test_vmap(self, backend, point, axis):
        batch = [point.values, -point.values, 2 * point.values]
        stacked = backend.array(np.stack(batch, axis))
        outputs = [as_tuple(point.operation.reference(**point.at(values)))[0] for values in batch]
        point.assert_close(func.vmap(point.f, axis)(stacked), np.stack(outputs))
        gradients = np.stack([point.loss_gradient(values) for values in batch])
        point.assert_close(func.vmap(func.grad(point.loss), axis)(stacked), gradients)

    @pytest.mark.parametrize("size", [0, 2])
    def test_vmap_over_every_array(self, point, size):
        arrays = {name: x for name, x in point.given.items() if isinstance(x, torch.Tensor)}
        stacked = {name: x.expand(size, *x.shape) for name, x in arrays.items()}
        result = func.vmap(lambda batch: point.operation(**point.given | batch))(stacked)
        point.assert_close(as_tuple(result)[0], np.repeat(point.output[None], size, 0))

    def test_vmap_of_vmap(self, point):
        result = func.vmap(func.vmap(point.f, -1))(point.x[None, ..., None])
        point.assert_close(result, point.output[None, None])

    def test_result_may_be_changed_in_place_unless_it_is_saved(self, sample, point):
        loss = point.f(point.x.requires_grad_()).mul_(3).sum()
        if "saved" in sample.tags:
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                loss.backward()
            return
        loss.backward()
        expected = point.vjp(np.full_like(point.output, 3), **point.arguments)
        point.assert_close(point.x.grad, expected)

    @pytest.mark.torchscript
    @pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
    def test_a_tracer_that_would_miss_the_kernel_is_refused(self, point):
        with refused(shoal.UnsupportedError, point.operation.name, "torch.compile"):
            torch.jit.trace(lambda x: point.f(x), point.x)

    @pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
    def test_records_nothing_when_told_not_to(self, point, mode):
        point.x.requires_grad_()
        with mode():
            result = point.f(point.x)
        assert not result.requires_grad
        point.assert_close(result, point.output)


@plan_samples("refusals")
def test_autograd_notices_that_a_plan_overwrote_what_it_saved(backend, sample):
    rig = Rig(backend, sample)
    output = rig.buffers[next(iter(rig.problem.outputs))].array
    loss = (output * torch.ones((), requires_grad=True, device=output.device)).sum()
    rig.run()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.backends("cpu")
def test_a_call_while_another_thread_compiles(backend):
    data, results = backend.array([1, 2, 4], "float32"), []

    def compiler(graph, inputs):
        with ThreadPoolExecutor(1) as pool:
            results.append(pool.submit(shoal.segment_sum, data, [0, 0, 1]).result().tolist())
        return graph

    torch.compile(lambda x: x.sin(), backend=compiler)(data)
    assert results == [[3, 4]]


def test_a_tangent_of_another_type_is_cast(backend):
    x, ids = backend.array([1, 2, 4], "float32"), backend.array([0, 0, 1])
    _, change = func.jvp(
        lambda data: shoal.segment_sum(data, ids, 2, weights=x), (x,), (x.double(),)
    )
    assert change.tolist() == [5, 16]
