"""Benchmarks of the sum, mean and maximum of segments, with sorted and unsorted ids."""

from benchmarks.ops.segment.workloads import SUITES, random_workload

__all__ = ["SUITES", "random_workload"]
