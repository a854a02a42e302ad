"""Launches `sorted.cuh`, a deterministic reduction that shares the rows evenly among blocks."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, DType
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.grouping.cuda.algorithms import FallbackSort, Grouping, grouping_of
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, wrapping_dtype
from shoal._ops.segment.cuda.problem import (
    MOMENTS,
    REDUCE_OPERANDS,
    FusedLoad,
    ReduceSettings,
    Reduction,
)
from shoal._ops.segment.cuda.tiling import Tiling, segments_per_tile, tile_carries, tile_rows
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "sorted.cuh", "reduce_args.cuh", HEADERS)


class _Settings(NamedTuple):
    shared: ReduceSettings
    carry_value: DType
    carry_bytes: int
    staged: bool
    threads: int
    resident_blocks: int
    batch_rows: int
    fan_out: int
    carry_batch_rows: int = tuning.CARRY_BATCH_ROWS
    segments_per_tile: int = tuning.SEGMENTS_PER_TILE
    tasks_per_warp: int = tuning.FALLBACK_TASKS_PER_WARP


class SortedReduce(Algorithm):
    """For a normalization, the output is each segment's `Stats`.

    Without a fallback, ids that should be sorted and are not may fail a device assertion.
    """

    operands: tuple[str, ...] = REDUCE_OPERANDS

    def __init__(
        self,
        props: DeviceProps,
        params: Reduction,
        load: FusedLoad,
        ids: Spec,
        fallback: bool = True,
    ) -> None:
        items, num_segments, order = load.num_rows, params.num_segments, params.order
        index, arena = load.index_dtype(num_segments), Arena()
        self._grouping = grouping_of(props, arena, order, ids, num_segments)
        id_bytes = 0 if order == "offsets" else self._grouping.id_dtype.size
        tiling = tile_rows(props, params, load, id_bytes, self._grouping.permuted)
        layout, subtile_rows, _, shared_bytes = tiling
        settings = _settings(params, load, self._grouping, index, tiling)
        self.name = self._grouping.prefix + ("staged_tiles" if settings.staged else "tiles")
        self.accumulator, self.sorts_ids = load.accumulator, order == "unsorted"

        tile_segments = segments_per_tile(tiling, items, num_segments, order == "offsets")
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
        self._launches = []
        while True:
            tiles = max(ceil_div(items, subtile_rows * layout.groups), min_tiles)
            sizes |= {"num_items": items, "subtile_rows": subtile_rows, "is_last": tiles == 1}
            parts = {"carries_in": carries, "carry_ids_in": carry_ids, **fallback_parts}
            items = 0 if tiles == 1 else 2 * tiles
            parts["carries_out"] = carries = arena.take(items * carry_bytes)
            parts["carry_ids_out"] = carry_ids = arena.take(items * index.size)
            blocks = max(tiles * layout.chunks, 0 if items else fallback_blocks)
            self._launches.append(Launch(kernel, blocks, sizes, parts, shared_bytes))
            if not items:
                break
            kernel, shared_bytes, min_tiles = kernel._replace(name="reduce_carries"), 0, 1
            layout, subtile_rows, *_ = tile_carries(props, items, layout)
            sizes |= layout.sizes
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(self.operands, operands, strict=False))
        self._grouping.run(queue, workspace, args)
        for launch in self._launches:
            queue.launch(launch, workspace, args)


def _settings(
    params: Reduction, load: FusedLoad, grouping: Grouping, index: DType, tiling: Tiling
) -> _Settings:
    layout, moments = tiling.layout, params.op in MOMENTS
    # Tiles are few, so joining them in float64 is free, and keeps long sums and exponents exact.
    exact = params.is_scaled(load) or (load.result is FLOAT32 and params.op not in ("max", "min"))
    carry_value = FLOAT64 if exact else wrapping_dtype(load.wide, params.op)
    resident = tuning.RESIDENT_THREADS_WITH_MOMENTS if moments else tuning.RESIDENT_THREADS
    return _Settings(
        shared=params.settings(load, grouping.id_dtype, index, layout.vector, grouping.permuted),
        carry_value=carry_value,
        carry_bytes=params.partial_bytes(load, layout.vector, carry_value, index),
        staged=tiling.shared_bytes > 0,
        threads=layout.threads,
        resident_blocks=resident // layout.threads,
        batch_rows=tiling.batch_rows,
        fan_out=tuning.FALLBACK_FAN_OUT,
    )
