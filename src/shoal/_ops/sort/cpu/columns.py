"""The CPU's algorithm that sorts long columns, by copying a tile of them at a time to rows."""

from collections.abc import Callable
from math import prod

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, bits_dtype
from shoal._core.options import current_options
from shoal._core.sizes import WORKSPACE_ALIGNMENT, Arena, ceil_div, round_up
from shoal._ops.sort.cpu import tuning
from shoal._ops.sort.cpu.algorithms import TRAFFIC_PER_ELEMENT, SortAlgorithm
from shoal._ops.sort.cpu.kernels import tiles
from shoal._ops.sort.op import Sort
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.symbols import sym_max, sym_min


class ColumnTiles(Algorithm):
    """Each thread takes whole tiles. If those are few, the other threads help to sort each one."""

    def __init__(self, params: Sort, x: Spec, sorter_for: Callable[[Spec], SortAlgorithm]) -> None:
        *batch, length, self._width = x.shape
        self._num_columns, self._length = prod(batch) * self._width, length
        wanted = sym_max(tuning.TILE_ELEMENTS // length, sym_min(self._width, tuning.TILE_COLUMNS))
        self._tile_columns = sym_min(wanted, self._num_columns)
        self._sort = sorter_for(Spec((self._tile_columns, length), x.dtype))
        self.name, self.accumulator = f"tiled_{self._sort.name}", x.dtype

        outputs = (x.dtype, params.index_dtype) if params.values else (params.index_dtype,)
        self._operands = [(x.dtype, length), *((dtype, params.kept(length)) for dtype in outputs)]
        arena = Arena()
        arena.take(self._sort.workspace_bytes)
        self._tiles = [arena.take(self._tile_columns * n * each.size) for each, n in self._operands]
        self._num_tiles = ceil_div(self._num_columns, sym_max(self._tile_columns, 1))
        self._parts = sym_min(self._num_tiles, current_options().threads)
        self._part_bytes = round_up(arena.size, WORKSPACE_ALIGNMENT)
        self.workspace_bytes = self._parts * self._part_bytes

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        size, parts = self._tile_columns, self._parts
        traffic = self._num_columns * self._length * TRAFFIC_PER_ELEMENT
        with queue.fork(parts, traffic, parts) as (own, first_part, last_part):
            begin, end = (self._num_tiles * part // parts for part in (first_part, last_part))
            scratch = workspace + first_part * self._part_bytes
            copies = [scratch + offset for offset in self._tiles]
            source, *targets = zip(operands, copies, self._operands, strict=True)
            with own.program.loop(end - begin) as at, own.program.fresh_registers():
                first = (begin + at) * size
                count = sym_min(size, self._num_columns - first)
                self._copy(own, *source, first, count, to_tile=1)
                self._sort.with_slices(count).run(own, scratch, *copies)
                for target in targets:
                    self._copy(own, *target, first, count, to_tile=0)

    def _copy(
        self,
        queue: Queue,
        matrices: int,
        tile: int,
        operand: tuple[DType, int],
        first: int,
        count: int,
        to_tile: int,
    ) -> None:
        dtype, length = operand
        kernel = Kernel(tiles.copy_columns, bits_dtype(dtype))
        arguments = matrices, tile, length, self._width, first, count, to_tile
        queue.parallel(kernel, length, count * length * TRAFFIC_PER_ELEMENT // 4, *arguments)
