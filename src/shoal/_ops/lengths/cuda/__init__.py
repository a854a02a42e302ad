"""The GPU's algorithms that measure segments and sum their lengths."""

from math import prod

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64
from shoal._core.sizes import ceil_div, round_up
from shoal._ops.grouping.cuda import HEADERS
from shoal._ops.grouping.cuda.partition import PartitionedSequence
from shoal._ops.lengths import op
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch
from shoal._runtime.symbols import sym_max

_LENGTHS = Module(__file__, "lengths.cuh", headers=HEADERS)
_ACCUMULATE = Module(__file__, "accumulate.cuh")

_THREADS = 512
_LENGTH_ITEMS = 4
_SCAN_ITEMS = 8
_SCAN_PARTS_PER_SM = 4


@op.LENGTHS.register("cuda")
@op.LONGEST.register("cuda")
class MeasureSegments(PartitionedSequence):
    operands = "ids", "output"

    def __init__(self, props: DeviceProps, params: op.Lengths | op.Longest, ids: Spec) -> None:
        order = "offsets" if params.order == "lengths" else params.order
        super().__init__(props, order, ids, params.num_rows, params.num_segments)
        sizes: dict[str, int] = {"are_lengths": int(params.order == "lengths")}
        name, self.accumulator, blocks = "find_longest", INT64, op.LONGEST_PARTS
        if isinstance(params, op.Lengths):
            name, self.accumulator = "write_lengths", params.dtype
            sizes["width"] = prod(params.columns)
            blocks = ceil_div(params.num_segments * sizes["width"], _THREADS * _LENGTH_ITEMS)
        settings = Settings(
            **self._settings, output=self.accumulator, threads=_THREADS, items=_LENGTH_ITEMS
        )
        self.name, self.workspace_bytes = self.name + name, self._arena.size
        self.launches = [Launch(Kernel(_LENGTHS, name, settings), blocks, sizes)]


@op.ACCUMULATE.register("cuda")
class ScanLengths(KernelSequence):
    name, operands = "reduce_then_scan", ("lengths", "offsets")

    def __init__(self, props: DeviceProps, params: op.Accumulate, lengths: Spec) -> None:
        self.accumulator, count = INT64, lengths.shape[0]
        settings = Settings(
            length=lengths.dtype, output=params.dtype, threads=_THREADS, items=_SCAN_ITEMS
        )
        max_parts, work = _SCAN_PARTS_PER_SM * props.multiprocessors, sym_max(count, 1)
        part_size = round_up(ceil_div(work, max_parts), _THREADS * _SCAN_ITEMS)
        parts = ceil_div(work, part_size)
        sizes = {"count": count, "part_size": part_size, "limit": params.limit}
        scan = Kernel(_ACCUMULATE, "write_offsets", settings)
        self.launches = [Launch(scan, parts, sizes, {"totals": 0})]
        if parts > 1:
            self.workspace_bytes = parts * INT64.size
            first = Launch(scan._replace(name="sum_parts"), parts - 1, sizes, {"totals": 0})
            self.launches = [first, *self.launches]
