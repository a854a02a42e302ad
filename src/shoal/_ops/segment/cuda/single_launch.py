"""Launches `single_launch.cuh`, which reduces or normalizes few rows in one launch."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, Layout, widest_vector
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._runtime.cuda.module import WARP, Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch

_MODULE = Module(__file__, "single_launch.cuh", headers=HEADERS)
_SPARE_BYTES = 2048  # for the kernel's static shared memory, and the padding between its arrays


class SingleLaunchReduce(KernelSequence):
    """Sorts and reduces in shared memory. It reads grouped ids as unsorted ones."""

    name = "single_launch"

    @classmethod
    def if_suitable(
        cls, props: DeviceProps, params: Reduction, load: FusedLoad, ids: Spec
    ) -> list[Algorithm]:
        """Return a list of this one algorithm, or an empty list."""
        unsorted = params.order == "unsorted"
        max_rows = tuning.SINGLE_LAUNCH_UNSORTED_ROWS if unsorted else tuning.SINGLE_LAUNCH_ROWS
        if load.num_rows > max_rows:
            return []
        algorithm = cls(props, params, load, ids)
        return [algorithm] if algorithm._is_suitable else []

    def __init__(self, props: DeviceProps, params: Reduction, load: FusedLoad, ids: Spec) -> None:
        num_rows, num_segments = load.num_rows, params.num_segments
        self.operands, self.accumulator = params.operands, load.accumulator
        index = load.index_dtype(num_segments)
        layout = _make_layout(params, load, index)
        partial_bytes = params.partial_bytes(load, layout.vector, load.wide, index)
        window = min(tuning.SINGLE_LAUNCH_WINDOW_ROWS, layout.groups * tuning.SUBTILE_ROWS)
        window = min(window, props.shared_bytes // tuning.SINGLE_LAUNCH_SHARED_BYTES_PER_ROW)

        # Lay out the arrays of a `Block` in shared memory, first those of a fixed size.
        arena, words = Arena(), ceil_div(num_rows, WARP)
        fixed = {"mask": 4 * words, "mask_scan": 4 * words}
        fixed["carries"] = layout.threads * partial_bytes
        fixed |= {"listed": 4 * window, "keys": 2 * window, "sorted": 4 * window}
        sizes = {name: arena.take(size) for name, size in fixed.items()}

        # Share the segments evenly among the multiprocessors, as far as shared memory allows.
        per_segment = {"counts": 4 * layout.threads // WARP, "starts": 4, "sizes": 4}
        per_segment["totals"] = layout.lanes * partial_bytes
        capacity = (props.shared_bytes - _SPARE_BYTES - arena.size) // sum(per_segment.values()) - 1
        tile_segments = ceil_div(num_segments, max(props.multiprocessors // layout.chunks, 1))
        tile_segments = max(min(tile_segments, capacity, layout.threads - 1), 1)
        for name, size in per_segment.items():
            sizes[name] = arena.take((tile_segments + 1) * size)
        tiles = max(ceil_div(num_segments, tile_segments), 1)
        blocks = tiles * layout.chunks
        self._is_suitable = (
            capacity > 0
            and blocks <= tuning.SINGLE_LAUNCH_BLOCKS_PER_MULTIPROCESSOR * props.multiprocessors
            and num_rows
            <= min(tuning.SINGLE_LAUNCH_BLOCK_ROWS * tiles, tuning.SINGLE_LAUNCH_WINDOWS * window)
        )

        settings = Settings(
            **params.settings(load, layout, ids.dtype, index),
            permuted=False,
            partial_bytes=partial_bytes,
            batch_rows=tuning.SINGLE_LAUNCH_BATCH_ROWS,
            sparse_bits=tuning.SINGLE_LAUNCH_SPARSE_BITS,
        )
        kernel = Kernel(_MODULE, "reduce_segments", settings)
        sizes |= params.sizes(load, layout) | {"tile_segments": tile_segments, "window": window}
        sizes["tile_rows"] = ceil_div(num_rows, tiles)
        self.launches = [Launch(kernel, blocks, sizes, shared_bytes=arena.size)]


def _make_layout(params: Reduction, load: FusedLoad, index: DType) -> Layout:
    vector = load.vector(widest_vector(load.data, params.max_vector(load)))
    max_bytes = tuning.SINGLE_LAUNCH_PARTIAL_BYTES
    while vector > 1 and params.partial_bytes(load, vector, load.wide, index) > max_bytes:
        vector //= 2
    width, threads = load.width, tuning.SINGLE_LAUNCH_THREADS
    lanes = min(tuning.SINGLE_LAUNCH_CHUNK_BYTES // (vector * load.data.dtype.size), tuning.LANES)
    chunks = ceil_div(width // vector, lanes)
    lanes = ceil_div(width // vector, chunks)
    return Layout(width, vector, lanes, threads // lanes, chunks, threads)
