"""Launches `sorted.cuh` and `carries.cuh`, a deterministic reduction that is load-balanced."""

from typing import Any

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, DType
from shoal._core.sizes import ceil_div, round_up
from shoal._ops.grouping.cuda import FallbackSort, GroupedSequence
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, make_layout
from shoal._ops.segment.cuda.problem import MOMENTS, FusedLoad, Reduction
from shoal._ops.segment.cuda.tiling import segments_per_tile, tile_rows, window_segments
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch
from shoal._runtime.symbols import sym_max, sym_min

_MODULE = Module(__file__, "sorted.cuh", headers=HEADERS)
_CARRIES = Module(__file__, "carries.cuh", headers=HEADERS)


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
        rows, num_segments, order = load.num_rows, params.num_segments, params.order
        super().__init__(props, order, ids, rows, num_segments, _payload(params, load))
        if self._carries and load.row_indices and load.row_indices.dtype.size > INT32.size:
            load = load._replace(row_indices=load.row_indices._replace(dtype=INT32))
        index, arena = load.index_dtype(num_segments), self._arena
        id_bytes = 0 if order == "offsets" else self._id_dtype.size
        tiling = tile_rows(props, params, load, id_bytes, self._permuted)
        layout, subtile_rows, batch_rows, shared_bytes, windowed = tiling
        stored, moments = params.tile_dtype(load), params.op in MOMENTS
        resident = tuning.RESIDENT_THREADS_WITH_MOMENTS if moments else tuning.RESIDENT_THREADS
        self._settings: dict[str, Any] = params.settings(load, layout, self._id_dtype, index) | {
            "permuted": self._permuted,
            "may_be_unsorted": order == "sorted",
            "tile_value": stored,
            "tile_sum_bytes": params.partial_bytes(load, layout.vector, stored, index),
        }
        settings = Settings(
            **self._settings,
            staged=shared_bytes > 0,
            windowed=windowed,
            line_bytes=tuning.LINE_BYTES,
            resident_blocks=resident // layout.threads,
            batch_rows=batch_rows,
            segments_per_tile=tuning.SEGMENTS_PER_TILE,
        )
        self.name += "staged_tiles" if settings.staged else "tiles"
        self.operands, self.accumulator = params.operands, load.accumulator
        self.sorts_ids = order == "unsorted"

        tile_segments = segments_per_tile(props, tiling, rows, num_segments, order == "offsets")
        searches = (
            ceil_div(num_segments, tile_segments) if params.fills(load) or not id_bytes else 0
        )
        # A search among ids takes as long as a short tile, so the first ones get their own blocks.
        lead_tiles = sym_min(searches, props.multiprocessors) if id_bytes else 0
        # Only a later launch can act on unsorted ids, so sorted ids always have two tiles.
        tiles = sym_max(ceil_div(rows, subtile_rows * layout.groups), 1 + (order == "sorted"))
        tiles = sym_max(tiles, searches - lead_tiles)
        carries = tiles if tiles > 1 else 0
        sum_bytes = layout.width // layout.vector * settings.tile_sum_bytes
        parts = {
            "head_sums": arena.take(carries * sum_bytes),
            "tail_sums": arena.take(carries * sum_bytes),
            "tail_segments": arena.take(carries * index.size),
            "unsorted": arena.take(carries if order == "sorted" else 0),
        }
        sort = FallbackSort(props, arena, rows, index) if fallback and order == "sorted" else None
        if sort:
            parts["sort_state"] = sort.offset

        window = window_segments(tiling, load, num_segments) if windowed else 0
        window_offset = round_up(shared_bytes, tuning.VECTOR_BYTES)
        shared_bytes = window_offset + window * layout.width * load.result.size
        sizes = params.sizes(load, layout) | {"tiles": tiles, "subtile_rows": subtile_rows}
        sizes |= {"tile_segments": tile_segments, "lead_tiles": lead_tiles}
        sizes |= {"window_segments": window, "window_offset": window_offset}
        kernel, blocks = Kernel(_MODULE, "reduce_rows", settings), lead_tiles + tiles
        self.launches = [Launch(kernel, blocks * layout.chunks, sizes, parts, shared_bytes)]
        if tiles > 1:
            self.launches += self._finish(props, params, load, tiles, parts, sort)
        self.workspace_bytes = arena.size

    def _finish(
        self,
        props: DeviceProps,
        params: Reduction,
        load: FusedLoad,
        tiles: int,
        parts: dict[str, int],
        sort: FallbackSort | None,
    ) -> list[Launch]:
        """Return the launches of `carries.cuh`, and reserve their workspace."""
        vector, index, sum_bytes = (
            self._settings[n] for n in ("vector", "index", "tile_sum_bytes")
        )
        layout = make_layout(load.width, vector, lanes=tuning.CARRY_LANES)
        carry, vectors = params.carry_dtype(load), load.width // vector
        settings = Settings(
            **self._settings | {"threads": layout.threads},
            carry_value=carry,
            carry_bytes=params.partial_bytes(load, vector, carry, index),
            batch_rows=max(tuning.CARRY_BATCH_BYTES // sum_bytes, 1),
            fan_out=tuning.FALLBACK_FAN_OUT,
            tasks_per_warp=tuning.FALLBACK_TASKS_PER_WARP,
        )
        kernel, spans = Kernel(_CARRIES, "reduce_carries", settings), ceil_div(tiles, layout.groups)
        sizes = params.sizes(load, layout) | {"tiles": tiles, "tasks": spans * layout.chunks}
        resident = tuning.CARRY_BLOCKS_PER_MULTIPROCESSOR * props.multiprocessors
        launches, blocks, parts = [], sym_min(sizes["tasks"], resident), dict(parts)
        if spans > tuning.CARRY_BATCHES * settings.batch_rows:
            parts["task_sums"] = self._arena.take(spans * vectors * sum_bytes)
            launches.append(Launch(kernel, blocks, sizes | {"is_first_of_two": True}, parts))
        if sort:
            entries = load.num_rows // (settings.fan_out - 1) * vectors
            parts["spans"] = self._arena.take(entries * settings.carry_bytes)
            sizes["sort_parts"], blocks = sort.parts, sym_max(blocks, sort.blocks(layout.threads))
        return [*launches, Launch(kernel, blocks, sizes, parts)]


def _payload(params: Reduction, load: FusedLoad) -> tuple[str, DType] | None:
    """Return the operand that a sort can carry along, to spare a random read for each row."""
    if load.weights or params.index_dtype or load.index_dtype(params.num_segments) is not INT32:
        return None
    if load.row_indices:
        return "row_indices", load.row_indices.dtype
    strided = load.accumulate and load.accumulate.row_stride != 1
    is_word = load.width == 1 and load.data.dtype.size <= INT32.size
    return ("data", load.data.dtype) if is_word and not strided else None
