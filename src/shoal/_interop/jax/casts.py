"""Casts that keep subnormals. XLA's own casts flush them to zero on the CPU."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from shoal._core.arrays import Array

# float16 is safe: its subnormals are normal in the dtype that the processor converts them through.
_FLUSHED = ({"float32", "float64"}, {"bfloat16", "float64"})


def cast(array: Array, dtype: Any) -> Array:
    dtype = np.dtype(dtype)
    with jax.enable_x64(True):
        if {array.dtype.name, dtype.name} not in _FLUSHED:
            return array.astype(dtype)
        return (_exact if isinstance(array, jax.core.Tracer) else _jitted)(array, dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _exact(array: Array, dtype: Any) -> Array:
    """Convert subnormals as integers: their bits count multiples of the smallest subnormal."""
    widens = dtype.itemsize == 8
    narrow = jnp.finfo(array.dtype if widens else dtype)  # type: ignore[no-untyped-call]
    word, smallest = np.dtype(f"uint{narrow.bits}"), 2.0 ** (narrow.minexp - narrow.nmant)
    sign, normal = word.type(1 << narrow.bits - 1), 1 << narrow.nmant
    with jax.enable_x64(True):
        plain = array.astype(dtype)
        bits = lax.bitcast_convert_type(array if widens else plain, word)
        if widens:
            magnitude = (bits & ~sign).astype(dtype)
            subnormal = jnp.where(bits < sign, magnitude, -magnitude) * smallest
            return jnp.where(magnitude < normal, subnormal, plain)
        magnitude = jnp.rint(jnp.abs(array) / smallest)
        bits = jnp.where(magnitude <= normal, bits & sign | magnitude.astype(word), bits)
        return lax.bitcast_convert_type(bits, dtype)


@_exact.defjvp
def _exact_jvp(dtype: Any, arrays: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    with jax.enable_x64(True):
        return _exact(arrays[0], dtype), tangents[0].astype(dtype)


_jitted = jax.jit(_exact, static_argnums=1)
