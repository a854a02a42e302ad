"""Launches `sorted.cuh`: deterministic reductions, balanced over rows."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, DType
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.grouping.cuda.algorithms import FallbackSort, Grouping, grouping_of
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, wrapping_dtype
from shoal._ops.segment.cuda.problem import MOMENTS, FusedLoad, Reduction, reduce_args
from shoal._ops.segment.cuda.strips import Strips, cut, cut_carries, share_of
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "sorted.cuh", headers=HEADERS)


class _Settings(NamedTuple):
    op: str
    value: DType
    weight: DType
    result: DType
    wide: DType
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
    fan_out: int
    tasks_per_warp: int


class SortedReduce(Algorithm):
    """The output of a normalisation is its summaries.

    Unless it `regroups`, ids that should be sorted and are not may fail a device assertion.
    """

    def __init__(
        self,
        props: DeviceProps,
        params: Reduction,
        terms: FusedLoad,
        ids: Spec,
        regroups: bool = True,
    ) -> None:
        rows, segments = terms.rows, params.num_segments
        index, arena = terms.counter(segments), Arena()
        self._grouping = grouping_of(props, arena, params.order, ids, segments)
        most = params.most_columns(terms)
        id_bytes = 0 if params.order == "offsets" else self._grouping.id_dtype.size
        strips = cut(props, params.op, terms, segments, most, id_bytes, self._grouping.permuted)
        layout, strip_rows, _, shared_bytes = strips
        settings = _settings(params, terms, self._grouping, index, strips)
        self.name = self._grouping.prefix + ("staged_strips" if settings.staged else "strips")
        self.accumulator, self.sorts_ids = terms.accumulator, params.order == "unsorted"

        kernel = Kernel(_MODULE, "reduce_rows", settings)
        share = share_of(strips, rows, segments, params.order == "offsets")
        least_tiles = 1 if terms.accumulate else max(ceil_div(segments, share), 1)
        sizes = {**layout.sizes, **terms.sizes, "num_segments": segments, "fill": params.fill}
        sizes |= {"correction": params.correction, "share": share, "all_rows": rows}
        entry_bytes = layout.width // layout.vector * settings.carry_bytes
        spare_blocks, spare_parts = 0, {}
        if params.order == "sorted":  # only a launch that takes carries looks for disorder
            least_tiles = max(least_tiles, 2)
        if regroups and params.order == "sorted":
            regrouping = FallbackSort(props, arena, rows, index)
            spans = arena.take(rows // (settings.fan_out - 1) * entry_bytes)
            spare_parts = {"regrouping": regrouping.offset, "spans": spans}
            spare_blocks, sizes["parts"] = regrouping.blocks(layout.threads), regrouping.parts
        carries = carry_ids = 0
        self._launches = []
        while True:
            tiles = max(ceil_div(rows, strip_rows * layout.groups), least_tiles)
            sizes = {**sizes, "num_rows": rows, "strip_rows": strip_rows, "is_last": tiles == 1}
            parts = {"carries_in": carries, "carry_ids_in": carry_ids, **spare_parts}
            rows = 0 if tiles == 1 else 2 * tiles
            carries = arena.take(rows * entry_bytes)
            carry_ids = arena.take(rows * index.size)
            parts |= {"carries_out": carries, "carry_ids_out": carry_ids}
            blocks = max(tiles * layout.chunks, 0 if rows else spare_blocks)
            self._launches.append(Launch(kernel, blocks, sizes, parts, shared_bytes))
            if not rows:
                break
            kernel, shared_bytes, least_tiles = kernel._replace(name="reduce_carries"), 0, 1
            layout, strip_rows, *_ = cut_carries(props, rows, layout)
            sizes |= layout.sizes
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = reduce_args(*operands)
        self._grouping.run(queue, workspace, args)
        for launch in self._launches:
            queue.launch(launch, workspace, args)


def _settings(
    params: Reduction, terms: FusedLoad, grouping: Grouping, index: DType, strips: Strips
) -> _Settings:
    layout, extremum = strips.layout, params.op in ("max", "min")
    # Tiles are few, so joining them in float64 is free, and keeps long sums and exponents exact.
    exact = params.is_scaled(terms) or (terms.result is FLOAT32 and not extremum)
    carried = FLOAT64 if exact else wrapping_dtype(terms.wide, params.op)
    moments = params.op in MOMENTS
    resident = tuning.RESIDENT_THREADS_WITH_MOMENTS if moments else tuning.RESIDENT_THREADS
    return _Settings(
        op=params.op,
        carried=carried,
        id=grouping.id_dtype,
        index_=index,
        position=params.index_dtype or index,
        positions=params.index_dtype is not None,
        offsets=params.order == "offsets",
        permuted=grouping.permuted,
        staged=strips.shared_bytes > 0,
        vector=layout.vector,
        carry_bytes=params.partial_bytes(terms, layout.vector, carried, index),
        threads=layout.threads,
        resident_blocks=resident // layout.threads,
        batch_rows=strips.batch_rows,
        carry_batch_rows=tuning.CARRY_BATCH_ROWS,
        **terms.settings(params.op, layout.vector),
        segments_per_tile=tuning.SEGMENTS_PER_TILE,
        fan_out=tuning.REGROUPED_FAN_OUT,
        tasks_per_warp=tuning.REGROUPED_TASKS_PER_WARP,
    )
