"""NumPy ids, offsets, edges and weights join a tensor, a CuPy array or a JAX array."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import shoal
from tests.support.checks import refused

pytestmark = pytest.mark.filterwarnings("error:.*(not writable|will be truncated)")

X, IDS = np.float32([1, 2, 4, 8]), np.array([0, 2, 0, 2])
CALLS = {
    "ids": lambda x, host: shoal.unsorted_segment_sum(x, host(IDS), 3, weights=host(X)),
    "offsets": lambda x, host: shoal.segment_sum(x, offsets=host(np.array([0, 1, 4]))),
    "edges": lambda x, host: shoal.histogram(x, host(np.array([0.0, 3, 9])), weights=host(X))[0],
    "samples": lambda x, host: shoal.bincount(host(IDS), x, length=3),
    "search": lambda x, host: shoal.searchsorted(host(X), x),
    "scatter": lambda x, host: shoal.scatter_add(x, 0, host(IDS), host(X)),
}
LAYOUTS = (
    np.array,
    pd.Series,
    lambda values: np.broadcast_to(values, values.shape),  # read-only
    lambda values: values[::-1].copy()[::-1],
    lambda values: values.astype(values.dtype.newbyteorder()),
)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("torch", "cupy", "jax")
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_numpy_arrays_join(backend, call):
    for layout in LAYOUTS:
        assert_allclose(backend.numpy(call(backend.array(X), layout)), call(X, np.array))


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("torch")
def test_the_data_does_not_move(backend):
    with refused(shoal.InvalidProblemError, "segment_sum", "data is a NumPy", "PyTorch"):
        shoal.segment_sum(X, backend.array(IDS))


@pytest.mark.backends("cpu")
def test_a_later_change_does_not_reach_the_gradient():
    x, ids = torch.tensor(X, requires_grad=True), IDS.copy()
    total = shoal.unsorted_segment_sum(x, ids)[0]
    ids[:] = 0
    total.backward()
    assert x.grad.tolist() == [1, 0, 1, 0]


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("torch")
def test_torch_compile_keeps_one_graph(backend):
    def loss(x, ids):
        return shoal.unsorted_segment_sum(x, ids, 3, weights=X)[0]

    x = backend.array(X).requires_grad_()
    torch.compile(loss, backend="aot_eager", fullgraph=True)(x, IDS).backward()
    assert x.grad.tolist() == [1, 0, 4, 0]
    for layout in LAYOUTS[1:4]:
        assert torch.compile(loss, backend="aot_eager")(x, layout(IDS)) == 17


@pytest.mark.backends("cpu")
def test_jax_traces_the_call_and_wraps_no_id():
    ids, weights = np.array([0, 2**32, 0, 1]), X.astype(float)

    def loss(x):
        return shoal.unsorted_segment_sum(x, ids, 2, weights=weights)[0]

    assert jax.jit(jax.grad(loss))(jnp.array(X)).tolist() == [1, 0, 4, 0]
    assert shoal.unsorted_segment_sum(jnp.ones((2, 2)), IDS.reshape(2, 2)).tolist() == [2, 0, 2]
    assert shoal.scatter_add(jnp.zeros(3), 0, IDS, weights).tolist() == [5, 0, 10]
