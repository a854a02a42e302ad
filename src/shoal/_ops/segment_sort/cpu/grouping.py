"""The CPU's algorithm for the quantiles of one column with ids, when no rows need to be known."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64, bits_dtype, counter_dtype
from shoal._core.options import current_options
from shoal._core.sizes import Arena
from shoal._ops.grouping.cpu.partition import find_offsets
from shoal._ops.segment_sort import op
from shoal._ops.segment_sort.cpu import tuning
from shoal._ops.segment_sort.cpu.algorithms import SelectQuantiles
from shoal._ops.segment_sort.cpu.kernels import grouping
from shoal._ops.segment_sort.cpu.records import Buckets
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.symbols import sym_max, sym_min


class GroupValues(Algorithm):
    """Moves the values themselves to their segments, which beats sorting and gathering the rows."""

    def __init__(
        self, props: DeviceProps, params: op.SegmentQuantile, data: Spec, ids: Spec
    ) -> None:
        num_rows, num_segments = self._sizes = data.shape[0], params.num_segments
        offsets = Spec((num_segments + 1,), INT64)
        self._select = SelectQuantiles(props, params._replace(order="offsets"), data, offsets)
        self.name, self.accumulator = f"group_values+{self._select.name}", data.dtype
        self._id_dtype, self._traffic = ids.dtype, 2 * (data.nbytes + ids.nbytes)
        self._variant = bits_dtype(data.dtype), counter_dtype(num_segments)

        last = sym_max(num_segments - 1, 0)
        is_split = last >> tuning.MAX_BUCKET_BITS != 0
        self._shift = last.bit_length() - tuning.SPLIT_BUCKET_BITS if is_split else 0
        self._is_split, self._buckets = bool(is_split), (last >> self._shift) + 1
        self._max_parts = sym_min(num_rows // tuning.MIN_PART_ROWS + 1, tuning.MAX_PARTS)

        # The selection reuses the memory of the buckets.
        arena, histogram_bytes = Arena(), (self._buckets + 1) * INT64.size
        arena.take(offsets.nbytes)
        self._grouped, self._shared = arena.take(data.nbytes), arena.take(0)
        self._histograms = arena.take(self._max_parts * histogram_bytes)
        sizes = data.nbytes, num_rows * self._variant[1].size, histogram_bytes
        self._staged = [arena.take(size * self._is_split) for size in sizes]
        self.workspace_bytes = sym_max(arena.size, self._shared + self._select.workspace_bytes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (data, ids, result), program = operands, queue.program
        values = program.words([data])
        with program.when(find_offsets(queue, self._id_dtype, ids, workspace, *self._sizes)):
            self._group(queue, workspace, data, ids)
            program.store(values, workspace + self._grouped)
        self._select.run(queue, workspace + self._shared, program.load(values), workspace, result)

    def _group(self, queue: Queue, workspace: int, data: int, ids: int) -> None:
        """Write the grouped values, and their offsets at the start of the workspace."""
        (bits, counter), traffic = self._variant, self._traffic
        parts, grouped = (
            sym_min(self._max_parts, current_options().threads),
            workspace + self._grouped,
        )
        buckets = Buckets(
            ids, workspace + self._histograms, *self._sizes, parts, self._buckets, self._shift
        )
        staged = [workspace + offset for offset in self._staged]
        targets = staged if self._is_split else (grouped, 0, workspace)
        queue.parallel(Kernel(grouping.count_buckets, self._id_dtype), parts, traffic, *buckets)
        fill = Kernel(grouping.fill_buckets, bits, self._id_dtype, counter)
        queue.parallel(fill, parts, traffic, *buckets, data, *targets)
        if self._is_split:
            queue.program.store(workspace, 0)
            split, ends = Kernel(grouping.split_buckets, bits, counter), workspace + INT64.size
            queue.parallel(split, self._buckets, traffic, *buckets, *staged, grouped, ends)
