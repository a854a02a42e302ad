"""Benchmarks of `unique` and `unique_consecutive`."""
