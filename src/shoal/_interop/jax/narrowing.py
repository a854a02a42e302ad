"""Narrows 64-bit NumPy arrays before shoal turns on x64, under which they would stay wide.

JAX passes NumPy arrays on unchanged, even inside tracers, and narrows them only when it binds a
primitive. So this is an identity primitive. `jax.device_put` would serve too, but its transpose
copies the whole gradient.
"""

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir
from jax.interpreters.partial_eval import DynamicJaxprTracer

from shoal._core.arrays import Array

_NARROW = core.Primitive("shoal_narrow")


def canonicalize_dtype(array: Array) -> Array:
    """Narrow an array now if JAX would narrow it later."""
    may_be_numpy = isinstance(array, (jax.core.Tracer, np.ndarray, np.generic))
    if jax.enable_x64.value or not may_be_numpy or isinstance(array, DynamicJaxprTracer):
        return array
    dtype = jax.typeof(array).dtype
    return _NARROW.bind(array) if dtype.itemsize == 4 or dtype == np.complex64 else array


_NARROW.def_impl(lambda x: x if isinstance(x, jax.Array) else jax.device_put(x))
_NARROW.def_abstract_eval(lambda aval: aval)
mlir.register_lowering(_NARROW, lambda context, x: [x])
ad.deflinear2(_NARROW, lambda cotangent, _: [canonicalize_dtype(cotangent)])
batching.defvectorized(_NARROW)
