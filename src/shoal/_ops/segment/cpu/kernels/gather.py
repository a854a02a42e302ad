"""CPU kernels that move elements between rows and a table. A thread owns a range of the output."""

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._runtime.cpu.compiler import Source, forceinline, kernel
from shoal._runtime.cpu.lib.intrinsics import in_range, select
from shoal._runtime.cpu.lib.pointers import Pointer


def spread_rows(value: DType, index: DType, position: DType | None, mean: bool) -> Source:
    """Give each of the rows [first, last) its segment's entry."""
    located = position is not None
    zero = np.float32(0) if value.is_float else np.uint8(0)

    @forceinline
    def spread_range(
        first: int,
        last: int,
        table: Pointer,
        ids: Pointer,
        positions: Pointer,
        counts: Pointer,
        output: Pointer,
        segments: int,
        width: int,
    ) -> None:
        for row in range(first, last):
            if in_range(ids[row], 0, segments):
                segment = np.int64(ids[row])
                count = counts[segment] if mean else 1
                for column in range(width):
                    cell = segment * width + column
                    entry = np.float64(table[cell]) / count if mean else table[cell]
                    kept = select(positions[cell] != row, zero, entry) if located else entry
                    output[row * width + column] = kept
            else:
                for column in range(width):
                    output[row * width + column] = zero

    @kernel(table=value, ids=index, positions=position or INT64, counts=INT64, output=value)
    def spread(
        first: int,
        last: int,
        table: Pointer,
        ids: Pointer,
        positions: Pointer,
        counts: Pointer,
        output: Pointer,
        segments: int,
        width: int,
    ) -> None:
        if width == 1:
            spread_range(first, last, table, ids, positions, counts, output, segments, 1)
        else:
            spread_range(first, last, table, ids, positions, counts, output, segments, width)

    return spread


def pick_cells(value: DType, position: DType) -> Source:
    """Fill the segments [first, last) from the rows that their positions name."""

    @kernel(data=value, positions=position, table=value)
    def pick(
        first: int,
        last: int,
        data: Pointer,
        positions: Pointer,
        table: Pointer,
        rows: int,
        width: int,
    ) -> None:
        for segment in range(first, last):
            for column in range(width):
                cell = segment * width + column
                if in_range(positions[cell], 0, rows):
                    table[cell] = data[np.int64(positions[cell]) * width + column]
                else:
                    table[cell] = 0

    return pick
