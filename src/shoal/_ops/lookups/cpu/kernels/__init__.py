"""The Numba kernels, which are imported only when one must be compiled."""

from shoal._runtime.cpu.jit import lazy_kernels

__getattr__ = lazy_kernels(__name__)
