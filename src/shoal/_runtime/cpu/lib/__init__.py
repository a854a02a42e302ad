"""The library that CPU kernels are written with. Importing any of its modules imports Numba."""
