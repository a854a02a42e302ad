"""The static arguments of the indexing primitives.

`positions` is `[*batch, k]`, of int32 or int64, and indexes the axis that follows `batch`. The
positions of one batch entry are distinct. Those outside the axis are skipped.
"""

from math import prod
from typing import NamedTuple

from shoal._core.dtypes import DType, counter_dtype
from shoal._core.primitive import Spec


class Take(NamedTuple):
    """`(data, positions)` to `(taken,)`: `[*batch, n, ...]` to `[*batch, k, ...]`; 0 if skipped."""


class Place(NamedTuple):
    """`(taken, positions)` to `(data,)`: the adjoint of `Take`. What no position names is 0.

    `covers` promises that every element is named. If a position repeats, one of its values wins.
    """

    length: int
    covers: bool = False


class Transpose(NamedTuple):
    """`(x,)` to `(y,)`: its last `columns` axes change places with the `rows` axes before them."""

    rows: int
    columns: int

    def groups(self, shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
        """The axes of the batch, the rows and the columns."""
        first, second = -self.rows - self.columns, -self.columns
        return shape[:first], shape[first:second], shape[second:]


class Check(NamedTuple):
    """`(indices,)` to `(copy,)`, of `dtype`. It fails unless they all lie in [0, `end`).

    Offsets must also not decrease along their last axis. The CPU's error calls them `name`.
    """

    name: str
    end: int
    are_offsets: bool

    @property
    def dtype(self) -> DType:
        return counter_dtype(self.end)

    def line(self, shape: tuple[int, ...]) -> int:
        """The length of the runs that must not decrease, or 0."""
        return shape[-1] if self.are_offsets else 0


def sizes_of(array: Spec, positions: Spec) -> tuple[int, int, int]:
    """The size of the batch, the length of the indexed axis, and the elements at each position."""
    axis = len(positions.shape) - 1
    return prod(array.shape[:axis]), array.shape[axis], prod(array.shape[axis + 1 :])
