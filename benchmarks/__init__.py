"""Times shoal beside every installed peer. Run `python -m benchmarks --help`.

A family of operations is a package here, listed in `suites.FAMILIES`. Its `workloads` module is
data: the problems and their targets, by suite and device. Beside it are the problem, which makes
the inputs and the reference, and the contenders.
"""
