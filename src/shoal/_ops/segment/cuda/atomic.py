"""Launches `atomic.cuh`, which reduces unsorted segments in one pass over the rows."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, atomic_dtype, make_layout, wrapping_dtype
from shoal._ops.segment.cuda.privatization import Privatization, privatize
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "atomic.cuh", headers=HEADERS)


class AtomicReduce(Algorithm):
    """Combines rows with atomics. With `adds`, a sum is added to the output's contents."""

    name = "atomics"

    def __init__(
        self, props: DeviceProps, params: Reduction, load: FusedLoad, ids: Spec, adds: bool = False
    ) -> None:
        op, num_rows, num_segments = params.op, load.num_rows, params.num_segments
        index, total = load.index_dtype(num_segments), atomic_dtype(op, load.wide)
        positions, is_float = params.index_dtype is not None, load.wide.is_float
        self.accumulator = total if total.is_float else load.accumulator
        # Without positions, an extremum cannot tell whether 0.0 or -0.0 came first.
        self.deterministic = positions or not is_float
        layout = make_layout(load.width, 1, tuning.ATOMIC_THREADS)
        counts_rows = op == "mean" or params.marks_empty(load)
        # Missing elements are usually few, so they are counted and subtracted from the rows. With
        # one column, their rows are simply not counted.
        counts_missing = params.skip_nan and counts_rows and load.width > 1
        settings = Settings(
            **params.settings(load, layout, ids.dtype, index),
            permuted=False,
            counts_missing=counts_missing,
            total=wrapping_dtype(total, op),
            batch_rows=tuning.INTERLEAVED_BATCH_ROWS,
            resident_blocks=tuning.ATOMIC_RESIDENT_BLOCKS,
        )

        # The output holds the accumulators if it has their dtype.
        elements, arena = num_segments * layout.width, Arena()
        self._operands, self._in_place = params.operands, total is load.result
        counted = counts_rows or (op in ("max", "min") and not is_float)
        parts = {
            "accumulators": arena.take(0 if self._in_place else elements * total.size),
            "counts": arena.take(num_segments * index.size if counted else 0),
            "missing": arena.take(elements * index.size if counts_missing else 0),
            "first_rows": arena.take(elements * index.size if positions else 0),
        }
        self.workspace_bytes = arena.size

        block = Privatization(layout.groups * settings.batch_rows, 0, 0)
        tiles = ceil_div(num_rows, block.rows) * layout.chunks
        finish_blocks = ceil_div(elements, layout.threads)
        adds_in_place, finish_tiles = adds and self._in_place, finish_blocks // settings.batch_rows
        if not adds_in_place and max(tiles, finish_tiles) <= tuning.SINGLE_BLOCK_TILES:
            grids, self._clear_bytes = {"reduce_in_one_block": 1}, (0, 0)
        else:
            if op in ("sum", "mean") and num_rows:
                lane_bytes = total.size + (index.size if counts_missing else 0)
                slot_sizes = layout.lanes * lane_bytes + counted * index.size, index.size
                block = privatize(
                    props, num_rows, num_segments, block.rows, layout.chunks, *slot_sizes
                )
                tiles = ceil_div(num_rows, block.rows) * layout.chunks
            grids = {"accumulate_rows": tiles, "find_positions": tiles if positions else 0}
            is_finished = op == "sum" and self._in_place and not counted
            grids["finish_elements"] = 0 if is_finished else finish_blocks
            output_bytes = elements * total.size if self._in_place and not adds else 0
            self._clear_bytes = output_bytes, arena.size
        sizes = params.sizes(load, layout) | {"tiles": tiles, "tile_rows": block.rows, "adds": adds}
        sizes |= {"slots": block.size, "shared_words": block.shared_bytes // 4}
        shared_bytes = {"accumulate_rows": block.shared_bytes}
        self._launches = [
            Launch(Kernel(_MODULE, name, settings), blocks, sizes, parts, shared_bytes.get(name, 0))
            for name, blocks in grids.items()
            if blocks
        ]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(self._operands, operands, strict=False))
        if self._in_place:
            args["accumulators"] = args["output"]
        for address, size in zip((args["output"], workspace), self._clear_bytes, strict=True):
            if size:
                queue.clear(address, size)
        for launch in self._launches:
            queue.launch(launch, workspace, args)
