"""An adapter views complex numbers as pairs of reals, and back."""

import jax
import numpy as np
import pytest
import torch

from shoal._interop import framework_of

pytestmark = pytest.mark.backends("cpu")

Z = (np.arange(12) + 1j * np.arange(12, 0, -1)).reshape(3, 4).astype("complex64")


@pytest.mark.every_case
@pytest.mark.parametrize(
    "z",
    [Z, Z.T, Z[::-1, ::2], Z[0, 0, ...], Z[:0], Z.astype(">c16"), np.broadcast_to(Z[0], (2, 4))],
    ids=["plain", "transposed", "strided", "scalar", "empty", "swapped", "broadcast"],
)
def test_numpy_views_every_layout(z):
    framework = framework_of(z)
    pairs = framework.as_real(z)
    np.testing.assert_array_equal(pairs, np.stack([z.real, z.imag], -1))
    assert np.shares_memory(pairs, z) or not z.size
    np.testing.assert_array_equal(framework.as_complex(pairs), z)


@pytest.mark.every_case
@pytest.mark.parametrize("view", [torch.clone, torch.t, torch.conj, lambda z: z[:0], torch.sum])
def test_pytorch_views_are_differentiable(view):
    z = torch.tensor(Z, dtype=torch.complex128, requires_grad=True)
    framework = framework_of(z)

    def swap(z):
        return framework.as_complex(framework.as_real(view(z)).flip(-1))

    torch.testing.assert_close(swap(z), 1j * view(z).conj())
    assert torch.autograd.gradcheck(swap, z, check_forward_ad=True)


def test_pairs_at_an_odd_offset_are_copied():
    pairs = torch.arange(5.0)[1:].view(2, 2)
    assert framework_of(pairs).as_complex(pairs).tolist() == [1 + 2j, 3 + 4j]


def test_jax_keeps_infinities_and_gradients():
    z = jax.numpy.array([complex(1, np.inf), 2 + 3j])
    framework = framework_of(z)
    assert framework.as_complex(framework.as_real(z)).tolist() == z.tolist()
    assert jax.grad(lambda z: framework.as_real(z)[1, 1])(z).tolist() == [0, -1j]
