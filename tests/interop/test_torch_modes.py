"""Autocast, inference mode, checkpointing, DataLoader workers and CUDA graphs of training."""

import numpy as np
import pytest
import torch
from torch.autograd import functional
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import shoal
from tests.cases import derivatives, samples
from tests.support.checks import as_tuple, assert_matches, refused
from tests.support.streams import SideStream

pytestmark = [pytest.mark.frameworks("torch"), pytest.mark.backends("cpu", "cuda")]


@samples("layouts")
def test_inference_mode(backend, sample):
    arguments = sample.arguments()
    with torch.inference_mode():
        result = sample.operation(**backend.arrays(arguments))
    assert_matches(backend, result, sample.operation, arguments)


def test_inference_mode_writes_out(backend):
    with torch.inference_mode():
        table, index = backend.array([1, 2]), backend.array([1, 1])
        assert shoal.scatter_add(table, 0, index, index, out=table).tolist() == [1, 4]


@derivatives("calculus", "saved")
def test_autocast_changes_neither_pass(backend, point):
    x = point.x.to(torch.bfloat16).requires_grad_()
    point.given = {
        name: value.to(x.dtype) if getattr(value, "dtype", None) is torch.float64 else value
        for name, value in point.given.items()
    }

    def both():
        with shoal.options(deterministic=True):
            result = point.f(x)
        return result, *torch.autograd.grad(result, x, result.detach())

    expected = both()
    with torch.autocast(backend.name, torch.bfloat16):
        torch.testing.assert_close(both(), expected, rtol=0, atol=0)


def test_autocast_lets_a_scatter_mix_floats(backend):
    table, index = backend.array([1, 2], "float32"), backend.array([1, 1])
    updates = backend.array([1, 0.5], "bfloat16").requires_grad_()
    with refused(shoal.UnsupportedError, "scatter_add", "bfloat16"):
        shoal.scatter_add(table, 0, index, updates)
    with torch.autocast(backend.name, torch.bfloat16):
        result = shoal.scatter_add(table, 0, index, updates)
    result.sum().backward()
    assert (result.dtype, result.tolist(), updates.grad.tolist()) == (table.dtype, [1, 3.5], [1, 1])


@derivatives("calculus")
def test_checkpoint(point):
    checkpoint(point.loss, point.x.requires_grad_(), use_reentrant=False).backward()
    point.assert_close(point.x.grad, point.loss_gradient(point.values))


@derivatives("calculus")
class TestBatchedGradients:
    def test_is_grads_batched(self, backend, point):
        x, cotangents = point.x.requires_grad_(), [point.like(point.output) for _ in range(3)]
        batch = backend.array(np.stack(cotangents))
        (found,) = torch.autograd.grad(point.f(x), x, batch, is_grads_batched=True)
        point.assert_close(found, np.stack([point.vjp(y, **point.arguments) for y in cotangents]))

    def test_vectorized_forward_mode(self, point):
        found = functional.jacobian(point.f, point.x, vectorize=True, strategy="forward-mode")
        point.assert_close(found, point.jacobian())

    def test_vectorized_hessian(self, point):
        """The inner Jacobian is vectorized too, and is then differentiated."""

        def gradient(x):
            return functional.jacobian(point.loss, x, create_graph=True, vectorize=True)

        expected = np.stack([point.loss_curvature(unit) for unit in point.units()])
        found = functional.jacobian(gradient, point.x, vectorize=True)
        point.assert_close(found, expected.reshape(point.values.shape * 2))


@derivatives("calculus")
def test_a_graph_traced_before_dispatch(backend, point):
    other = torch.ones_like(point.x)
    for _ in range(3):  # so that an eager call would be replayed
        point.loss(other)
    graph = make_fx(lambda x: point.loss(x), pre_dispatch=True)(other)
    (loss := graph(point.x.requires_grad_())).backward()
    torch.testing.assert_close(loss, point.loss(point.x))
    point.assert_close(point.x.grad, point.loss_gradient(point.values))


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_a_trace_holds_no_size_that_was_read_and_no_plan(backend, pre_dispatch):
    ids = backend.array([0, 1], "int32")
    with refused(shoal.InvalidProblemError, "segment_sum", "pass num_segments"):
        make_fx(lambda ids: shoal.segment_sum(ids, ids), pre_dispatch=pre_dispatch)(ids)
    plan = shoal.plans.BincountPlan.select(shoal.plans.BincountDescriptor(2, 2), None, ids.device)
    args = shoal.plans.BincountArgs(input=ids, output=ids * 0)
    with refused(shoal.UnsupportedError, "BincountPlan.run", "traced"):
        make_fx(lambda: plan.run(args), pre_dispatch=pre_dispatch)()


def pooled(rows):
    data = torch.ones(2**20, 2) * rows[0]  # enough for the thread pool
    return shoal.unsorted_segment_sum(data, torch.arange(2**20) % 2, 2)


@pytest.mark.backends("cpu")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers(backend, start):
    expected = [pooled([row]).tolist() for row in range(3)]
    loader = torch.utils.data.DataLoader(
        range(3), num_workers=1, collate_fn=pooled, multiprocessing_context=start, timeout=120
    )
    assert [batch.tolist() for batch in loader] == expected


@pytest.mark.backends("cuda")
@derivatives("streams")
def test_a_graph_replays_both_passes(backend, sample, point):
    cotangent, x = point.like(point.output), torch.zeros_like(point.x).requires_grad_()
    upstream = backend.array(np.zeros_like(cotangent))

    def both():
        result = point.call(x)
        return result, *torch.autograd.grad(as_tuple(result)[0], x, upstream)

    with (side := SideStream(backend)).current():
        both()
    (result, gradient), replay = side.capture(both)
    with torch.no_grad():
        x.copy_(point.x)
        upstream.copy_(backend.array(cotangent))
    replay()
    assert_matches(backend, result, point.operation, point.arguments)
    point.assert_rounded(gradient, point.vjp(cotangent, **point.arguments))


@pytest.mark.backends("cuda")
def test_inductor_replays_its_own_graphs(backend):
    def loss(x, ids):
        return shoal.unsorted_segment_softmax(x, ids, 5).square().sum()

    fast = torch.compile(loss, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, ids = backend.array(rng.normal(size=99)), backend.array(rng.integers(5, size=99))
        x.requires_grad_()
        torch.testing.assert_close(*(torch.autograd.grad(each(x, ids), x) for each in (fast, loss)))
