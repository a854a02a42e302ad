"""Traces a Python call once into a program, which native code then runs for later calls.

A `TracedFunction` runs its function on `Placeholder` arrays whose sizes are symbols. Their adapter
is a `Tracer`, which records allocations and launches instead of performing them. An
`EagerFramework` tells the tracer how the program should read and allocate real arrays.
"""
