"""The CPU algorithms of the scans and of the recurrence. `kernels/rows.py` explains them."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, INT64, DType
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.grouping.cpu import RadixSortIds
from shoal._ops.grouping.cpu.base import SegmentAlgorithm, SortedCheck
from shoal._ops.grouping.op import Group
from shoal._ops.scan.cpu.arguments import (
    MAX_NARROW_WIDTH,
    PANEL_COLUMNS,
    WIDE_LANES,
    Layout,
    Operands,
    Segments,
    Variant,
)
from shoal._ops.scan.cpu.kernels import boundaries, rows
from shoal._ops.scan.op import RECURRENCE, SCAN, Op, Recurrence, Scan
from shoal._ops.segment.op import width_of
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.symbols import sym_max, sym_min

# More parts keep more threads busy, but a part may have to merge the carries of all earlier ones.
MAX_PARTS = 128
MIN_PART_ROWS, MIN_PART_ELEMENTS = 512, 1 << 16
# Narrow rows with unsorted ids use a table instead of a sort, up to this many segments per row.
MAX_TABLE_SLOTS_PER_ROW = 4


class _ScanRows(SegmentAlgorithm):
    """Scans the rows where they are if their ids are sorted, and otherwise by a table or a sort."""

    def __init__(
        self, params: Scan | Recurrence, op: Op, data: Spec, ids: Spec, output: DType
    ) -> None:
        num_rows, num_segments, width = data.shape[0], params.num_segments, width_of(data)
        super().__init__(params.order, ids, num_rows, num_segments)
        columns = 1 if width == 1 else MAX_NARROW_WIDTH if width <= MAX_NARROW_WIDTH else WIDE_LANES
        is_recurrence = isinstance(params, Recurrence)
        variant = Variant(op, is_recurrence, data.dtype, output, columns, params.skip_nan)
        self._variant, self.accumulator = variant, variant.accumulator
        self.name = "reduce_then_scan"
        self._traffic = num_rows * width * (data.dtype.size + output.size)

        least_rows = sym_max(MIN_PART_ELEMENTS // sym_min(width, PANEL_COLUMNS), MIN_PART_ROWS)
        part_rows = sym_max(ceil_div(num_rows, MAX_PARTS), least_rows)
        parts, panels = ceil_div(num_rows, part_rows), ceil_div(width, PANEL_COLUMNS)
        self._layout = Layout(num_rows, num_segments, width, part_rows, parts, panels)

        arena, slot_bytes = Arena(), variant.slot_words * self.accumulator.size
        arena.take((parts + 1) * INT64.size)  # the bounds
        slots = (parts - 1) * ceil_div(width, columns) * (1 + variant.is_recurrence)
        self._carries, self._table, self._sort = arena.take(slots * slot_bytes), None, None
        if params.order != "offsets":
            self._row_ids = Spec((num_rows,), ids.dtype)
            if columns <= MAX_NARROW_WIDTH and num_segments <= MAX_TABLE_SLOTS_PER_ROW * num_rows:
                self._table = arena.take(num_segments * slot_bytes)
                self.name += "_or_table"
            elif params.order != "grouped":
                self._sort = RadixSortIds(Group(num_segments), ids)
                self._grouped = arena.take(3 * num_rows * self._sort.accumulator.size)
                self._sort_workspace = arena.take(self._sort.workspace_bytes)
                self.name = f"{self._sort.name}+{self.name}"
        self.workspace_bytes = arena.size

    def _run(self, queue: Queue, workspace: int, ids: int, operands: Operands) -> None:
        if self._order == "offsets":
            self.check(queue, 0, ids)
            return self._scan_sorted(queue, workspace, operands, ids, self._ids.dtype)
        is_unsorted = SortedCheck(self._row_ids, -1, self._num_segments).first_decrease(queue, ids)
        with queue.program.when(is_unsorted == 0):
            self._scan_sorted(queue, workspace, operands, ids, self._ids.dtype)
        with queue.program.when(is_unsorted):
            self._scan_unsorted(queue, workspace, operands, ids)

    def _scan_unsorted(self, queue: Queue, workspace: int, operands: Operands, ids: int) -> None:
        index = self._ids.dtype
        if self._table is not None:
            kernel = Kernel(rows.scan_by_id, self._variant, index)
            queue.call(kernel, *operands, *self._layout, ids, workspace + self._table)
            return
        if self._sort:
            self._sort.run(queue, workspace + self._sort_workspace, ids, workspace + self._grouped)
            ids, index = workspace + self._grouped, self._sort.accumulator
        size = self._num_rows * index.size
        self._scan_sorted(queue, workspace, operands, ids + size, index, ids + 2 * size)

    def _scan_sorted(
        self,
        queue: Queue,
        workspace: int,
        operands: Operands,
        ids: int,
        id_dtype: DType,
        order: int | None = None,
    ) -> None:
        """Scan segments that are consecutive, either as they are or through `order`."""
        layout, form = self._layout, (id_dtype, self._order == "offsets")
        queue.call(Kernel(boundaries.find_bounds, *form), ids, workspace, *layout, operands.reverse)
        mark = queue.address(Kernel(boundaries.mark_boundaries, *form))
        segments = Segments(ids, 0 if order is None else order, workspace, mark)
        variant = self._variant, INT32 if order is None else id_dtype
        args = self._traffic, *operands, *layout, *segments, workspace + self._carries
        if layout.parts > 1:
            tasks = (layout.parts - 1) * layout.panels
            queue.parallel(Kernel(rows.reduce_parts, *variant), tasks, *args)
        queue.parallel(Kernel(rows.scan_parts, *variant), layout.parts * layout.panels, *args)


@SCAN.register("cpu")
class ScanRows(_ScanRows):
    def __init__(self, props: DeviceProps, params: Scan, data: Spec, ids: Spec) -> None:
        super().__init__(params, params.op, data, ids, params.dtype)
        self._switches = {"reverse": int(params.reverse), "exclusive": int(params.exclusive)}
        self._residuals = ("mantissas", "exponents") if params.op == "prod" else ("records",)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, output, *residuals = operands
        fields = self._switches | dict(zip(self._residuals, residuals, strict=False))
        self._run(queue, workspace, ids, Operands(data, output, **fields))


@RECURRENCE.register("cpu")
class SolveRows(_ScanRows):
    def __init__(
        self,
        props: DeviceProps,
        params: Recurrence,
        data: Spec,
        ids: Spec,
        factors: Spec | None,
        *residuals: Spec | None,
    ) -> None:
        super().__init__(params, params.op(factors), data, ids, data.dtype)
        self._switches = params.reverse != params.transposed, params.exclusive, params.transposed

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, *others, output = operands
        self._run(queue, workspace, ids, Operands(data, output, *others, *map(int, self._switches)))
