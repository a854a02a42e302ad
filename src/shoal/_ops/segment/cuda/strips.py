"""How a sorted reduction cuts its rows into strips, one for each group of threads."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.sizes import ceil_div, next_power_of_2, prev_power_of_2, round_up
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import Layout, lay_out, widest_vector
from shoal._ops.segment.cuda.problem import FusedLoad
from shoal._ops.segment.op import width_of
from shoal._runtime.cuda.module import STAGING_SLACK
from shoal._runtime.symbols import gcd

_SLACK = 3 * STAGING_SLACK  # for two copies, and one earlier id


class Strips(NamedTuple):
    layout: Layout
    rows: int
    batch_rows: int
    shared_bytes: int = 0  # unless it is 0, a tile goes through shared memory


def cut(
    props: DeviceProps,
    op: str,
    terms: FusedLoad,
    segments: int,
    most: int,
    id_bytes: int,
    permuted: bool,
) -> Strips:
    """A thread takes at most `most` columns. `id_bytes` is 0 for offsets."""
    dtype, width = terms.data.dtype, width_of(terms.data)
    vector = terms.vector(widest_vector(terms.data, most))
    made = bool(permuted or terms.sources or terms.weights)
    row_bytes = width * (terms.wide if made else dtype).size
    brief = tuning.BRIEF_LEAST_ROWS <= terms.rows < tuning.BRIEF_SEGMENT_ROWS * segments
    if terms.sources or (brief and vector * dtype.size < tuning.VECTOR_BYTES):
        staged = row_bytes <= tuning.LEAST_STAGED_ROW_BYTES
    else:
        tiny = vector * dtype.size < tuning.STAGED_VECTOR_BYTES and width < 2 * tuning.LANES
        staged = row_bytes <= tuning.STAGED_ROW_BYTES or (tiny and not made)
    # A product of floats takes each weight as a factor of its own, which a tile has no room for.
    staged &= not (op == "prod" and terms.weights and dtype.is_float)
    brief &= row_bytes <= (tuning.BRIEF_STRIP_BYTES if staged else tuning.STAGED_ROW_BYTES)
    if staged:
        # Shared memory needs no wide loads, so a thread can take the whole of an odd row.
        vector = terms.vector(width) if width <= most and not terms.accumulate else vector
        most_bytes = tuning.BRIEF_STRIP_BYTES if brief else 0
        few = tuning.BRIEF_LEAST_ROWS <= terms.rows < tuning.SHORT_SEGMENT_ROWS * segments
        if few and not id_bytes and row_bytes <= tuning.LEAST_STAGED_ROW_BYTES:
            most_bytes = most_bytes or tuning.SHORT_STRIP_BYTES
        return _staged(terms, vector, row_bytes, id_bytes, made, most_bytes)
    layout = _sourced(props, terms, vector, most) if terms.sources else lay_out(width, vector)
    short = layout.vector * dtype.size < tuning.VECTOR_BYTES
    batch_rows = _batch_rows(terms, layout.vector) * (2 if short else 1)
    longest = batch_rows if brief else tuning.STRIP_ROWS
    return Strips(
        layout, round_up(_direct_rows(props, terms, layout, longest), batch_rows), batch_rows
    )


def _batch_rows(terms: FusedLoad, vector: int) -> int:
    """Fewer if each takes twice the registers."""
    doubled = terms.weights_in(vector) > 1 or vector * terms.data.dtype.size > tuning.VECTOR_BYTES
    return tuning.BATCH_ROWS // (2 if doubled and (terms.sources or terms.weights) else 1)


def _sourced(props: DeviceProps, terms: FusedLoad, vector: int, most: int) -> Layout:
    width, size = width_of(terms.data), terms.data.dtype.size
    longer = terms.vector(gcd(width, gcd(most, tuning.SOURCED_VECTOR_BYTES // size)))
    if terms.head > 1 and width >= longer * tuning.SOURCED_LEAST_LANES:
        vector = longer
    cached = int(props.cache_bytes * tuning.CACHED_SHARE) // max(terms.data.shape[0], 1)
    if cached < tuning.CACHED_CHUNK_BYTES:
        return lay_out(width, vector)
    lanes = prev_power_of_2(cached // (vector * size))
    return lay_out(width, vector, lanes=min(lanes, tuning.LANES))


def _direct_rows(props: DeviceProps, terms: FusedLoad, layout: Layout, longest: int) -> int:
    per_group = max(ceil_div(terms.rows, layout.groups), 1)
    work = per_group * layout.chunks
    balanced = ceil_div(work, props.multiprocessors * tuning.BLOCKS_PER_MULTIPROCESSOR)
    # Strips that are still short may leave so few carries that one launch finishes them.
    sparing = ceil_div(per_group, tuning.LAST_CARRY_STRIP_ROWS * layout.groups // 2)
    if 2 * sparing <= longest:
        balanced = max(balanced, sparing)
    return min(balanced, longest)


def _staged(
    terms: FusedLoad, vector: int, row_bytes: int, id_bytes: int, made: bool, most_bytes: int
) -> Strips:
    """Unless it is 0, a strip is kept near `most_bytes`."""
    width, row_bytes = width_of(terms.data), row_bytes + id_bytes
    least = tuning.STAGED_THREADS * (2 if most_bytes or terms.sources else 1)
    threads = min(
        next_power_of_2(max(width // vector * tuning.STAGED_GROUPS, least)), tuning.THREADS
    )
    layout = lay_out(width, vector, threads)
    per_thread = tuning.MADE_BYTES_PER_THREAD if made else tuning.STAGED_BYTES_PER_THREAD
    per_thread = tuning.SOURCED_BYTES_PER_THREAD if terms.sources else per_thread
    fitting = min(threads * per_thread, tuning.STAGED_TILE_BYTES) // (layout.groups * row_bytes)
    if id_bytes:  # the ends of a strip's runs are the bits of one word
        fitting = min(fitting, 32)
    if most_bytes:
        fitting = min(fitting, most_bytes // row_bytes + 2)
    # An odd length starts the strips of a warp in different banks of shared memory.
    rows = min(ceil_div(terms.rows, layout.groups), max(fitting - 1, 1)) | 1
    flag_bytes = 1 if terms.sources else 0  # for whether a row was kept
    shared_bytes = rows * layout.groups * (row_bytes + flag_bytes) + _SLACK
    return Strips(layout, rows, _batch_rows(terms, vector), shared_bytes)


def share_of(strips: Strips, rows: int, segments: int, offsets: bool) -> int:
    """How many segments a tile searches for empty ones. Among ids that holds it up for long."""
    tiles = ceil_div(rows, strips.rows * strips.layout.groups)
    if not offsets or tiles <= 1:
        return tuning.SEGMENTS_PER_TILE
    least = tuning.LEAST_SEGMENTS_PER_GROUP * strips.layout.groups
    return min(max(ceil_div(segments, tiles), least), tuning.SEGMENTS_PER_TILE)


def cut_carries(props: DeviceProps, entries: int, layout: Layout) -> Strips:
    """One tile takes them if it can, in chunks so narrow that its strips are a batch or two."""
    batch_rows = tuning.CARRY_BATCH_ROWS
    if entries > tuning.LAST_CARRY_STRIP_ROWS * layout.groups:
        return Strips(layout, tuning.CARRY_STRIP_ROWS, batch_rows)
    width, vector, lanes, _, _, threads = layout
    narrow = max(threads * batch_rows // entries, width // vector // props.multiprocessors, 1)
    layout = lay_out(width, vector, threads, min(narrow, lanes))
    return Strips(layout, round_up(ceil_div(entries, layout.groups), batch_rows), batch_rows)
