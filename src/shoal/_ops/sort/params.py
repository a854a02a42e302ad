"""The static arguments of the one primitive that sorts and selects."""

from typing import NamedTuple

from shoal._core.dtypes import DType


class Sort(NamedTuple):
    """`(x,)` to `(values, positions)`, or to `(positions,)`: a stable sort along the last axis.

    Zeros are equal. NaNs are equal, and greater than infinity. Values keep their bits. With `k`,
    only the first `k` of each sorted row are given, or with `kth_only` just the last of those.
    """

    descending: bool
    index_dtype: DType
    values: bool = True
    k: int | None = None
    kth_only: bool = False

    def kept(self, length: int) -> int:
        """How many elements of a row the outputs hold."""
        return length if self.k is None else 1 if self.kth_only else self.k
