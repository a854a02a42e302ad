"""Benchmarks of sorting and selection."""
