"""Converting a list keeps only values, so one that holds a mask, gradient or tracer is refused."""

from collections import deque
from types import SimpleNamespace

import dask.array as da
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import shoal
from tests.support.checks import refused

pytestmark = pytest.mark.backends("cpu")

MASKED = np.ma.masked_array([1.0, 9.0], [False, True])
# Each takes a list of two values, and an array of two ids whose framework the list must join.
CALLS = {
    ("segment_sum", "data"): lambda x, ids: shoal.segment_sum(x, ids, 1),
    ("segment_sum", "weights"): lambda x, ids: shoal.segment_sum(ids * 1.0, ids, 1, weights=x),
    ("histogram", "weights"): lambda x, ids: shoal.histogram(ids, 2, (0, 1), weights=x),
    ("histogram", "bins"): lambda x, ids: shoal.histogram(ids, x),
    ("histogramdd", "sample[1]"): lambda x, ids: shoal.histogramdd([ids, x], 2, [(0, 1)] * 2),
    ("searchsorted", "values"): lambda x, ids: shoal.searchsorted(ids, x),
    ("scatter_add", "updates"): lambda x, ids: shoal.scatter_add(ids * 1.0, 0, ids, x),
    ("sort", "x"): lambda x, ids: shoal.sort(x),
}
every_argument = pytest.mark.parametrize(("name", "argument"), CALLS)


@pytest.mark.every_case
@every_argument
def test_a_mask_is_not_dropped(name, argument):
    chunked = [] if name == "scatter_add" else [da.zeros(2, dtype=int, chunks=1)]
    for ids in (np.zeros(2, int), torch.zeros(2, dtype=int), jnp.zeros(2, int), *chunked):
        with refused(shoal.UnsupportedError, name, argument, "masked"):
            CALLS[name, argument]([1.0, np.ma.masked], ids)


@pytest.mark.every_case
@pytest.mark.parametrize(
    "values",
    [
        [MASKED, MASKED],
        ([[1.0, 2.0]], [MASKED]),
        [[1.0, 2.0], deque([3.0, np.ma.masked])],
        [da.from_array(MASKED, asarray=False)] * 2,
    ],
    ids=["rows", "deep", "deque", "dask"],
)
def test_a_mask_is_found_at_any_depth(values):
    with refused(shoal.UnsupportedError, "segment_sum", "data", "masked"):
        shoal.segment_sum(values, [0, 0], 1)
    with refused(shoal.UnsupportedError, "histogram", "x", "masked"):
        shoal.histogram(values[-1:], 2)


@pytest.mark.every_case
@every_argument
def test_a_gradient_is_not_dropped(name, argument):
    a, b = (torch.tensor(value, requires_grad=True) for value in (1.0, 2.0))
    with refused(shoal.UnsupportedError, name, argument, "gradient", "stack"):
        CALLS[name, argument]([a, b], torch.tensor([0, 0]))


def total(x):
    return shoal.segment_sum([x[0], x[1]], torch.tensor([0, 0]), 1)[0]


def dual(x):
    with forward_ad.dual_level():
        return total(forward_ad.make_dual(x, x))


@pytest.mark.every_case
@pytest.mark.parametrize(
    "call",
    [dual, torch.func.grad(total), torch.func.jacfwd(total), make_fx(total)],
    ids=["dual", "grad", "jacfwd", "make_fx"],
)
def test_no_transform_of_pytorch_is_misled(call):
    with refused(shoal.UnsupportedError, "segment_sum", "data", "stack"):
        call(torch.ones(2))


def test_jax_stacks_its_own_tracers():
    def loss(x, ids):
        return shoal.segment_sum([x[0], 3 * x[1]], ids, 1)[0]

    assert jax.jit(jax.grad(loss))(jnp.ones(2), jnp.zeros(2, int)).tolist() == [1, 3]
    with refused(shoal.UnsupportedError, "segment_sum", "data", "traced"):
        jax.grad(loss)(jnp.ones(2), [0, 0])


def test_constants_are_read():
    on_host = jnp.array([5.0, 6.0], device=jax.devices("cpu")[0])
    rows = [np.array([1.0, 2.0]), torch.tensor([3.0, 4.0]), on_host, range(2)]
    assert shoal.segment_sum(rows, [0] * 4, 1).tolist() == [[9, 13]]
    leaf, data = torch.ones(2, requires_grad=True), [torch.tensor(2.0), torch.tensor(3.0)]
    with torch.no_grad():
        assert total(leaf) == 2
    assert torch.compile(total, backend="aot_eager")(leaf.detach()) == 2
    weighted = torch.func.grad(lambda x: shoal.segment_sum(data, [0, 0], 1, weights=x)[0])
    assert weighted(leaf).tolist() == [2, 3]


def test_a_list_that_holds_itself():
    values = []
    values.append(values)
    with refused(shoal.InvalidProblemError, "sort", "does not make an array"):
        shoal.sort(values)


def test_a_device_array_of_another_library_is_not_fetched():
    with refused(shoal.UnsupportedError, "sort", "GPU"):
        shoal.sort([SimpleNamespace(__cuda_array_interface__={})])


@pytest.mark.backends("cuda")
@pytest.mark.frameworks("torch", "cupy", "jax")
def test_device_data_stays_on_the_device(backend):
    rows = [backend.array([1, 2], "float32")] * 2
    with refused(shoal.UnsupportedError, "segment_sum", "data", "GPU"):
        shoal.segment_sum(rows, [0, 0], 1)
    if backend.framework != "torch":
        assert shoal.segment_sum(rows, backend.array([0, 0], "int32"), 1).tolist() == [[2, 4]]
