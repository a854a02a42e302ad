"""Benchmarks that time shoal against its peers: the other libraries that do the same work.

- `ops/` has one module for each family of operations, and `suites.py` lists them.
- `harness/` checks, times and reports a workload.
- `changing/`, `training.py` and `chunked.py` are separate commands. They time changing shapes, a
  training step and a Dask cluster.
- `results/` holds the published figures, and `chart.py` draws them.

Run `python -m benchmarks --help` to start.
"""
