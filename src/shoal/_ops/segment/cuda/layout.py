"""How the threads of a block cover rows. `place.cuh` is the kernels' side of it."""

from pathlib import Path
from typing import NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import DTYPES, FLOAT32, FLOAT64, DType
from shoal._core.sizes import ceil_div
from shoal._ops.grouping.cuda import algorithms as grouping
from shoal._ops.grouping.op import Order
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.op import width_of
from shoal._runtime.symbols import gcd

HEADERS = (Path(__file__).parent, *grouping.HEADERS)


class Layout(NamedTuple):
    width: int
    vector: int
    lanes: int
    groups: int
    chunks: int
    threads: int

    @property
    def sizes(self) -> dict[str, int]:
        """The fields of `Args` that a `Place` is made from."""
        return {name: getattr(self, name) for name in ("width", "lanes", "groups", "chunks")}


def lay_out(
    width: int, vector: int, threads: int = tuning.THREADS, lanes: int = tuning.LANES
) -> Layout:
    """No address enters a layout, so none changes the bits of a result."""
    vectors = width // vector
    lanes = ceil_div(vectors, max(vectors // lanes, 1))
    return Layout(width, vector, lanes, threads // lanes, ceil_div(vectors, lanes), threads)


def widest_vector(spec: Spec, most_elements: int) -> int:
    """The most elements of a row that one instruction can move."""
    return gcd(width_of(spec), min(tuning.VECTOR_BYTES // spec.dtype.size, most_elements))


def wrapping_dtype(dtype: DType, op: str) -> DType:
    """Signed sums and products have the bits of unsigned ones, whose wrapping C++ defines."""
    return DTYPES[f"u{dtype.name}"] if dtype.kind == "int" and op in ("sum", "prod") else dtype


def atomic_dtype(op: str, wide: DType) -> DType:
    """The type that atomics combine terms of the type `wide` in.

    Those of float32 would round at every term, and flush subnormals. The L2 cache does the adding,
    so the slow float64 units of a consumer GPU only convert each term.
    """
    return FLOAT64 if wide is FLOAT32 and op in ("sum", "mean") else wide


def interleaved(
    layout: Layout, rows: int, segments: int, batch_rows: int, order: Order
) -> tuple[int, dict[str, int]]:
    """The blocks and the sizes of a kernel that uses `batch.cuh`."""
    batches = tuning.SPREAD_BATCHES_WITH_OFFSETS if order == "offsets" else tuning.SPREAD_BATCHES
    tile_rows = layout.groups * batch_rows * batches
    sizes = {**layout.sizes, "num_rows": rows, "num_segments": segments, "tile_rows": tile_rows}
    return ceil_div(rows, tile_rows) * layout.chunks, sizes
