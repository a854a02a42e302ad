"""The tiles of `sorted.cuh`. A block takes a tile of rows, and each of its groups a subtile."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.sizes import ceil_div, next_power_of_2, prev_power_of_2, round_up
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import Layout, make_layout, widest_vector
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._runtime.cuda.module import STAGING_SLACK
from shoal._runtime.symbols import gcd, sym_max, sym_min


class Tiling(NamedTuple):
    layout: Layout
    subtile_rows: int
    batch_rows: int  # the rows that a thread has in flight
    shared_bytes: int = 0  # 0 unless a tile is staged in shared memory
    windowed: bool = False  # whether its results are collected there too


def tile_rows(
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
        halved = 2 * vector * dtype.size == tuning.VECTOR_BYTES and not fused
        most = tuning.HALF_VECTOR_STAGED_ROW_BYTES if halved else tuning.STAGED_ROW_BYTES
        staged = row_bytes <= most or (odd and not fused)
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
        if windowed := tiny and id_bytes > 0 and _suits_window(params, load):
            max_bytes = tuning.WINDOW_SUBTILE_BYTES
        tiling = _staged_tiling(load, vector, row_bytes, id_bytes, fused, max_bytes)
        return tiling._replace(windowed=windowed)

    if load.row_indices:
        layout = _gathered_layout(props, load, vector, max_vector)
    else:
        layout = make_layout(width, vector)
    short_vectors = layout.vector * dtype.size < tuning.VECTOR_BYTES
    batch_rows = _batch_rows(load, layout.vector) * (2 if short_vectors else 1)
    rows = _subtile_rows(props, load, layout, batch_rows if tiny else tuning.SUBTILE_ROWS)
    return Tiling(layout, round_up(rows, batch_rows), batch_rows)


def _suits_window(params: Reduction, load: FusedLoad) -> bool:
    """Return whether a tile's results are one narrow array, with few gaps between them."""
    is_narrow = load.width * load.result.size <= tuning.WINDOW_ROW_BYTES
    is_one_array = params.fills(load) and params.index_dtype is None
    return is_narrow and is_one_array and params.num_segments <= 2 * load.num_rows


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
    # The copies of the data and the ids each pad two lines, and one earlier id is copied too.
    slack = (2 if id_bytes else 1) * 2 * tuning.LINE_BYTES + STAGING_SLACK
    shared_bytes = rows * layout.groups * (row_bytes + flag_bytes) + slack
    return Tiling(layout, rows, _batch_rows(load, vector), shared_bytes)


def window_segments(tiling: Tiling, load: FusedLoad, num_segments: int) -> int:
    """Return the size of a tile's `OutputWindow`, which is a little over its share of segments."""
    row_bytes, rows = load.width * load.result.size, load.num_rows
    share = tiling.subtile_rows * tiling.layout.groups * num_segments // rows
    return sym_min(share + share // 8 + 8, tuning.WINDOW_BYTES // row_bytes)


def segments_per_tile(
    props: DeviceProps, tiling: Tiling, num_rows: int, num_segments: int, offsets: bool
) -> int:
    """Return how many segments a tile searches for empty ones.

    A search among ids delays a tile for long, so only offsets spread the work over all tiles.
    """
    tiles = ceil_div(num_rows, tiling.subtile_rows * tiling.layout.groups)
    if not offsets:
        share = round_up(
            ceil_div(num_segments, props.multiprocessors), tuning.MIN_SEGMENTS_PER_TILE
        )
        return sym_min(sym_max(share, tuning.MIN_SEGMENTS_PER_TILE), tuning.SEGMENTS_PER_TILE)
    if tiles <= 1:
        return tuning.SEGMENTS_PER_TILE
    least = tuning.MIN_SEGMENTS_PER_GROUP * tiling.layout.groups
    return min(max(ceil_div(num_segments, tiles), least), tuning.SEGMENTS_PER_TILE)
