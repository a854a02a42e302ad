"""Launches `sorted.cuh`, a deterministic reduction that shares the rows evenly among blocks.

A block takes a tile of rows, and each of its groups takes a subtile.
"""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.sizes import ceil_div, next_power_of_2, prev_power_of_2, round_up
from shoal._ops.grouping.cuda import FallbackSort, GroupedSequence
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, Layout, make_layout, widest_vector
from shoal._ops.segment.cuda.problem import MOMENTS, FusedLoad, Reduction
from shoal._runtime.cuda.module import STAGING_SLACK, Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch
from shoal._runtime.symbols import gcd

_MODULE = Module(__file__, "sorted.cuh", headers=HEADERS)
_SLACK = 3 * STAGING_SLACK  # for the copies of the data and the ids, and for one earlier id


class Tiling(NamedTuple):
    layout: Layout
    subtile_rows: int
    batch_rows: int  # the rows that a thread has in flight
    shared_bytes: int = 0  # 0 unless a tile is staged in shared memory


class SortedReduce(GroupedSequence):
    """Reduces the rows, then their carries. A normalization's output is each segment's `Stats`.

    Without a `fallback`, ids that should be sorted and are not may fail a device assertion.
    """

    def __init__(
        self,
        props: DeviceProps,
        params: Reduction,
        load: FusedLoad,
        ids: Spec,
        fallback: bool = True,
    ) -> None:
        items, num_segments, order = load.num_rows, params.num_segments, params.order
        super().__init__(props, order, ids, items, num_segments)
        index, arena = load.index_dtype(num_segments), self._arena
        id_bytes = 0 if order == "offsets" else self._id_dtype.size
        tiling = _tile_rows(props, params, load, id_bytes, self._permuted)
        layout, subtile_rows, batch_rows, shared_bytes = tiling
        carry, moments = params.carry_dtype(load), params.op in MOMENTS
        resident = tuning.RESIDENT_THREADS_WITH_MOMENTS if moments else tuning.RESIDENT_THREADS
        settings = Settings(
            **params.settings(load, layout, self._id_dtype, index),
            permuted=self._permuted,
            carry_value=carry,
            carry_bytes=params.partial_bytes(load, layout.vector, carry, index),
            staged=shared_bytes > 0,
            resident_blocks=resident // layout.threads,
            batch_rows=batch_rows,
            carry_batch_rows=tuning.CARRY_BATCH_ROWS,
            segments_per_tile=tuning.SEGMENTS_PER_TILE,
            fan_out=tuning.FALLBACK_FAN_OUT,
            tasks_per_warp=tuning.FALLBACK_TASKS_PER_WARP,
        )
        self.name += "staged_tiles" if settings.staged else "tiles"
        self.operands, self.accumulator = params.operands, load.accumulator
        self.sorts_ids = order == "unsorted"

        tile_segments = _segments_per_tile(tiling, items, num_segments, order == "offsets")
        min_tiles = 1 if load.accumulate else max(ceil_div(num_segments, tile_segments), 1)
        sizes = params.sizes(load, layout) | {"tile_segments": tile_segments}
        carry_bytes = layout.width // layout.vector * settings.carry_bytes
        fallback_blocks, fallback_parts = 0, {}
        if order == "sorted":  # Only a launch that reduces carries can detect unsorted ids.
            min_tiles = max(min_tiles, 2)
        if fallback and order == "sorted":
            sort = FallbackSort(props, arena, items, index)
            spans = arena.take(items // (settings.fan_out - 1) * carry_bytes)
            fallback_parts = {"sort_state": sort.offset, "spans": spans}
            fallback_blocks, sizes["sort_parts"] = sort.blocks(layout.threads), sort.parts

        # The first launch reduces the rows. Each later one reduces the carries of the one before.
        kernel, carries, carry_ids = Kernel(_MODULE, "reduce_rows", settings), 0, 0
        launches = []
        while True:
            tiles = max(ceil_div(items, subtile_rows * layout.groups), min_tiles)
            sizes |= {"num_items": items, "subtile_rows": subtile_rows, "is_last": tiles == 1}
            parts = {"carries_in": carries, "carry_ids_in": carry_ids, **fallback_parts}
            items = 0 if tiles == 1 else 2 * tiles
            parts["carries_out"] = carries = arena.take(items * carry_bytes)
            parts["carry_ids_out"] = carry_ids = arena.take(items * index.size)
            blocks = max(tiles * layout.chunks, 0 if items else fallback_blocks)
            launches.append(Launch(kernel, blocks, sizes, parts, shared_bytes))
            if not items:
                break
            kernel, shared_bytes, min_tiles = kernel._replace(name="reduce_carries"), 0, 1
            layout, subtile_rows = _tile_carries(props, items, layout)
            sizes |= layout.sizes
        self.launches, self.workspace_bytes = launches, arena.size


def _tile_rows(
    props: DeviceProps, params: Reduction, load: FusedLoad, id_bytes: int, permuted: bool
) -> Tiling:
    """Tile the first launch. `id_bytes` is the size of an id, or 0 for offsets."""
    dtype, width, max_vector = load.data.dtype, load.width, params.max_vector(load)
    vector = load.vector(widest_vector(load.data, max_vector))
    fused = bool(permuted or load.row_indices or load.weights)
    row_bytes = width * (load.wide if fused else dtype).size

    def segments_shorter_than(rows: int) -> bool:
        return tuning.TINY_SEGMENT_MIN_ROWS <= load.num_rows < rows * params.num_segments

    # Narrow rows would waste most of each load, so they are staged in shared memory.
    tiny = segments_shorter_than(tuning.TINY_SEGMENT_ROWS)
    if load.row_indices or (tiny and vector * dtype.size < tuning.VECTOR_BYTES):
        staged = row_bytes <= tuning.NARROW_STAGED_ROW_BYTES
    else:
        odd = vector * dtype.size < tuning.STAGED_VECTOR_BYTES and width < 2 * tuning.LANES
        staged = row_bytes <= tuning.STAGED_ROW_BYTES or (odd and not fused)
    # A product of floats keeps each weight as a separate factor, which a tile has no room for.
    staged &= not (params.op == "prod" and load.weights and dtype.is_float)
    # A fused tile holds terms, which must still show whether their elements were missing.
    staged &= not (params.skip_nan and fused and (load.weights or load.wide.kind != "float"))
    tiny &= row_bytes <= (tuning.TINY_SUBTILE_BYTES if staged else tuning.STAGED_ROW_BYTES)
    if staged:
        # Shared memory needs no wide loads, so a thread can take a whole row of any width.
        vector = load.vector(width) if width <= max_vector and not load.accumulate else vector
        max_bytes = tuning.TINY_SUBTILE_BYTES if tiny else 0
        short = segments_shorter_than(tuning.SHORT_SEGMENT_ROWS)
        if short and not id_bytes and row_bytes <= tuning.NARROW_STAGED_ROW_BYTES:
            max_bytes = max_bytes or tuning.SHORT_SUBTILE_BYTES
        return _staged_tiling(load, vector, row_bytes, id_bytes, fused, max_bytes)

    if load.row_indices:
        layout = _gathered_layout(props, load, vector, max_vector)
    else:
        layout = make_layout(width, vector)
    short_vectors = layout.vector * dtype.size < tuning.VECTOR_BYTES
    batch_rows = _batch_rows(load, layout.vector) * (2 if short_vectors else 1)
    rows = _subtile_rows(props, load, layout, batch_rows if tiny else tuning.SUBTILE_ROWS)
    return Tiling(layout, round_up(rows, batch_rows), batch_rows)


def _batch_rows(load: FusedLoad, vector: int) -> int:
    """Halve the batch if each row takes twice the registers."""
    doubled = load.num_weights(vector) > 1 or vector * load.data.dtype.size > tuning.VECTOR_BYTES
    return tuning.BATCH_ROWS // (2 if doubled and (load.row_indices or load.weights) else 1)


def _gathered_layout(props: DeviceProps, load: FusedLoad, vector: int, max_vector: int) -> Layout:
    """Use wider vectors, and chunks so narrow that one chunk of all the data stays cached."""
    width, size = load.width, load.data.dtype.size
    wider = load.vector(gcd(width, gcd(max_vector, tuning.GATHERED_VECTOR_BYTES // size)))
    if load.head_dim > 1 and width >= wider * tuning.GATHERED_MIN_LANES:
        vector = wider
    chunk_bytes = int(props.cache_bytes * tuning.CACHED_SHARE) // max(load.data.shape[0], 1)
    if chunk_bytes < tuning.CACHED_CHUNK_BYTES:
        return make_layout(width, vector)
    lanes = prev_power_of_2(chunk_bytes // (vector * size))
    return make_layout(width, vector, lanes=min(lanes, tuning.LANES))


def _subtile_rows(props: DeviceProps, load: FusedLoad, layout: Layout, max_rows: int) -> int:
    per_group = max(ceil_div(load.num_rows, layout.groups), 1)
    work = per_group * layout.chunks
    rows = ceil_div(work, props.multiprocessors * tuning.BLOCKS_PER_MULTIPROCESSOR)
    # Slightly longer subtiles may leave so few carries that one more launch finishes them.
    two_launch_rows = ceil_div(per_group, tuning.LAST_CARRY_SUBTILE_ROWS * layout.groups // 2)
    if 2 * two_launch_rows <= max_rows:
        rows = max(rows, two_launch_rows)
    return min(rows, max_rows)


def _staged_tiling(
    load: FusedLoad, vector: int, row_bytes: int, id_bytes: int, fused: bool, max_bytes: int
) -> Tiling:
    """Size a tile for shared memory. A subtile stays near `max_bytes`, unless that is 0."""
    width, row_bytes = load.width, row_bytes + id_bytes
    min_threads = tuning.STAGED_THREADS * (2 if max_bytes or load.row_indices else 1)
    threads = next_power_of_2(max(width // vector * tuning.STAGED_GROUPS, min_threads))
    layout = make_layout(width, vector, min(threads, tuning.THREADS))
    per_thread = tuning.FUSED_BYTES_PER_THREAD if fused else tuning.STAGED_BYTES_PER_THREAD
    per_thread = tuning.GATHERED_BYTES_PER_THREAD if load.row_indices else per_thread
    tile_bytes = min(layout.threads * per_thread, tuning.STAGED_TILE_BYTES)
    capacity = tile_bytes // (layout.groups * row_bytes)
    if id_bytes:  # `ShortIds` marks the ends of a subtile's runs in one 32-bit word.
        capacity = min(capacity, 32)
    if max_bytes:
        capacity = min(capacity, max_bytes // row_bytes + 2)
    # An odd length starts the subtiles of a warp in different banks of shared memory.
    rows = min(ceil_div(load.num_rows, layout.groups), max(capacity - 1, 1)) | 1
    flag_bytes = 1 if load.row_indices else 0  # for whether a gather index is in range
    shared_bytes = rows * layout.groups * (row_bytes + flag_bytes) + _SLACK
    return Tiling(layout, rows, _batch_rows(load, vector), shared_bytes)


def _segments_per_tile(tiling: Tiling, num_rows: int, num_segments: int, offsets: bool) -> int:
    """Return how many segments a tile searches for empty ones.

    A search among ids delays a tile for long, so only offsets spread the work over all tiles.
    """
    tiles = ceil_div(num_rows, tiling.subtile_rows * tiling.layout.groups)
    if not offsets or tiles <= 1:
        return tuning.SEGMENTS_PER_TILE
    least = tuning.MIN_SEGMENTS_PER_GROUP * tiling.layout.groups
    return min(max(ceil_div(num_segments, tiles), least), tuning.SEGMENTS_PER_TILE)


def _tile_carries(props: DeviceProps, carries: int, layout: Layout) -> tuple[Layout, int]:
    """Tile a later launch: if possible as one tile, so narrow that a subtile is a batch or two."""
    batch_rows = tuning.CARRY_BATCH_ROWS
    if carries > tuning.LAST_CARRY_SUBTILE_ROWS * layout.groups:
        return layout, tuning.CARRY_SUBTILE_ROWS
    width, vector, lanes, _, _, threads = layout
    narrow = max(threads * batch_rows // carries, width // vector // props.multiprocessors, 1)
    layout = make_layout(width, vector, threads, min(narrow, lanes))
    return layout, round_up(ceil_div(carries, layout.groups), batch_rows)
