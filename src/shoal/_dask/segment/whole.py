"""The segment functions whose partial results cannot be merged, such as scans and quantiles.

Each task gets all the rows of some columns, and calls the function itself.
"""

import functools
import math
from typing import Any

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import INT64, parse_dtype, parse_index_dtype
from shoal._core.errors import UnsupportedError
from shoal._core.sizes import check_result_size
from shoal._dask.graph import Function, extract, map_chunks
from shoal._dask.operands import Operand, is_dask, leading
from shoal._dask.segment.arguments import Segments, check_known_rows, infer_results, parse
from shoal._ops.grouping.axes import Layout
from shoal._ops.grouping.op import ids_name

# The layout of the result of each function, by its name after "segment_".
LAYOUTS: dict[str, Layout] = {
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "cummin"), "rows"),
    **dict.fromkeys(("softmax", "log_softmax", "sort", "argsort", "rank"), "rows"),
    "median": "segments",
    "quantile": "quantiles",
    "topk": "places",
}


def build(layout: Layout, function: Function, **given: Any) -> Any:
    segments = parse(given)
    results, rank = infer_results(function, segments), len(segments.axes)
    _check_one_chunk(segments)
    if not math.isnan(num_rows := math.prod(segments.row_shape)):
        parse_index_dtype(given.get("index_dtype"), INT64, num_rows - (layout == "rows"))
    name = ids_name(segments.order)
    options = segments.options | {"num_segments": segments.num_segments}
    task = functools.partial(_call, function, name, tuple(range(rank)), options)
    data = Operand("data", segments.data, [*[None] * rank, *range(len(segments.columns))])
    parts = map_chunks(task, data, leading(name, segments.ids, 0))

    def result(item: int, empty: Array) -> Array:
        dtype = parse_dtype(empty.dtype, "the result")
        if layout == "rows":
            return segments.restore_rows(extract(parts, item, dtype, sizes=segments.row_shape))
        sizes = list(empty.shape[: empty.ndim - len(segments.columns)])
        at = len(sizes) - 1 if layout == "quantiles" else 0
        sizes[at] = segments.num_segments
        if layout == "places":
            check_result_size(Spec(tuple(sizes), dtype), "k", sizes[1])
        return segments.restore_segments(extract(parts, item, dtype, sizes=sizes), at)

    if isinstance(results, tuple):
        return type(results)(*(result(item, empty) for item, empty in enumerate(results)))
    return result(0, results)


def _check_one_chunk(segments: Segments) -> None:
    if not is_dask(data := segments.data):
        return
    for axis, chunks in zip(segments.axes, data.chunks, strict=False):
        if (pieces := sum(size != 0 for size in chunks)) > 1:
            check_known_rows(segments)
            wanted = dict.fromkeys(range(data.ndim), "auto") | dict.fromkeys(segments.axes, -1)
            raise UnsupportedError(
                f"data is split into {pieces} chunks along axis {axis}, but a task needs whole "
                f"segments; pass data.rechunk({wanted}), or if no segment crosses a chunk's "
                "boundary, call it through dask.array.map_blocks"
            )


def _call(
    function: Function,
    name: str,
    axes: tuple[int, ...],
    options: dict[str, Any],
    data: Array,
    ids: Array,
) -> Any:
    return function(data=data, axis=axes if len(axes) > 1 else 0, **{name: ids}, **options)
