"""The primitive that finds which lookups of a table count, and gives every one a valid index."""

from typing import NamedTuple

from shoal._core.arrays import Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import INT64
from shoal._core.primitive import Primitive


class Lookups(NamedTuple):
    """`(ids, row_indices) -> (segments, indices)`, which are int64 of shapes `[N]` and `[1, N]`.

    Both inputs hold one integer for each lookup, or are grouped. A lookup is kept if both are in
    range, and the outputs then repeat them. A skipped lookup gets the segment -1, and the index of
    some kept lookup, or 0 if there is none. So the size of a sparse tensor is known without a
    count, and the tensor names no other row than those that were read.
    """

    num_segments: int
    data_rows: int


def _infer(params: Lookups, ids: Spec, row_indices: Spec) -> tuple[Spec, Spec]:
    count = row_indices.shape[-1]
    return Spec((count,), INT64), Spec((1, count), INT64)


LOOKUPS = Primitive("lookups", _infer, (None, None), 0, derivative=zero_derivative)
