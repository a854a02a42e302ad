"""Launches `sorted.cuh`: deterministic reductions, balanced over rows."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import FLOAT32, FLOAT64, DType, counter_dtype, widened
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena, ceil_div, power_of_two, round_up
from shoal._cuda.module import STAGING_SLACK, Module
from shoal._cuda.queue import Kernel, Launch, Queue
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.grouping import BySorting, Grouping
from shoal._ops.segment.cuda.layout import (
    Layout,
    computed_as,
    lay_out,
    reduce_args,
    widest_vector,
    width_of,
)
from shoal._ops.segment.params import Reduce

_MODULE = Module(__file__, "sorted.cuh")
_SLACK = 3 * STAGING_SLACK  # for two copies, and one earlier id


class _Settings(NamedTuple):
    op: str
    value: DType
    carried: DType
    id: DType
    index_: DType
    position: DType
    positions: bool
    offsets: bool
    permuted: bool
    staged: bool
    vector: int
    carry_bytes: int
    threads: int
    resident_blocks: int
    batch_rows: int
    carry_batch_rows: int
    segments_per_tile: int


class SortedReduce(Algorithm):
    def __init__(self, facts: DeviceFacts, params: Reduce, data: Spec, ids: Spec) -> None:
        rows, segments = data.shape[0], params.num_segments
        index, arena = counter_dtype(rows, segments), Arena()
        self._grouping = Grouping(ids.dtype)
        if params.order == "unsorted":
            self._grouping = BySorting(facts, arena, rows, segments, ids.dtype, index)
        layout, staged = _layout(params, data)
        settings = _settings(params, data.dtype, self._grouping, index, layout, staged)
        self.name = self._grouping.prefix + ("staged_strips" if settings.staged else "strips")
        self.accumulator = widened(data.dtype) if data.dtype.is_float else data.dtype

        shared_bytes = 0
        if settings.staged:
            row_bytes = layout.width * data.dtype.size + (0 if settings.offsets else ids.dtype.size)
            strip_rows = _staged_strip(rows, layout, row_bytes, settings.offsets)
            shared_bytes = strip_rows * layout.groups * row_bytes + _SLACK
        else:
            strip_rows = _direct_strip(facts, rows, layout, settings.batch_rows)
        kernel = Kernel(_MODULE, "reduce_rows", settings)
        least_tiles = ceil_div(segments, tuning.SEGMENTS_PER_TILE)
        sizes = {**layout.sizes, "num_segments": segments, "fill": params.fill}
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


def _layout(params: Reduce, data: Spec) -> tuple[Layout, bool]:
    """The layout, and whether tiles go through shared memory."""
    # Each position takes a register, as each value does.
    width, most = width_of(data), tuning.VECTOR_ELEMENTS // (2 if params.index_dtype else 1)
    vector = widest_vector(data, most)
    tiny = vector * data.dtype.size < tuning.STAGED_VECTOR_BYTES and width < 2 * tuning.LANES
    if params.order == "unsorted" or not (
        tiny or width * data.dtype.size <= tuning.STAGED_ROW_BYTES
    ):
        return lay_out(width, vector), False
    # Shared memory needs no wide loads, so a thread can take the whole of an odd row.
    vector = width if width <= most else vector
    threads = power_of_two(max(width // vector * tuning.STAGED_GROUPS, tuning.STAGED_THREADS))
    return lay_out(width, vector, min(threads, tuning.THREADS)), True


def _settings(
    params: Reduce, dtype: DType, grouping: Grouping, index: DType, layout: Layout, staged: bool
) -> _Settings:
    value = computed_as(dtype, params.op)
    # Tiles are few, so adding them up in float64 is free, and keeps long sums exact.
    carried = FLOAT64 if value is FLOAT32 and params.op in ("sum", "mean") else widened(value)
    tallies = layout.vector if params.index_dtype else 1
    short = layout.vector * dtype.size < tuning.VECTOR_BYTES and not staged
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
        carry_bytes=round_up(layout.vector * carried.size, 8) + round_up(tallies * index.size, 8),
        threads=layout.threads,
        resident_blocks=tuning.RESIDENT_THREADS // layout.threads,
        batch_rows=tuning.BATCH_ROWS * (2 if short else 1),
        carry_batch_rows=tuning.CARRY_BATCH_ROWS,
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


def _staged_strip(rows: int, layout: Layout, row_bytes: int, offsets: bool) -> int:
    """An odd length starts the strips of a warp in different banks of shared memory."""
    tile_bytes = min(layout.threads * tuning.STAGED_BYTES_PER_THREAD, tuning.STAGED_TILE_BYTES)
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
