"""Benchmarks of the softmax, logsumexp and variance of segments."""
