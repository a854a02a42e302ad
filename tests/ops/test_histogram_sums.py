"""Histograms whose bins have several sums: squares and complex weights. Also compiled calls."""

import functools

import numpy as np
import pytest
import torch

import shoal

X = np.array([-3, 0.1, 0.2, 0.7, np.nan, 1.0])
WEIGHTS = np.array([1.5, -2, 3, 0.5, 4, -1])
COMPLEX = WEIGHTS + 1j * WEIGHTS[::-1]
pytestmark = pytest.mark.frameworks("torch")


def sums(x, weights, **options):
    return shoal.histogram(x, 2, (0, 1), weights=weights, return_squares=True, **options)[::2]


def as_array(backend, values):
    return (
        torch.tensor(values, device=backend.device)
        if backend.framework == "torch"
        else backend.library.asarray(values)
    )


@pytest.mark.frameworks
@pytest.mark.parametrize("deterministic", [False, True])
def test_complex_weights_match_numpy(backend, deterministic):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    weights = (rng.integers(-9, 9, x.shape) + 1j * rng.integers(-9, 9, x.shape)).astype("complex64")
    ids, w = rng.integers(0, 20, 3000), weights[:, 0]
    on = functools.partial(as_array, backend)
    with shoal.options(deterministic=deterministic):
        found = [
            shoal.histogram(on(x), 7, (-1, 1), weights=on(weights).conj())[0],
            shoal.histogram(on(x), 7, (-1, 1), weights=on(weights), axis=0, density=True)[0][0],
            *shoal.histogramdd(on(x), 2, weights=on(weights)[:, 0], return_squares=True)[::2],
            shoal.bincount(on(ids), on(w)),
            shoal.bincount(on(ids + 2000), on(w))[2000:],
        ]
    cells = np.histogramdd(x, 2, weights=w.real)[0] + 1j * np.histogramdd(x, 2, weights=w.imag)[0]
    by_id = (np.bincount(ids, w.real) + 1j * np.bincount(ids, w.imag)).astype("complex64")
    expected = [
        np.histogram(x, 7, (-1, 1), weights=weights.conj())[0],
        np.histogram(x[:, 0], 7, (-1, 1), weights=w.astype(complex), density=True)[0],
        cells.astype("complex64"),
        np.histogramdd(x, 2, weights=w.real**2 + w.imag**2)[0],
        by_id,
        by_id,
    ]
    for result, wanted in zip(found, expected, strict=True):
        assert str(result.dtype).endswith(wanted.dtype.name)
        np.testing.assert_allclose(result.tolist(), wanted, 1e-12)


@pytest.mark.parametrize(
    ("values", "switches"),
    [
        (WEIGHTS, {"return_squares": True}),
        (WEIGHTS, {"return_squares": True, "flow": True}),
        (COMPLEX, {"return_squares": True}),
        (COMPLEX, {"density": True}),
    ],
)
def test_derivatives_of_every_order(backend, values, switches):
    x, weights = backend.array(X), as_array(backend, values).requires_grad_()

    def call(weights):
        return shoal.histogram(x, 2, (0, 1), weights=weights, **switches)[::2]

    options = {"nondet_tol": 1e-12, "check_batched_grad": True}
    assert torch.autograd.gradcheck(call, weights, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(call, weights, check_fwd_over_rev=True, **options)


def test_a_dropped_weight_gets_no_gradient_from_the_squares(backend):
    weights = backend.array([np.nan, 3.0]).requires_grad_()
    sums(backend.array([7, 0.5]), weights)[1].sum().backward()
    assert weights.grad.tolist() == [0, 6]


def test_squares_neither_wrap_nor_underflow(backend):
    x = backend.array([0.0] * 3)
    large = sums(x, backend.array([2**31 - 1] * 3, "int32"))[1]
    assert large.tolist() == pytest.approx([3 * 2.0**62, 0])
    assert sums(x, backend.array([2.0**-100] * 3, "float32"))[1][0] == 3 * 2.0**-200


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("jax")
def test_squares_under_jax_transforms(backend):
    jax, weights = backend.library, np.float32([WEIGHTS, 2 * WEIGHTS])

    def loss(weights):
        hist, squares = sums(backend.array(X, "float32"), weights)
        return hist[0] + squares[1]

    expected = np.array([0, 1, 1, 0, 0, 0]) + 2 * weights * [0, 0, 0, 1, 0, 1]
    for transform in (jax.grad, jax.jacfwd):
        np.testing.assert_array_equal(jax.jit(jax.vmap(transform(loss)))(weights), expected)
    gradient = jax.jit(jax.grad(lambda w: loss(w).real))(COMPLEX.astype("complex64"))
    np.testing.assert_array_equal(gradient, [0, 1, 1, *(2 * COMPLEX.conj()[3:] * [1, 0, 1])])


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize(
    "call",
    [
        lambda x, n: shoal.histogram2d(x, x, [n, 3], [(0, 1)] * 2, flow=True)[0],
        lambda x, n: shoal.histogram2d(x, x, [0, 1, n])[0],
        lambda x, n: shoal.digitize(x * 4, [n, 1, 0]),
        lambda x, n: shoal.histogram(x, "sqrt", (0, n))[0],
        lambda x, n: sums(x, x.nan_to_num() * n * (1 + 2j))[0],
    ],
    ids=["sizes", "edges", "digitize", "rule", "complex"],
)
def test_a_compiled_call_follows_its_integers(backend, call):
    torch.compiler.reset()
    compiled, x = torch.compile(call, backend="aot_eager"), backend.array(X)
    for n in (2, 3, 5):
        assert compiled(x, n).tolist() == call(x, n).tolist()
