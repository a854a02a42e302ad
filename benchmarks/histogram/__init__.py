"""Benchmarks of `histogram`, `histogramdd` and `bincount`."""
