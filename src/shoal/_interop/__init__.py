"""Connects the operations to NumPy, PyTorch, CuPy and JAX, each through one adapter.

A public function calls `as_arrays` to find the adapter of its operands, and then asks that adapter
to `apply` primitives. `base.py` defines the interface. `tracing` turns a whole call into a program,
so that later calls skip its Python. An adapter is imported when its first array is seen.
"""

from shoal._interop.base import Framework
from shoal._interop.numpy import ADAPTER as NUMPY
from shoal._interop.operands import as_arrays, as_indices, as_values
from shoal._interop.registry import ADAPTER_LOADERS
from shoal._interop.tracing.placeholder import framework_of

__all__ = ["NUMPY", "as_arrays", "as_indices", "as_values", "framework_of"]


def _load_torch() -> Framework:
    from shoal._interop.torch import ADAPTER

    return ADAPTER


def _load_dtensor() -> Framework:
    from shoal._interop.torch.dtensor import ADAPTER

    return ADAPTER


def _load_cupy() -> Framework:
    from shoal._interop.cupy import ADAPTER

    return ADAPTER


def _load_jax() -> Framework:
    from shoal._interop.jax import ADAPTER

    return ADAPTER


ADAPTER_LOADERS["numpy", "ndarray"] = lambda: NUMPY
ADAPTER_LOADERS["torch", "Tensor"] = _load_torch
ADAPTER_LOADERS["torch", "DTensor"] = _load_dtensor
ADAPTER_LOADERS["cupy", "ndarray"] = _load_cupy
ADAPTER_LOADERS["jaxlib", "ArrayImpl"] = ADAPTER_LOADERS["jax", "Tracer"] = _load_jax
