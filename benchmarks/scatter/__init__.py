"""Benchmarks of gathering and scattering along an axis."""
