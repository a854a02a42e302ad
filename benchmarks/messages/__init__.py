"""Benchmarks of message passing: segment reductions with `rows` and `weights`."""
