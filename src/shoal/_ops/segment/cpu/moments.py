"""The one-pass CPU method for the mean or the variance of unsorted rows of one element."""

from typing import Any

from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64
from shoal._core.sizes import ceil_div
from shoal._ops.segment.cpu.arguments import FusedLoad, Sizes, table_entries
from shoal._ops.segment.cpu.kernels import moments
from shoal._ops.segment.op import width_of
from shoal._runtime.cpu.elements import compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue

# With fewer rows than this for each segment, the table costs more than the passes that it saves.
MIN_ROWS_PER_SEGMENT = 4
# A larger table misses the L2 cache, so it pays to prefetch its entries.
MAX_CACHED_BYTES = 1 << 18


def suits_moments(params: Any, data: Spec) -> bool:
    """Return whether `Moments` is the fastest method for a plain mean or variance."""
    if params.order != "unsorted" or width_of(data) != 1:
        return False
    return bool(data.shape[0] >= MIN_ROWS_PER_SEGMENT * params.num_segments)


class Moments:
    """Reduces `parts` of the rows into a table each. `params` are a `Reduce` or a `Statistic`."""

    def __init__(self, params: Any, data: Spec, ids: Spec, parts: int, correction: int = 0) -> None:
        num_rows, num_segments = data.shape[0], params.num_segments
        entry_size, self._correction = 2 if params.op == "mean" else 4, correction
        table_bytes = num_segments * entry_size * FLOAT64.size
        self.workspace_bytes = table_entries(parts, num_segments) * entry_size * FLOAT64.size
        self._traffic = data.nbytes + ids.nbytes + self.workspace_bytes
        part_rows = ceil_div(num_rows, parts)
        self._sizes = Sizes(num_rows, num_segments, 1, params.fill, parts, part_rows)

        # Threads share a single part by listing the rows of their own segments.
        uncached = bool(table_bytes > MAX_CACHED_BYTES)
        listed = uncached and bool(parts == 1)
        self._tasks: int = parts * num_segments if listed else parts
        self._span: int = 1 if listed else num_segments
        skipping = params.op if params.skip_nan else None
        fused = FusedLoad(compare_dtype(data.dtype), ids.dtype, skipping=skipping)
        self._add = Kernel(moments.add_rows, fused, entry_size, uncached, listed)
        self._finish = Kernel(moments.finish_moments, params.op, params.dtype or data.dtype)

    def run(self, queue: Queue, table: int, data: int, ids: int, output: int) -> int:
        """Return 0, or write nothing and return 1 if a variance's squares might be out of range."""
        args = data, ids, table, self._span, *self._sizes
        refused: int = queue.parallel(self._add, self._tasks, self._traffic, *args)
        with queue.program.when(refused == 0):
            rest = table, output, self._correction, *self._sizes
            queue.parallel(self._finish, self._sizes.num_segments, self.workspace_bytes, *rest)
        return refused
