"""The segment functions: reductions across chunks, and the functions that need whole segments."""

from functools import partial

from shoal._dask.graph import Function
from shoal._dask.segment import reduce, whole
from shoal._dask.segment.states import REDUCTIONS


def builder_for(function: Function) -> Function | None:
    """Return the builder of a segment function's graph, or None for any other function."""
    before, found, op = function.__name__.removeprefix("unsorted_").partition("segment_")
    if before or not found:
        return None
    if op in REDUCTIONS:
        return partial(reduce.build, op)
    return partial(whole.build, whole.LAYOUTS[op]) if op in whole.LAYOUTS else None
