"""How the threads of a block cover rows, and the dtypes that they compute in."""

from pathlib import Path
from typing import NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import DTYPES, FLOAT32, FLOAT64, DType
from shoal._core.sizes import ceil_div
from shoal._ops.grouping import cuda as grouping
from shoal._ops.grouping.op import Order
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.op import width_of
from shoal._runtime.symbols import gcd

HEADERS = (Path(__file__).parent, *grouping.HEADERS)  # for kernels that include this family's


class Layout(NamedTuple):
    """The host's side of `thread_map.cuh`. It ignores addresses, so they never change a result."""

    width: int
    vector: int  # columns per thread
    lanes: int  # threads per group
    groups: int  # groups per block
    chunks: int  # blocks per row
    threads: int

    @property
    def sizes(self) -> dict[str, int]:
        """The fields of `Args` that a `ThreadMap` reads."""
        return {name: getattr(self, name) for name in ("width", "lanes", "groups", "chunks")}


def make_layout(
    width: int, vector: int, threads: int = tuning.THREADS, lanes: int = tuning.LANES
) -> Layout:
    """Cut a row into chunks of equal size, each with about `lanes` vectors."""
    vectors = width // vector
    lanes = ceil_div(vectors, max(vectors // lanes, 1))
    return Layout(width, vector, lanes, threads // lanes, ceil_div(vectors, lanes), threads)


def widest_vector(spec: Spec, max_elements: int) -> int:
    """Return the most elements of a row that one instruction can move."""
    return gcd(width_of(spec), min(tuning.VECTOR_BYTES // spec.dtype.size, max_elements))


def row_batches_grid(
    layout: Layout, num_rows: int, num_segments: int, batch_rows: int, order: Order
) -> tuple[int, dict[str, int]]:
    """Return the number of blocks, and the sizes, of a kernel that uses `row_batches.cuh`."""
    offsets = order == "offsets"
    batches = tuning.BROADCAST_BATCHES_WITH_OFFSETS if offsets else tuning.BROADCAST_BATCHES
    tile_rows = layout.groups * batch_rows * batches
    sizes = {"num_rows": num_rows, "num_segments": num_segments, "tile_rows": tile_rows}
    return ceil_div(num_rows, tile_rows) * layout.chunks, layout.sizes | sizes


def wrapping_dtype(dtype: DType, op: str) -> DType:
    """Make a signed sum or product unsigned. The bits are the same, and C++ defines the wrap."""
    return DTYPES[f"u{dtype.name}"] if dtype.kind == "int" and op in ("sum", "prod") else dtype


def atomic_dtype(op: str, wide: DType) -> DType:
    """Return the dtype in which atomics combine values of the dtype `wide`.

    Float32 atomics would round at every addition, and flush subnormals. The L2 cache does the
    adding, so the slow float64 units of a consumer GPU only convert each value.
    """
    return FLOAT64 if wide is FLOAT32 and op in ("sum", "mean") else wide
