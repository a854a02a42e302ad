"""Benchmarks of sorting, selection, scans and padding inside ragged segments.

- `problem.py` has the problem, its inputs and its reference results.
- `compositions.py` writes each operation in torch, which has none of them.
- `implementations.py` has shoal's calls and the peers.
- `workloads.py` lists the workloads and their targets.
"""

from benchmarks.ops.ragged.workloads import SUITES, random_workload

__all__ = ["SUITES", "random_workload"]
