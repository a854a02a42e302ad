"""The GPU's algorithm for `TILED`. The program loops over a few large tiles."""

from collections.abc import Iterator, Sequence

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import bits_dtype, counter_dtype
from shoal._core.sizes import ceil_div, prev_power_of_2, round_up
from shoal._ops.grouping.tiled import TILED, Tiled
from shoal._ops.grouping.tiles import Slice, Sort, TileAlgorithm, Tiling
from shoal._ops.indexing.cuda.transpose import transpose_launch
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch, Queue
from shoal._runtime.symbols import sym_max, sym_min

_MODULE = Module(__file__, "transpose_rows.cuh")

# The operands are cut into this many tiles. More would take less memory, and more launches.
TILES = 4
# A smaller tile would take less time than its launches. A larger one would gain nothing.
MIN_TILE_BYTES = 1 << 22
MAX_TILE_BYTES = 1 << 28
# A slice of this size fills the GPU by itself, so it is not worth copying.
MIN_DIRECT_BYTES = 1 << 25
# The slices in a tile are a multiple of this, if there are more, so that rows are whole vectors.
_VECTOR_SLICES = 8
_ITEMS = 4  # per thread


@TILED.register("cuda")
def select(props: DeviceProps, tiled: Tiled, *specs: Spec | None) -> Iterator[Algorithm]:
    tiling = Tiling.of(tiled, specs)
    tiling = tiling._replace(tile_slices=_tile_slices(tiling))
    for algorithm in LoopOverTiles.candidates(props, tiled, specs, tiling):
        if algorithm.sorts_ids and tiled.id_order == "unsorted" and tiling.num_tiles > 1:
            yield from LoopOverTiles.grouped_candidates(props, tiled, specs, tiling)
        yield algorithm


def _tile_slices(tiling: Tiling) -> int:
    """Powers of two keep the width, on which programs specialize, from changing with each N."""
    size, count = tiling.slice_bytes, tiling.num_slices
    if size >= MIN_DIRECT_BYTES:
        return 1
    slices = sym_max(ceil_div(count, TILES), prev_power_of_2(MIN_TILE_BYTES // size))
    slices = sym_min(slices, prev_power_of_2(MAX_TILE_BYTES // size))
    return sym_min(round_up(slices, _VECTOR_SLICES) if slices > _VECTOR_SLICES else slices, count)


class LoopOverTiles(TileAlgorithm):
    def __init__(self, tiling: Tiling, algorithm: Algorithm, sort: Sort | None = None) -> None:
        super().__init__(tiling, algorithm, sort)
        self._scratch = self._arena.take(self._scratch_bytes)
        self.workspace_bytes = self._arena.size

    def _run_tiles(self, queue: Queue, workspace: int, operands: Sequence[int]) -> None:
        with queue.program.loop(self._tiling.num_tiles) as number:
            self._run_tile(queue, workspace + self._scratch, operands, number)

    def _load(self, queue: Queue, each: Slice, slices: int, tile: int) -> None:
        launch = _transposition(each, self._tiling.tile_slices, each.length)
        queue.launch(launch, 0, {"source": slices, "target": tile})

    def _store(self, queue: Queue, each: Slice, tile: int, slices: int, done: int) -> None:
        launch = _transposition(each, each.length, self._tiling.tile_slices)
        queue.launch(launch, 0, {"source": tile, "target": slices})


def _transposition(each: Slice, rows: int, columns: int) -> Launch:
    """Return the launch that transposes a matrix whose entries are rows of a slice."""
    if each.width == 1:
        return transpose_launch(each.dtype, 1, rows, columns)
    count = rows * columns * each.width
    settings = Settings(value=bits_dtype(each.dtype), index=counter_dtype(count), items=_ITEMS)
    sizes = {"count": count, "rows": rows, "columns": columns, "width": each.width}
    blocks = ceil_div(count, settings.threads * _ITEMS)
    return Launch(Kernel(_MODULE, "transpose_rows", settings), blocks, sizes)
