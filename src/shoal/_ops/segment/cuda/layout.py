"""How the threads of a block cover rows. `place.cuh` is the kernels' side of it."""

from math import gcd, prod
from typing import NamedTuple

from shoal._core.dtypes import DTYPES, DType
from shoal._core.primitive import Spec
from shoal._core.sizes import ceil_div
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.params import Op

REDUCE_OPERANDS = ("data", "ids", "output", "positions")  # the last may be absent


class Layout(NamedTuple):
    width: int
    vector: int
    lanes: int
    groups: int
    chunks: int

    @property
    def sizes(self) -> dict[str, int]:
        """The fields of `Args` that a `Place` is made from."""
        return {name: getattr(self, name) for name in ("width", "lanes", "groups", "chunks")}


def width_of(spec: Spec) -> int:
    return prod(spec.shape[1:])


def lay_out(spec: Spec, most_elements: int = tuning.VECTOR_ELEMENTS) -> Layout:
    """The layout for rows of `spec`. No address enters it, so none changes a result's bits."""
    width = width_of(spec)
    vector = gcd(width, min(tuning.VECTOR_BYTES // spec.dtype.size, most_elements))
    chunks = max(width // vector // tuning.LANES, 1)
    lanes = ceil_div(width // vector, chunks)
    return Layout(width, vector, lanes, tuning.THREADS // lanes, ceil_div(width // vector, lanes))


def computed_as(dtype: DType, op: Op) -> DType:
    """Signed sums and products have the bits of unsigned ones, whose wrapping C++ defines."""
    return DTYPES[f"u{dtype.name}"] if dtype.kind == "int" and op in ("sum", "prod") else dtype
