"""CPU kernels that find the first or the last valid value in each column of each segment.

They visit a segment's rows from the end that is sought, and stop reading its data once every column
has a row. `rows` starts as -1.
"""

from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import UINT8, DType
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, in_range, select
from shoal._runtime.cpu.lib.lanes import any_true, load, splat, store
from shoal._runtime.cpu.lib.nans import is_missing
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import LANES


class Operands(NamedTuple):
    data: Any
    ids: Any  # or offsets
    rows: Any
    num_rows: int
    width: int
    last: int


@forceinline
def _offer(operands: Operands, segment: int, row: int) -> bool:
    """Give a row to the valid columns that have none yet. Return whether all now have one."""
    width, is_complete = operands.width, True
    values, rows = operands.data + row * width, operands.rows + segment * width
    if width == 1:
        rows[0] = select(is_missing(values[0]), -1, row)
        return bool(rows[0] >= 0)
    for at in range(0, width, LANES):
        found = load(rows + at, width - at, LANES)
        if any_true(found < 0):
            missing = is_missing(load(values + at, width - at, LANES))
            found = select(found < 0, select(missing, -1, splat(row, LANES)), found)
            store(rows + at, width - at, found)
            is_complete &= not any_true(found < 0)
    return is_complete


def valid_from_offsets(value: DType, offset_dtype: DType, index: DType) -> Source:
    """Search the segments [first, stop)."""

    @no_unroll
    @kernel(data=value, ids=offset_dtype, rows=index)
    def find(first: int, stop: int, operands: Operands) -> None:
        for segment in range(first, stop):
            begin = clamp(operands.ids[segment], 0, operands.num_rows)
            end = clamp(operands.ids[segment + 1], 0, operands.num_rows)
            for step in range(end - begin):
                if _offer(operands, segment, end - 1 - step if operands.last else begin + step):
                    break

    return find


def valid_from_ids(value: DType, id_dtype: DType, index: DType) -> Source:
    """Search every segment. `is_complete` has a flag for each, which starts as 0."""

    @no_unroll
    @kernel(data=value, ids=id_dtype, rows=index, is_complete=UINT8)
    def find(operands: Operands, is_complete: Pointer, num_segments: int) -> None:
        row, step = (operands.num_rows - 1, -1) if operands.last else (0, 1)
        for _ in range(operands.num_rows):
            segment = int(np.int64(operands.ids[row]))
            if in_range(operands.ids[row], 0, num_segments) and not is_complete[segment]:
                is_complete[segment] = _offer(operands, segment, row)
            row += step

    return find
