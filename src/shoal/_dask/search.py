"""Searches. Each chunk of values meets the whole table, or the tables of its rows."""

import functools
from collections.abc import Callable
from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import INT64, parse_index_dtype
from shoal._core.sizes import check_rank
from shoal._dask.graph import array_of, each_block
from shoal._dask.operands import adopt, is_chunked, leading, sample_of, spec_of
from shoal._ops.search.api import clip_positions, convert_operands
from shoal._ops.search.op import SEARCH, Search


def searchsorted(
    function: Callable[..., Any],
    sorted_seq: Array,
    values: Array,
    side: str,
    sorter: Array,
    index_dtype: Any,
) -> Array:
    operands = convert_operands(sample_of(sorted_seq), sample_of(values), side == "right")
    given = {
        name: array if is_chunked(array) else operand.value
        for name, array, operand in zip(
            ("sorted_seq", "values"), (sorted_seq, values), operands, strict=True
        )
    }
    table, values, sorter = adopt(given | {"sorter": sorter}, indices=["sorter"])
    spec = spec_of(table, "sorted_seq")
    check_rank(spec.shape, "sorted_seq")
    index = parse_index_dtype(index_dtype, INT64, spec.shape[-1])
    sorter_spec = None if sorter is None else spec_of(sorter, "sorter")
    SEARCH.infer(Search(side == "right", index), spec, spec_of(values, "values"), sorter_spec)
    parts = each_block(
        functools.partial(_search, function, side, index.name),
        leading("values", values),
        leading("sorted_seq", table, table.ndim - 1),
        leading("sorter", sorter, table.ndim - 1),
    )
    positions = array_of(parts, 0, index)
    return clip_positions(
        positions, operands, spec.shape[-1], lambda x: adopt({"values": positions, "limit": x})[1]
    )


def _search(
    function: Callable[..., Any], side: str, index: str, values: Array, table: Array, sorter: Array
) -> tuple[Array]:
    return (function(table, values, side, sorter=sorter, index_dtype=index),)
