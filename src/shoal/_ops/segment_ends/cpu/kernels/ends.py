"""CPU kernels that find the first or the last row of each segment, or -1 if it has none."""

import numpy as np

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, in_range, select
from shoal._runtime.cpu.lib.pointers import Pointer


def ends_from_offsets(offset_dtype: DType, index: DType) -> Source:
    """Write the ends of the segments [first, stop)."""

    @kernel(offsets=offset_dtype, rows=index)
    def find(
        first: int, stop: int, offsets: Pointer, rows: Pointer, num_rows: int, last: int
    ) -> None:
        for segment in range(first, stop):
            begin = clamp(offsets[segment], 0, num_rows)
            end = clamp(offsets[segment + 1], 0, num_rows)
            rows[segment] = select(begin < end, end - 1 if last else begin, -1)

    return find


def ends_from_ids(id_dtype: DType, index: DType) -> Source:
    """Visit the rows toward the end that is sought, so that each overwrites the one before it."""

    @no_unroll
    @kernel(ids=id_dtype, rows=index)
    def find(ids: Pointer, rows: Pointer, num_rows: int, last: int, num_segments: int) -> None:
        row, step = (0, 1) if last else (num_rows - 1, -1)
        for _ in range(num_rows):
            if in_range(ids[row], 0, num_segments):
                rows[np.int64(ids[row])] = row
            row += step

    return find
