"""Narrow types: no total overflows on the way to a derivative, and no operand wraps silently."""

import numpy as np
import pytest
import torch
from torch import func

import shoal
from tests.support.checks import refused

N = 4000


def mean_of_sources(x, ids):
    return shoal.segment_mean(x, ids, 1, rows=torch.arange(N, device=x.device))


def scattered_mean(x, ids):
    return shoal.scatter_reduce(x.new_zeros(1), 0, ids, x, "mean", include_self=False)


@pytest.mark.frameworks("torch")
class TestFloat16:
    @pytest.fixture
    def ids(self, backend):
        return backend.array(np.zeros(N, int))

    @pytest.mark.parametrize("mean", [mean_of_sources, scattered_mean])
    def test_tangent_of_a_mean(self, backend, ids, mean):
        x = backend.array(np.full(N, 100), "float16")
        assert func.jvp(lambda x: mean(x, ids), (x,), (x,))[1].tolist() == [100]

    def test_tangent_of_a_variance(self, backend, ids):
        x = backend.array([10, -10] * (N // 2), "float16")
        assert func.jvp(lambda x: shoal.segment_var(x, ids, 1), (x,), (x,))[1].tolist() == [200]

    def test_gradient_of_a_log_softmax(self, backend, ids):
        x = backend.array(np.zeros(N), "float16").requires_grad_()
        shoal.segment_log_softmax(x, ids, 1).backward(torch.full_like(x, 20))
        assert x.grad.abs().max() < 0.1

    def test_gradient_of_a_tiny_deviation(self, backend):
        x = backend.array([0, 4e-6, 8e-6], "float16").requires_grad_()
        shoal.segment_std(x, [0, 0, 0]).backward()
        assert x.grad.tolist() == pytest.approx([-0.41, 0, 0.41], abs=0.01)


@pytest.mark.parametrize("value", [256, -1])
def test_a_list_that_does_not_fit_is_refused(backend, value):
    with refused(shoal.InvalidProblemError, "scatter_add", "updates", str(value)):
        shoal.scatter_add(backend.array([0, 0], "uint8"), 0, [0, 1], [1, value])


def test_integer_weights_are_exact(backend):
    data, weights = backend.array([100, 100], "int8"), backend.array([256, -200], "int16")
    assert shoal.segment_max(data, [0, 1], weights=weights).tolist() == [25600, -20000]
    assert shoal.segment_sum(data, [0, 0], weights=[2**40, 1]).tolist() == [100 * 2**40 + 100]


@pytest.mark.backends("cpu")
def test_a_scattered_mean_does_not_stall(backend):
    index, ones = (np.broadcast_to(x, 2**25) for x in (0, np.float32(1)))
    assert shoal.scatter_reduce(np.zeros(1, "float32"), 0, index, ones, "mean") == 1
