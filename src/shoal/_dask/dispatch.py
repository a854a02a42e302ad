"""Checks the arguments of a call on Dask arrays, and finds the function that builds its graph."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

from dask.base import is_dask_collection

from shoal._core.errors import UnsupportedError
from shoal._dask import histogram, search, segment, sort, unique
from shoal._dask.operands import is_chunked
from shoal._ops.segment.op import Op

# Each takes the public function, and then all of its arguments by name.
_OFFERED: dict[str, Callable[..., Any]] = {
    "histogram": histogram.histogram,
    "histogramdd": histogram.histogramdd,
    "bincount": histogram.bincount,
    "searchsorted": search.searchsorted,
    "topk": sort.topk,
    "unique": unique.unique,
    **dict.fromkeys(("sort", "argsort", "kthvalue"), sort.sort),
    **{
        f"{order}segment_{op}": segment.reduce for order in ("", "unsorted_") for op in get_args(Op)
    },
}
_INSTEAD = {
    "group": "pass the ids themselves to unsorted_segment_sum or its like",
    "gather": "use dask.array.take",
    "unique_consecutive": "use unique",
    "scatter_add": "use unsorted_segment_sum",
    "scatter_reduce": "use unsorted_segment_max or its like",
}
_ARRAYS = {
    *("x", "sample", "bins", "weights", "data", "segment_ids", "offsets", "rows"),
    *("sorted_seq", "values", "sorter"),
}


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The lazy result of a public function that was passed a Dask array."""
    if function.__name__ not in _OFFERED:
        instead = _INSTEAD.get(
            function.__name__, "call it through dask.array.map_blocks on chunks that stand alone"
        )
        raise UnsupportedError(f"it takes no Dask arrays; compute() them first, or {instead}")
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        if _is_lazy(_needed_now(function.__name__, name, value)):
            raise UnsupportedError(
                f"{name} holds a lazy value, which the call would have to compute; "
                f"pass {'a Dask array, or ' * (name in _ARRAYS)}the result of dask.compute"
            )
    return _OFFERED[function.__name__](function, **bound.arguments)


def _is_lazy(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_is_lazy, value))
    return is_dask_collection(value)


def _needed_now(function: str, name: str, value: Any) -> list[Any]:
    """What the call reads of an argument: all but the Dask arrays that tasks can take."""
    if name not in _ARRAYS:
        return [value]
    several = function == "histogramdd" and name in ("sample", "bins")
    entries = value if several and isinstance(value, (list, tuple)) else [value]
    return [each for each in entries if not is_chunked(each) or (name == "bins" and not each.ndim)]
