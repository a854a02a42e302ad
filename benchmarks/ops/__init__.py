"""One module for each family of operations. `search.py` is the shortest, and a good one to copy.

A module has four parts, in this order (`ragged` is a package, which splits them into files):

1. A problem class holds the sizes and options, and gives the workload its name.
2. A case class holds the generated tensors, and computes the reference result.
3. The implementations, `SHOAL` and `PEERS`, each return the call to time. The work that they do
   before they return it is not timed.
4. `SUITES` lists the workloads and their targets, by suite and then by device. The suite "main" is
   required, and "sweep" is optional.

To add a family, write its module and list it in `benchmarks.suites.FAMILIES`. The tests
run every workload of the main suite, at the sizes that `tiny_sizes` in `test_benchmarks.py` gives.
"""
