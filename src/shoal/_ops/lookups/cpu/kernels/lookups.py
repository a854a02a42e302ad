"""The CPU kernel that marks skipped lookups."""

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import in_range, select
from shoal._runtime.cpu.lib.pointers import Pointer


def mark_lookups(id_dtype: DType, row_dtype: DType) -> Source:
    """A skipped lookup borrows the index of the kept one before it, or else of the first."""

    @no_unroll
    @kernel(ids=id_dtype, row_indices=row_dtype, segments=INT64, indices=INT64)
    def mark(
        ids: Pointer,
        row_indices: Pointer,
        segments: Pointer,
        indices: Pointer,
        count: int,
        num_segments: int,
        data_rows: int,
    ) -> None:
        index = np.int64(0)
        for at in range(count):
            if in_range(ids[at], 0, num_segments) and in_range(row_indices[at], 0, data_rows):
                index = np.int64(row_indices[at])
                break
        for at in range(count):
            kept = in_range(ids[at], 0, num_segments) & in_range(row_indices[at], 0, data_rows)
            index = select(kept, np.int64(row_indices[at]), index)
            segments[at], indices[at] = select(kept, np.int64(ids[at]), -1), index

    return mark
