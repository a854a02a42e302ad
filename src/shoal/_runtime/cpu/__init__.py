"""The CPU back end: Numba kernels on a private thread pool."""
