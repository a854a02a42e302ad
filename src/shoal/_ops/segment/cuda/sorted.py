"""Launches `sorted.cuh`: deterministic reductions, balanced over rows."""

from math import gcd
from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import FLOAT32, FLOAT64, DType, widened
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena, ceil_div, power_of_two, round_up
from shoal._cuda.module import STAGING_SLACK, Module
from shoal._cuda.queue import Kernel, Launch, Queue
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.grouping import Grouping, grouping_of
from shoal._ops.segment.cuda.layout import (
    Layout,
    computed_as,
    lay_out,
    widest_vector,
)
from shoal._ops.segment.cuda.terms import Terms, reduce_args
from shoal._ops.segment.params import Order, width_of

_MODULE = Module(__file__, "sorted.cuh")
_SLACK = 3 * STAGING_SLACK  # for two copies, and one earlier id
# The numbers that `partial.cuh` keeps for a column, where they are several.
_MOMENTS = ("var", "std", "centre")
_PARTS = dict.fromkeys(("logsumexp", "softmax", "log_softmax"), 2) | dict.fromkeys(_MOMENTS, 3)


class Reduction(NamedTuple):
    """A `Reduce` or a `Summarise`; or a `Normalise`, for which the output is the summaries."""

    op: str
    order: Order
    num_segments: int
    fill: int = 0
    index_dtype: DType | None = None
    correction: int = 0


class _Settings(NamedTuple):
    op: str
    value: DType
    carried: DType
    id: DType
    index_: DType
    position: DType
    source: DType
    positions: bool
    offsets: bool
    permuted: bool
    sourced: bool
    onto: bool
    weights: int
    staged: bool
    vector: int
    carry_bytes: int
    threads: int
    resident_blocks: int
    batch_rows: int
    carry_batch_rows: int
    segments_per_tile: int


class SortedReduce(Algorithm):
    def __init__(self, facts: DeviceFacts, params: Reduction, terms: Terms, ids: Spec) -> None:
        data, rows, segments = terms.data, terms.rows, params.num_segments
        index, arena = terms.counter(segments), Arena()
        self._grouping = grouping_of(facts, arena, params.order, ids, segments)
        made = bool(self._grouping.permuted or terms.sources or terms.weights)
        layout, staged = _layout(facts, params, terms, made)
        settings = _settings(params, terms, self._grouping, index, layout, staged)
        self.name = self._grouping.prefix + ("staged_strips" if settings.staged else "strips")
        self.accumulator = widened(data.dtype) if data.dtype.is_float else data.dtype

        shared_bytes = 0
        if settings.staged:
            row_bytes = layout.width * (widened(data.dtype) if made else data.dtype).size
            row_bytes += 0 if settings.offsets else settings.id.size
            strip_rows = _staged_strip(rows, layout, row_bytes, settings.offsets, made)
            shared_bytes = strip_rows * layout.groups * row_bytes + _SLACK
        else:
            strip_rows = _direct_strip(facts, rows, layout, settings.batch_rows)
        kernel = Kernel(_MODULE, "reduce_rows", settings)
        least_tiles = 1 if terms.onto else max(ceil_div(segments, tuning.SEGMENTS_PER_TILE), 1)
        sizes = {**layout.sizes, **terms.sizes, "num_segments": segments, "fill": params.fill}
        sizes["correction"] = params.correction
        carries = carry_ids = 0
        self._launches = []
        while True:
            tiles = max(ceil_div(rows, strip_rows * layout.groups), least_tiles)
            sizes = {**sizes, "num_rows": rows, "strip_rows": strip_rows, "is_last": tiles == 1}
            parts = {"carries_in": carries, "carry_ids_in": carry_ids}
            rows = 0 if tiles == 1 else 2 * tiles
            carries = arena.take(rows * layout.width // layout.vector * settings.carry_bytes)
            carry_ids = arena.take(rows * index.size)
            parts |= {"carries_out": carries, "carry_ids_out": carry_ids}
            self._launches.append(Launch(kernel, tiles * layout.chunks, sizes, parts, shared_bytes))
            if not rows:
                break
            kernel, shared_bytes, least_tiles = kernel._replace(name="reduce_carries"), 0, 1
            strip_rows = _carry_strip(rows, layout)
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = reduce_args(*operands)
        self._grouping.run(queue, workspace, args)
        for launch in self._launches:
            queue.launch(launch, workspace, args)


def _layout(facts: DeviceFacts, params: Reduction, terms: Terms, made: bool) -> tuple[Layout, bool]:
    """The layout, and whether tiles go through shared memory. `made` rows are not just copied."""
    # Each position takes a register, as each value does.
    data, most = terms.data, tuning.VECTOR_ELEMENTS // (2 if params.index_dtype else 1)
    most = tuning.STATISTIC_VECTOR_ELEMENTS if params.op in _PARTS else most
    width, vector = width_of(data), terms.vector(widest_vector(data, most))
    tiny = vector * data.dtype.size < tuning.STAGED_VECTOR_BYTES and width < 2 * tuning.LANES
    if made:
        limit = tuning.SOURCED_ROW_BYTES if terms.sources else tuning.MADE_ROW_BYTES
        narrow = width * widened(data.dtype).size <= limit
    else:
        narrow = tiny or width * data.dtype.size <= tuning.STAGED_ROW_BYTES
    if not narrow:
        return _sourced(facts, terms, vector, most) if terms.sources else lay_out(
            width, vector
        ), False
    # Shared memory needs no wide loads, so a thread can take the whole of an odd row.
    vector = terms.vector(width) if width <= most and not terms.onto else vector
    threads = power_of_two(max(width // vector * tuning.STAGED_GROUPS, tuning.STAGED_THREADS))
    return lay_out(width, vector, min(threads, tuning.THREADS)), True


def _sourced(facts: DeviceFacts, terms: Terms, vector: int, most: int) -> Layout:
    width, size = width_of(terms.data), terms.data.dtype.size
    longer = terms.vector(gcd(width, most, tuning.SOURCED_VECTOR_BYTES // size))
    if terms.head > 1 and width >= longer * tuning.SOURCED_LEAST_LANES:
        vector = longer
    cached = int(facts.cache_bytes * tuning.CACHED_SHARE) // max(terms.data.shape[0], 1)
    if cached < tuning.CACHED_CHUNK_BYTES:
        return lay_out(width, vector)
    lanes = power_of_two(cached // (vector * size) + 1) // 2
    return lay_out(width, vector, lanes=min(lanes, tuning.LANES))


def _settings(
    params: Reduction, terms: Terms, grouping: Grouping, index: DType, layout: Layout, staged: bool
) -> _Settings:
    dtype = terms.data.dtype
    value, numbers = computed_as(dtype, params.op), layout.vector * _PARTS.get(params.op, 1)
    # Tiles are few, so adding them up in float64 is free, and keeps long sums exact.
    adds = params.op not in ("max", "min", "prod")
    carried = FLOAT64 if value is FLOAT32 and adds else widened(value)
    tallies = layout.vector if params.index_dtype else 1
    # A batch has about as many bytes in flight, whatever its vectors.
    loaded = layout.vector * dtype.size * (2 if terms.weights_in(layout.vector) > 1 else 1)
    batch_rows = tuning.BATCH_ROWS * (2 if loaded < tuning.VECTOR_BYTES and not staged else 1)
    if loaded >= 2 * tuning.VECTOR_BYTES and (terms.sources or terms.weights):
        batch_rows //= 2
    moments = params.op in _MOMENTS
    resident = tuning.RESIDENT_THREADS_WITH_MOMENTS if moments else tuning.RESIDENT_THREADS
    return _Settings(
        op=params.op,
        value=value,
        carried=carried,
        id=grouping.ids,
        index_=index,
        position=params.index_dtype or index,
        positions=params.index_dtype is not None,
        offsets=params.order == "offsets",
        permuted=grouping.permuted,
        staged=staged,
        vector=layout.vector,
        carry_bytes=round_up(numbers * carried.size, 8) + round_up(tallies * index.size, 8),
        threads=layout.threads,
        resident_blocks=resident // layout.threads,
        batch_rows=batch_rows,
        carry_batch_rows=tuning.CARRY_BATCH_ROWS,
        **terms.settings(layout.vector),
        segments_per_tile=tuning.SEGMENTS_PER_TILE,
    )


def _direct_strip(facts: DeviceFacts, rows: int, layout: Layout, batch_rows: int) -> int:
    per_group = ceil_div(rows, layout.groups)
    if per_group > tuning.STRIP_ROWS:  # up to there one tile, and so one launch, is faster
        work = per_group * layout.chunks
        balanced = ceil_div(work, facts.multiprocessors * tuning.BLOCKS_PER_MULTIPROCESSOR)
        # Strips that are still short may leave so few carries that one launch finishes them.
        sparing = ceil_div(per_group, tuning.LAST_CARRY_STRIP_ROWS * layout.groups // 2)
        if 2 * sparing <= tuning.STRIP_ROWS:
            balanced = max(balanced, sparing)
        per_group = max(min(balanced, tuning.STRIP_ROWS), ceil_div(work, tuning.MOST_BLOCKS))
    return round_up(max(per_group, 1), batch_rows)


def _staged_strip(rows: int, layout: Layout, row_bytes: int, offsets: bool, made: bool) -> int:
    """An odd length starts the strips of a warp in different banks of shared memory."""
    per_thread = tuning.MADE_BYTES_PER_THREAD if made else tuning.STAGED_BYTES_PER_THREAD
    tile_bytes = min(layout.threads * per_thread, tuning.STAGED_TILE_BYTES)
    fitting = tile_bytes // (layout.groups * row_bytes)
    if not offsets:  # the ends of a strip's runs are the bits of one word
        fitting = min(fitting, 32)
    return min(ceil_div(rows, layout.groups), max(fitting - 1, 1)) | 1


def _carry_strip(entries: int, layout: Layout) -> int:
    """Short strips finish soonest, but a few times longer is better than one more launch."""
    per_group = ceil_div(entries, layout.groups)
    if per_group <= tuning.LAST_CARRY_STRIP_ROWS:
        return round_up(per_group, tuning.CARRY_BATCH_ROWS)
    return tuning.CARRY_STRIP_ROWS
