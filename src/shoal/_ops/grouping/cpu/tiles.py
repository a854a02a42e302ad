"""The CPU's algorithm for `TILED`. Each thread takes whole tiles, which stay in its own cache."""

from collections.abc import Iterator, Sequence
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps, choose_algorithm
from shoal._core.dtypes import DTYPES
from shoal._core.sizes import WORKSPACE_ALIGNMENT, ceil_div, prev_power_of_2, round_up
from shoal._ops.grouping.cpu.base import with_unsorted_fallback
from shoal._ops.grouping.cpu.kernels import transpose
from shoal._ops.grouping.tiled import TILED, Tiled
from shoal._ops.grouping.tiles import Slice, TileAlgorithm, Tiling
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.native import Word
from shoal._runtime.symbols import Address, gcd, sym_max, sym_min

# A tile of this size stays in the L2 cache. Smaller ones repeat more of the work on the ids.
TILE_BYTES = 1 << 18
# Kernels run at full speed on rows of this size. A tile grows up to `MAX_TILE_BYTES` to have them.
ROW_BYTES = 128
MAX_TILE_BYTES = 1 << 23
# A tile of fewer slices gains less from its wider rows than its copy costs.
MIN_TILE_SLICES = 4
# A slice of this size repays its own run of the algorithm.
MIN_DIRECT_BYTES = 1 << 15
# The tiles that exist at one time hold at most one in this many slices, if they are large.
MEMORY_DIVISOR = 4
# From this many columns on, wide rows are so much faster in sorted order that they repay a sort.
MIN_SORTED_COLUMNS = 128
# The side of a block that the transposition hands to a thread, in entries.
BLOCK = 4096


@TILED.register("cpu")
def select(props: DeviceProps, tiled: Tiled, *specs: Any) -> Iterator[Algorithm]:
    tiling = Tiling.of(tiled, specs)
    data = tiling.slices[0]
    row_bytes = data.width * data.dtype.size
    tiling = tiling._replace(tile_slices=_tile_slices(tiling, row_bytes))
    plain = list(ThreadTiles.candidates(props, tiled, specs, tiling))
    if tiled.id_order not in ("sorted", "unsorted") or tiling.num_tiles == 1:
        return iter(plain)
    is_wide = tiling.tile_slices * row_bytes >= ROW_BYTES
    if not (
        plain[0].sorts_ids or (is_wide and tiling.num_slices * data.width >= MIN_SORTED_COLUMNS)
    ):
        return iter(plain)
    grouped = ThreadTiles.grouped_candidates(props, tiled, specs, tiling)
    if tiled.id_order == "unsorted":
        return grouped
    ordered, fallback = (choose_algorithm(each, deterministic=True) for each in (plain, grouped))
    return with_unsorted_fallback(ordered, fallback, specs[1], tiled.params.num_segments)


def _tile_slices(tiling: Tiling, row_bytes: int) -> int:
    """The choice depends only on the shape, so no result depends on the number of threads."""
    size, count = tiling.slice_bytes, tiling.num_slices
    wanted = ceil_div(ROW_BYTES, sym_max(row_bytes, 1))
    if wanted == 1 and size >= MIN_DIRECT_BYTES:
        return 1
    if (cached := sym_min(TILE_BYTES // size, count)) == count:
        return count
    if cached >= wanted:
        return cached // wanted * wanted
    most = prev_power_of_2(sym_min(MAX_TILE_BYTES // size, count // MEMORY_DIVISOR))
    slices = sym_min(wanted, sym_max(most, cached))
    return slices if slices >= MIN_TILE_SLICES else 1


class ThreadTiles(TileAlgorithm):
    def _run_tiles(self, queue: Queue, workspace: int, operands: Sequence[int]) -> None:
        tiling, size = self._tiling, self._scratch_bytes + WORKSPACE_ALIGNMENT
        traffic = tiling.num_slices * tiling.slice_bytes
        most = tiling.num_tiles // MEMORY_DIVISOR
        with queue.fork(tiling.num_tiles, traffic, most) as (own, first, last):
            scratch: Word = round_up(own.allocate(size), WORKSPACE_ALIGNMENT)
            with own.program.loop(last - first) as at, own.program.fresh_registers():
                self._run_tile(own, Address.of(scratch), operands, first + at)

    def _load(self, queue: Queue, each: Slice, slices: int, tile: int) -> None:
        size = self._tiling.tile_slices
        _transpose(queue, each, slices, tile, size, each.length, each.length)

    def _store(self, queue: Queue, each: Slice, tile: int, slices: int, done: int) -> None:
        size, skipped = self._tiling.tile_slices, done * each.width * each.dtype.size
        _transpose(
            queue, each, tile + skipped, slices + done * each.nbytes, each.length, size - done, size
        )


def _transpose(
    queue: Queue, each: Slice, source: int, target: int, rows: int, columns: int, stride: int
) -> None:
    """Transpose a matrix whose rows are `stride` entries apart. An entry is a row of a slice."""
    entry_bytes = each.width * each.dtype.size
    word = DTYPES[f"uint{8 * int(gcd(entry_bytes, 8))}"]
    words = entry_bytes // word.size
    kernel = Kernel(transpose.transpose, word, words == 1)
    blocks, traffic = ceil_div(rows, BLOCK) * ceil_div(columns, BLOCK), rows * columns * entry_bytes
    queue.parallel(kernel, blocks, traffic, source, target, rows, columns, stride, words, BLOCK)
