"""Launches `atomic.cuh`: reductions of unsorted ids in one pass over the rows."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, atomic_dtype, lay_out, wrapping_dtype
from shoal._ops.segment.cuda.privatization import Privatization, privatize
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction, reduce_args
from shoal._ops.segment.op import width_of
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "atomic.cuh", headers=HEADERS)


class _Settings(NamedTuple):
    op: str
    value: DType
    weight: DType
    result: DType
    wide: DType
    total: DType
    id: DType
    index_: DType
    position: DType
    source: DType
    positions: bool
    sourced: bool
    onto: bool
    weights: int
    threads: int
    batch_rows: int
    resident_blocks: int = tuning.ATOMIC_RESIDENT_BLOCKS
    vector: int = 1
    permuted: bool = False


class AtomicReduce(Algorithm):
    """With `adds`, a sum is added to what the output holds."""

    name = "atomics"

    def __init__(
        self, props: DeviceProps, params: Reduction, terms: FusedLoad, ids: Spec, adds: bool = False
    ) -> None:
        op, data, rows, segments = params.op, terms.data, terms.rows, params.num_segments
        index, total = terms.counter(segments), atomic_dtype(op, terms.wide)
        positions, extremum = params.index_dtype is not None, op in ("max", "min")
        self.accumulator = total if total.is_float else terms.accumulator
        # Without positions, an extremum cannot tell which of two tied zeros came first.
        self.deterministic = positions or not data.dtype.is_float

        layout = lay_out(width_of(data), 1, tuning.ATOMIC_THREADS)
        settings = _Settings(
            op=op,
            total=wrapping_dtype(total, op),
            id=ids.dtype,
            index_=index,
            position=params.index_dtype or index,
            positions=positions,
            threads=layout.threads,
            batch_rows=tuning.INTERLEAVED_BATCH_ROWS,
            **terms.settings(op, layout.vector),
        )
        # The output holds the accumulators if it is wide enough.
        cells, arena = segments * layout.width, Arena()
        self._in_place = total is terms.result
        counted = op == "mean" or (extremum and not data.dtype.is_float)
        parts = {
            "cells": arena.take(0 if self._in_place else cells * total.size),
            "counts": arena.take(segments * index.size if counted else 0),
            "winners": arena.take(cells * index.size if positions else 0),
        }
        self.workspace_bytes = arena.size

        slots = Privatization(layout.groups * settings.batch_rows, 0, 0)
        tiles = ceil_div(rows, slots.rows) * layout.chunks
        cell_blocks = ceil_div(cells, layout.threads)
        in_output = adds and self._in_place
        if (
            not in_output
            and max(tiles, cell_blocks // settings.batch_rows) <= tuning.LONE_BLOCK_TILES
        ):
            steps = {"reduce_alone": 1}
            self._clears = 0, 0
        else:
            if op in ("sum", "mean") and rows:
                slot_bytes = layout.lanes * total.size + counted * index.size
                slots = privatize(
                    props, rows, segments, slots.rows, layout.chunks, slot_bytes, index.size
                )
                tiles = ceil_div(rows, slots.rows) * layout.chunks
            steps = {"accumulate_rows": tiles, "find_winners": tiles if positions else 0}
            steps["finish_cells"] = 0 if op == "sum" and self._in_place else cell_blocks
            self._clears = cells * total.size if self._in_place and not adds else 0, arena.size
        sizes = {**layout.sizes, "num_rows": rows, "num_segments": segments, "fill": params.fill}
        sizes |= {**terms.sizes, "tiles": tiles, "tile_rows": slots.rows, "slots": slots.size}
        sizes |= {"shared_words": slots.shared_bytes // 4, "adds": adds}
        shared_bytes = {"accumulate_rows": slots.shared_bytes}
        self._launches = [
            Launch(Kernel(_MODULE, name, settings), blocks, sizes, parts, shared_bytes.get(name, 0))
            for name, blocks in steps.items()
            if blocks
        ]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = reduce_args(*operands)
        if self._in_place:
            args["cells"] = args["output"]
        output_bytes, workspace_bytes = self._clears
        if output_bytes:
            queue.clear(args["output"], output_bytes)
        if workspace_bytes:
            queue.clear(workspace, workspace_bytes)
        for launch in self._launches:
            queue.launch(launch, workspace, args)
