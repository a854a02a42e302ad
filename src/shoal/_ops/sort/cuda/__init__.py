"""Sorting on the GPU."""
