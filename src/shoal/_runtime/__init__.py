"""The launch path: a call is traced once into a program, which then serves many sizes.

`symbols` and `program` trace Python code. `entry` finds the program for a call, and `runner`
executes it; both are compiled by `native`. `cpu` and `cuda` compile kernels, which `cache` stores.
"""
