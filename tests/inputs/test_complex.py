"""Linear functions take complex numbers, and give PyTorch's and JAX's gradients."""

import tracemalloc

import dask.array as da
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import shoal
from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.support.checks import refused

RNG = np.random.default_rng(0)
Z, W = (RNG.normal(size=(2, 5, 3)) + 1j * RNG.normal(size=(2, 5, 3))).astype("complex64")
IDS = np.array([0, 0, 2, 2, 2])
HOT = (np.arange(3)[:, None] == IDS).astype("float32")
INDEX = np.array([[4, 0, 1], [4, 4, 2]])
FILL = 1 - 2j
on_cpu = pytest.mark.backends("cpu")


def filled(values):
    return values + np.complex64([[0], [FILL], [0]])


def divided(sums, totals):
    return sums / np.where(totals == 0, 1, totals)


def scattered(z, updates):
    result = z.copy()
    np.add.at(result, (INDEX, np.arange(3)), updates)
    return result


# Each has a call on data and weights, and its expected result.
CASES = {
    "sum": (lambda z, w: shoal.segment_sum(z, IDS, 3), HOT @ Z),
    "mean": (
        lambda z, w: shoal.unsorted_segment_mean(z, IDS, 3, weights=w.real),
        divided(HOT @ (Z * W.real), HOT @ W.real),
    ),
    "complex_weights": (lambda z, w: shoal.segment_sum(z, IDS, 3, weights=w), HOT @ (Z * W)),
    "real_data": (lambda z, w: shoal.segment_sum(z.real, IDS, 3, weights=w), HOT @ (Z.real * W)),
    "complex_mean": (
        lambda z, w: shoal.segment_mean(z, IDS, 3, weights=w[:, 0], fill_value=FILL),
        filled(divided(HOT @ (Z * W[:, :1]), HOT @ W[:, :1])),
    ),
    "axis": (lambda z, w: shoal.segment_sum(z.T, IDS, 3, axis=-1, weights=w.T), (HOT @ (Z * W)).T),
    "cumsum": (lambda z, w: shoal.segment_cumsum(z, IDS, 3), np.tril(HOT.T @ HOT) @ Z),
    "last": (
        lambda z, w: shoal.segment_last(z, IDS, 3, fill_value=FILL),
        np.complex64([Z[1], [FILL] * 3, Z[4]]),
    ),
    "padding": (
        lambda z, w: shoal.from_padded(shoal.to_padded(z, IDS, 3, max_length=2).padded, IDS),
        Z * np.float32([[1], [1], [1], [1], [0]]),
    ),
    "gather": (lambda z, w: shoal.gather(z, -2, INDEX), np.take_along_axis(Z, INDEX, 0)),
    "scatter": (lambda z, w: shoal.scatter_add(z, 0, INDEX, w[:2]), scattered(Z, W[:2])),
    "scatter_mean": (
        lambda z, w: shoal.scatter_reduce(z, 0, INDEX, w[:2], "mean"),
        scattered(Z, W[:2]) / scattered(np.ones_like(Z), 1),
    ),
}
every_case = pytest.mark.parametrize(("call", "expected"), CASES.values(), ids=CASES)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("numpy", "torch", "cupy", "jax")
@every_case
def test_values(backend, call, expected):
    arrays = [backend.array(x.view("float32")) for x in (Z, W)]
    dtype = torch.complex64 if backend.framework == "torch" else "complex64"
    result = call(*(x.view(dtype) for x in arrays))
    assert result.dtype == dtype
    assert_allclose(result.tolist(), expected, rtol=1e-4, atol=1e-5)


@on_cpu
@every_case
def test_gradients_follow_each_convention(call, expected):
    inputs = [torch.tensor(x.conj()).conj().requires_grad_() for x in (Z, W)]
    cotangent = RNG.normal(size=(*expected.shape, 2)).astype("float32").view("complex64")[..., 0]
    found = torch.autograd.grad(
        call(*inputs), inputs, torch.tensor(cotangent), materialize_grads=True
    )
    in_jax = jax.vjp(jax.jit(call), jnp.array(Z), jnp.array(W))[1](cotangent.conj())
    for ours, theirs, steps in zip(found, in_jax, [(W, 0), (0, Z)], strict=True):
        assert_allclose(ours.resolve_conj(), theirs.conj(), rtol=1e-3, atol=1e-4)
        ahead, behind = (call(Z + h * steps[0], W + h * steps[1]) for h in (1e-3, -1e-3))
        slope = np.vdot(cotangent, (ahead - behind) / 2e-3).real
        assert_allclose(np.vdot(theirs.conj(), sum(steps)).real, slope, rtol=2e-2, atol=1e-2)


@on_cpu
def test_torch_compile_keeps_one_graph():
    call, expected = CASES["complex_weights"]
    compiled = torch.compile(call, backend="aot_eager", fullgraph=True)
    assert_allclose(compiled(torch.tensor(Z), torch.tensor(W)), expected, atol=1e-5)


@on_cpu
@pytest.mark.parametrize("name", ["sum", "mean", "complex_weights", "complex_mean"])
def test_dask_arrays(name):
    call, expected = CASES[name]
    result = call(da.from_array(Z, 2), da.from_array(W, 3))
    assert_allclose(result.compute(), expected, rtol=1e-4, atol=1e-5)


@on_cpu
def test_nan_in_one_part_is_skipped_whole():
    z, ids = np.complex64([1 + 2j, complex(np.nan, 4), complex(8, np.nan), 3 + 4j]), [0] * 4
    assert shoal.segment_sum(z, ids, skip_nan=True).tolist() == [4 + 6j]
    assert shoal.segment_count(z, ids, skip_nan=True).tolist() == [2]
    assert_array_equal(shoal.segment_mean(z, ids, 2, skip_nan=True), [2 + 3j, np.nan])
    assert shoal.segment_mean(z, ids, weights=[1j] * 4, skip_nan=True).tolist() == [2 + 3j]
    tensor = torch.tensor(z, requires_grad=True)
    shoal.segment_sum(tensor, ids, skip_nan=True).imag.sum().backward()
    assert tensor.grad.tolist() == [1j, 0, 0, 1j]


@on_cpu
def test_lists_dtypes_and_infinities():
    assert shoal.segment_sum([1, 2j], [0, 0]).tolist() == [1 + 2j]
    assert shoal.segment_sum(Z, IDS, dtype=complex).dtype == "complex128"
    assert shoal.segment_sum(np.float32([np.inf]), [0], weights=[1 + 1j]) == complex("inf+infj")


@on_cpu
@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_a_scatter_updates_out(convert):
    target = convert(np.complex64([1, 1j]))
    assert shoal.scatter_add(target, 0, [1, 1], [2, 3j], out=target) is target
    assert target.tolist() == [1, 2 + 4j]


@on_cpu
def test_the_data_is_not_copied():
    z, ids = np.ones((1000, 100), "complex64"), np.zeros(1000, int)
    for _ in range(2):
        tracemalloc.start()
        shoal.segment_sum(z, ids, 1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < z.nbytes / 4


@on_cpu
@pytest.mark.every_case
@pytest.mark.parametrize(
    ("name", "args", "kwargs", "error", "word"),
    [
        ("segment_max", (Z, IDS), {}, Unsupported, "magnitudes"),
        ("segment_prod", (Z, IDS), {}, Unsupported, "complex64"),
        ("scatter_reduce", (Z, 0, INDEX, W[:2], "max"), {}, Unsupported, "complex64"),
        ("scatter_add", (Z, 0, INDEX, W[:2].real), {}, Unsupported, "updates"),
        ("scatter_add", (Z.real, 0, INDEX, W[:2]), {}, Unsupported, "updates"),
        ("segment_sum", (Z, IDS), {"dtype": "float32"}, Unsupported, "dtype"),
        # These would fit the axis of the real and imaginary parts.
        ("segment_sum", (Z, [0, 0]), {"axis": 2}, Invalid, "axis"),
        ("segment_sum", (Z[:, 0], np.zeros((5, 2), int)), {}, Invalid, "segment_ids"),
        ("segment_sum", (Z[:, 0], IDS), {"weights": np.ones((5, 2))}, Invalid, "weights"),
        ("gather", (Z, 2, INDEX), {}, Invalid, "axis"),
    ],
)
def test_refusals(name, args, kwargs, error, word):
    with refused(error, name, word):
        getattr(shoal, name)(*args, **kwargs)
