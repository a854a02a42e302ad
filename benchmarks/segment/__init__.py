"""Benchmarks of the segment reductions."""
