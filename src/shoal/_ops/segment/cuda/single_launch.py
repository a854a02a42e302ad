"""Launches `owned.cuh`: any reduction or normalisation of few rows, in one launch."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, Layout, widest_vector
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction, reduce_args
from shoal._ops.segment.op import width_of
from shoal._runtime.cuda.module import WARP, Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "owned.cuh", headers=HEADERS)
_SPARE_BYTES = 2048  # of shared memory, for the kernel's own arrays and the padding of the others


class _Settings(NamedTuple):
    op: str
    value: DType
    weight: DType
    result: DType
    wide: DType
    id: DType
    index_: DType
    position: DType
    source: DType
    positions: bool
    offsets: bool
    sourced: bool
    onto: bool
    weights: int
    vector: int
    sum_bytes: int
    threads: int
    batch_rows: int
    few_marks: int
    permuted: bool = False


class OwnedReduce(Algorithm):
    """Grouped ids are read as unsorted ones."""

    name = "owned"

    @classmethod
    def if_suitable(
        cls, props: DeviceProps, params: Reduction, terms: FusedLoad, ids: Spec
    ) -> list[Algorithm]:
        """One algorithm, or none."""
        most = (
            tuning.SINGLE_LAUNCH_UNSORTED_ROWS
            if params.order == "unsorted"
            else tuning.SINGLE_LAUNCH_ROWS
        )
        if terms.rows > most:
            return []
        algorithm = cls(props, params, terms, ids)
        return [algorithm] if algorithm._is_suitable else []

    def __init__(self, props: DeviceProps, params: Reduction, terms: FusedLoad, ids: Spec) -> None:
        rows, segments = terms.rows, params.num_segments
        index, self.accumulator = terms.counter(segments), terms.accumulator
        layout = _lay_out(params, terms, index)
        sum_bytes = params.partial_bytes(terms, layout.vector, terms.wide, index)
        window = min(tuning.SINGLE_LAUNCH_WINDOW_ROWS, layout.groups * tuning.STRIP_ROWS)
        window = min(window, props.shared_bytes // tuning.SINGLE_LAUNCH_SHARED_BYTES_PER_ROW)

        # The segments are shared evenly among the multiprocessors, if they fit shared memory.
        arena, words = Arena(), ceil_div(rows, WARP)
        fixed = {"marks": 4 * words, "earlier": 4 * words, "pieces": layout.threads * sum_bytes}
        fixed |= {"listed": 4 * window, "keys": 2 * window, "sorted": 4 * window}
        sizes = {name: arena.take(size) for name, size in fixed.items()}
        each = {"counts": 4 * layout.threads // WARP, "starts": 4, "sizes": 4}
        each["totals"] = layout.lanes * sum_bytes
        fitting = (props.shared_bytes - _SPARE_BYTES - arena.size) // sum(each.values()) - 1
        share = ceil_div(segments, max(props.multiprocessors // layout.chunks, 1))
        share = max(min(share, fitting, layout.threads - 1), 1)
        sizes |= {name: arena.take((share + 1) * size) for name, size in each.items()}
        tiles = max(ceil_div(segments, share), 1)
        blocks = tiles * layout.chunks
        self._is_suitable = (
            fitting > 0
            and blocks <= tuning.SINGLE_LAUNCH_BLOCKS_PER_MULTIPROCESSOR * props.multiprocessors
            and rows
            <= min(tuning.SINGLE_LAUNCH_BLOCK_ROWS * tiles, tuning.SINGLE_LAUNCH_WINDOWS * window)
        )

        settings = _Settings(
            op=params.op,
            id=ids.dtype,
            index_=index,
            position=params.index_dtype or index,
            positions=params.index_dtype is not None,
            offsets=params.order == "offsets",
            vector=layout.vector,
            sum_bytes=sum_bytes,
            threads=layout.threads,
            batch_rows=tuning.SINGLE_LAUNCH_BATCH_ROWS,
            few_marks=tuning.SINGLE_LAUNCH_FEW_MARKS,
            **terms.settings(params.op, layout.vector),
        )
        sizes |= {**layout.sizes, **terms.sizes, "all_rows": rows, "num_segments": segments}
        sizes |= {"fill": params.fill, "correction": params.correction, "share": share}
        sizes |= {"window": window, "dropped_rows": ceil_div(rows, tiles)}
        kernel = Kernel(_MODULE, "reduce_shares", settings)
        self._launch = Launch(kernel, blocks, sizes, shared_bytes=arena.size)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.launch(self._launch, workspace, reduce_args(*operands))


def _lay_out(params: Reduction, terms: FusedLoad, index: DType) -> Layout:
    vector = terms.vector(widest_vector(terms.data, params.most_columns(terms)))
    while (
        vector > 1
        and params.partial_bytes(terms, vector, terms.wide, index) > tuning.SINGLE_LAUNCH_SUM_BYTES
    ):
        vector //= 2
    width, threads = width_of(terms.data), tuning.SINGLE_LAUNCH_THREADS
    lanes = min(tuning.SINGLE_LAUNCH_CHUNK_BYTES // (vector * terms.data.dtype.size), tuning.LANES)
    chunks = ceil_div(width // vector, lanes)
    lanes = ceil_div(width // vector, chunks)
    return Layout(width, vector, lanes, threads // lanes, chunks, threads)
