"""The code that all benchmarks share: inputs, result checks, timing and reports."""
