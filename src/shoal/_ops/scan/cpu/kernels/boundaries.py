"""CPU kernels that find the boundaries of sorted segments. Only they depend on the ids' dtype."""

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._ops.grouping.cpu.kernels.ids import boundaries_from_ids, boundaries_from_offsets
from shoal._ops.scan.cpu.arguments import Layout
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, minimum
from shoal._runtime.cpu.lib.memory import fill_range, prefetch
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import BATCH_ROWS

BOUNDARY = 255  # the mark of a boundary, which is greater than the number of any lane
_STEP = 8  # offsets that are marked for each test of the end


def find_bounds(id_dtype: DType, offsets: bool) -> Source:
    """Write `Segments.bounds`."""
    segment_of = (boundaries_from_offsets() if offsets else boundaries_from_ids()).segment_of

    @forceinline
    def start_of(ids: Pointer, segment: int, num_rows: int, num_segments: int) -> int:
        if offsets:
            inside = clamp(ids[clamp(segment, 0, num_segments)], 0, num_rows)
            return 0 if segment < 0 else num_rows if segment > num_segments else int(inside)
        low, high = 0, num_rows
        while low < high:
            middle = (low + high) >> 1
            if clamp(ids[middle], -1, num_segments) < segment:
                low = middle + 1
            else:
                high = middle
        return low

    @no_unroll
    @kernel(ids=id_dtype, bounds=INT64)
    def find(ids: Pointer, bounds: Pointer, layout: Layout, reverse: int) -> None:
        num_rows, num_segments = layout.num_rows, layout.num_segments
        for side in range(2):
            start = start_of(ids, side * num_segments, num_rows, num_segments)
            bounds[side ^ reverse] = num_rows - start if reverse else start
        for part in range(layout.parts - 1):
            step = (part + 1) * layout.part_rows - 1
            position = num_rows - 1 - step if reverse else step
            segment = segment_of(ids, position, num_rows, num_segments)
            start = start_of(ids, segment + reverse, num_rows, num_segments)
            bounds[2 + part] = num_rows - start if reverse else start

    return find


def mark_boundaries(id_dtype: DType, offsets: bool) -> Source:
    """Mark each of the positions [first, last] that a boundary precedes. `last` may be N."""
    segment_of = boundaries_from_offsets().segment_of

    @kernel(ids=id_dtype, marks=UINT8)
    def from_offsets(
        ids: Pointer, marks: Pointer, first: int, last: int, num_rows: int, num_segments: int
    ) -> int:
        fill_range(marks, 0, last - first + 1, 0)
        start = segment_of(ids, first - 1, num_rows, num_segments) + 1
        while start + _STEP <= num_segments and clamp(ids[start + _STEP], 0, last + 1) <= last:
            prefetch(ids + (start + BATCH_ROWS), 1)  # for the next call
            for at in range(_STEP):
                marks[clamp(ids[start + at], first, last) - first] = BOUNDARY
            start += _STEP
        for at in range(start, num_segments + 1):
            position = clamp(ids[at], first, num_rows)
            if position > last:
                break
            marks[position - first] = BOUNDARY
        return 0

    @kernel(ids=id_dtype, marks=UINT8)
    def from_ids(
        ids: Pointer, marks: Pointer, first: int, last: int, num_rows: int, num_segments: int
    ) -> int:
        marks[0] = marks[last - first] = BOUNDARY
        for at in range(first + (first == 0), minimum(last + 1, num_rows)):
            marks[at - first] = BOUNDARY if ids[at] != ids[at - 1] else 0
        return 0

    return from_offsets if offsets else from_ids
