"""The library that CPU kernels are written with. Importing any of it imports Numba."""
