"""Benchmarks in which every call has a new shape, as in training on mini-batches."""
