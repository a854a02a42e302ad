"""Launches `atomic.cuh`: reductions of unsorted ids in one pass over the rows."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import FLOAT32, DType, counter_dtype, widened
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena, ceil_div
from shoal._cuda.module import Module
from shoal._cuda.queue import Kernel, Queue
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import computed_as, lay_out
from shoal._ops.segment.params import Reduce

_MODULE = Module(__file__, "atomic.cuh")
_FIRST_ARCH_WITH_VECTOR_ATOMICS = 90


class _Settings(NamedTuple):
    op: str
    value: DType
    id: DType
    index_: DType
    position: DType
    positions: bool
    vector: int
    threads: int
    batch_rows: int


class AtomicReduce(Algorithm):
    name = "atomics"

    def __init__(self, facts: DeviceFacts, params: Reduce, data: Spec, ids: Spec) -> None:
        op, rows, segments = params.op, data.shape[0], params.num_segments
        index, wide = counter_dtype(rows, segments), widened(data.dtype)
        positions, extremum = params.index_dtype is not None, op in ("max", "min")
        self.accumulator = wide if data.dtype.is_float else data.dtype
        # Without positions, an extremum cannot tell which of two tied zeros came first.
        self.deterministic = positions or not data.dtype.is_float

        vectors = op in ("sum", "mean") and wide is FLOAT32
        vectors &= int(facts.arch.removeprefix("sm_")) >= _FIRST_ARCH_WITH_VECTOR_ATOMICS
        layout = lay_out(data, 4 if vectors else 1)
        settings = _Settings(
            op=op,
            value=computed_as(data.dtype, op),
            id=ids.dtype,
            index_=index,
            position=params.index_dtype or index,
            positions=positions,
            vector=layout.vector,
            threads=tuning.THREADS,
            batch_rows=tuning.INTERLEAVED_BATCH_ROWS,
        )
        cells = segments * layout.width
        row_blocks = ceil_div(rows, layout.groups * settings.batch_rows) * layout.chunks
        steps = {
            "accumulate_rows": row_blocks,
            "find_winners": row_blocks if positions else 0,
            "finish_cells": 0
            if op == "sum" and wide is data.dtype
            else ceil_div(cells, tuning.THREADS),
        }
        self._launches = [
            (Kernel(_MODULE, name, settings), blocks) for name, blocks in steps.items() if blocks
        ]

        # The output holds the accumulators if it is wide enough.
        arena = Arena()
        self._output_bytes = cells * wide.size if wide is data.dtype else 0
        arena.take(cells * wide.size - self._output_bytes)
        counted = op == "mean" or (extremum and not data.dtype.is_float)
        self._counts = arena.take(segments * index.size if counted else 0)
        self._winners = arena.take(cells * index.size if positions else 0)
        self.workspace_bytes = arena.size
        self._sizes = layout._asdict()
        self._sizes |= {"num_rows": rows, "num_segments": segments, "fill": params.fill}

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, output, positions, *_ = *operands, 0
        if self._output_bytes:
            queue.clear(output, self._output_bytes)
        if self.workspace_bytes:
            queue.clear(workspace, self.workspace_bytes)
        args = {
            **self._sizes,
            "data": data,
            "ids": ids,
            "output": output,
            "positions": positions,
            "cells": output if self._output_bytes else workspace,
            "counts": workspace + self._counts,
            "winners": workspace + self._winners,
        }
        for kernel, blocks in self._launches:
            queue.launch(kernel, blocks, args)
