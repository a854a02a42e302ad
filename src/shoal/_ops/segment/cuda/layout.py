"""How the threads of a block cover rows. `place.cuh` is the kernels' side of it."""

from math import gcd, prod
from typing import NamedTuple

from shoal._core.dtypes import DTYPES, DType
from shoal._core.primitive import Spec
from shoal._core.sizes import ceil_div
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.params import Op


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


def width_of(spec: Spec) -> int:
    return prod(spec.shape[1:])


def lay_out(width: int, vector: int, threads: int = tuning.THREADS) -> Layout:
    """No address enters a layout, so none changes the bits of a result."""
    vectors = width // vector
    lanes = ceil_div(vectors, max(vectors // tuning.LANES, 1))
    return Layout(width, vector, lanes, threads // lanes, ceil_div(vectors, lanes), threads)


def widest_vector(spec: Spec, most_elements: int) -> int:
    """The most elements of a row that one instruction can move."""
    return gcd(width_of(spec), min(tuning.VECTOR_BYTES // spec.dtype.size, most_elements))


def computed_as(dtype: DType, op: Op) -> DType:
    """Signed sums and products have the bits of unsigned ones, whose wrapping C++ defines."""
    return DTYPES[f"u{dtype.name}"] if dtype.kind == "int" and op in ("sum", "prod") else dtype


def reduce_args(data: int, ids: int, output: int, positions: int = 0) -> dict[str, int]:
    return {"data": data, "ids": ids, "output": output, "positions": positions}
