"""Runs the public functions on Dask arrays. A call checks its arguments and builds a graph.

Each chunk goes through the same functions, and Dask's tree reduction merges the partial results.
Importing this package only registers a handler. Dask is imported by the first call that needs it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shoal._core.interrupts import defer_interrupts
from shoal._ops.public import register_chunked_handler


@register_chunked_handler
def _call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    with defer_interrupts():
        from shoal._dask import dispatch

    return dispatch.call(function, args, kwargs)
