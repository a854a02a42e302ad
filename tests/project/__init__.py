"""Tests of the import, the manual, the examples and the benchmark harness."""
