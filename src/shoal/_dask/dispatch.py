"""Checks the arguments of a call on Dask arrays, and finds the function that builds its graph."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from dask.base import is_dask_collection

from shoal._core.errors import UnsupportedError
from shoal._dask import histogram, search, segment, sort, unique
from shoal._dask.graph import Function
from shoal._dask.operands import is_dask
from shoal._ops.grouping import api as grouping_api
from shoal._ops.histogram import api as histogram_api
from shoal._ops.histogram.digitize import digitize
from shoal._ops.scatter import api as scatter_api
from shoal._ops.search import api as search_api
from shoal._ops.sort import api as sort_api
from shoal._ops.unique import api as unique_api

# A builder takes the public function, and then all of its arguments by name.
_BUILDERS: dict[Function, Function] = {
    histogram_api.histogram: histogram.histogram,
    histogram_api.histogram2d: histogram.histogram2d,
    digitize: histogram.digitize,
    histogram_api.histogramdd: histogram.histogramdd,
    histogram_api.bincount: histogram.bincount,
    search_api.searchsorted: search.searchsorted,
    sort_api.sort: sort.sort,
    sort_api.argsort: sort.sort,
    sort_api.kthvalue: sort.sort,
    sort_api.topk: sort.topk,
    unique_api.unique: unique.unique,
}
_ALTERNATIVES: dict[Function, str] = {
    grouping_api.group: "pass the ids themselves to unsorted_segment_sum or its like",
    scatter_api.gather: "use dask.array.take",
    scatter_api.scatter_add: "use unsorted_segment_sum",
    scatter_api.scatter_reduce: "use unsorted_segment_max or its like",
    unique_api.unique_consecutive: "use unique",
}
# The arguments that may be Dask arrays.
_ARRAYS = {
    *("x", "y", "sample", "bins", "weights", "data", "segment_ids", "offsets", "rows"),
    *("sorted_seq", "values", "sorter"),
}


def call(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Return the lazy result of a public function that was passed a Dask array."""
    if not (builder := _BUILDERS.get(function) or segment.builder_for(function)):
        instead = _ALTERNATIVES.get(
            function, "call it through dask.array.map_blocks on chunks that stand alone"
        )
        raise UnsupportedError(f"it takes no Dask arrays; compute() them first, or {instead}")
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        if _is_lazy(_needed_now(function, name, value)):
            raise UnsupportedError(
                f"{name} holds a lazy value, which the call would have to compute; "
                f"pass {'a Dask array, or ' * (name in _ARRAYS)}the result of dask.compute"
            )
    return builder(function, **bound.arguments)


def _is_lazy(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_is_lazy, value))
    return is_dask_collection(value)


def _needed_now(function: Function, name: str, value: Any) -> list[Any]:
    """Return the parts of an argument that are read to build the graph, and not by its tasks."""
    if name not in _ARRAYS:
        return [value]
    several = function in (histogram_api.histogramdd, histogram_api.histogram2d) and name in (
        "sample",
        "bins",
    )
    entries = value if several and isinstance(value, (list, tuple)) else [value]
    return [each for each in entries if not is_dask(each) or (name == "bins" and not each.ndim)]
