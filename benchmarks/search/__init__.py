"""Benchmarks of `searchsorted`."""
