"""Searches. Each chunk of values is searched in the whole of its sorted sequences."""

import functools
from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import INT64, parse_index_dtype
from shoal._core.sizes import check_rank
from shoal._dask.graph import Function, extract, map_chunks
from shoal._dask.operands import as_operands, is_dask, leading, meta_of, spec_of
from shoal._ops.search.api import clip_positions, convert_operands
from shoal._ops.search.op import SEARCH, Search


def searchsorted(
    function: Function, sorted_seq: Array, values: Array, side: str, sorter: Array, index_dtype: Any
) -> Array:
    operands = convert_operands(meta_of(sorted_seq), meta_of(values), side == "right")
    given = {
        "sorted_seq": sorted_seq if is_dask(sorted_seq) else operands[0].value,
        "values": values if is_dask(values) else operands[1].value,
        "sorter": sorter,
    }
    sequence, values, sorter = as_operands(given, indices=["sorter"])
    spec = spec_of(sequence, "sorted_seq")
    check_rank(spec.shape, "sorted_seq")
    index = parse_index_dtype(index_dtype, INT64, spec.shape[-1])
    sorter_spec = None if sorter is None else spec_of(sorter, "sorter")
    SEARCH.infer(Search(side == "right", index), spec, spec_of(values, "values"), sorter_spec)
    parts = map_chunks(
        functools.partial(_search, function, side, index.name),
        leading("values", values),
        leading("sorted_seq", sequence, sequence.ndim - 1),
        leading("sorter", sorter, sequence.ndim - 1),
    )
    positions = extract(parts, 0, index)

    def as_chunk_array(limit: Any) -> Array:
        return as_operands({"values": positions, "limit": limit})[1]

    return clip_positions(positions, operands, spec.shape[-1], as_chunk_array)


def _search(
    function: Function, side: str, index: str, values: Array, sequence: Array, sorter: Array
) -> Array:
    return function(sequence, values, side, sorter=sorter, index_dtype=index)
