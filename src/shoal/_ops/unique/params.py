"""The static arguments of the primitive that finds distinct items."""

from math import prod
from typing import NamedTuple

from shoal._core.dtypes import DType
from shoal._core.primitive import Spec


class Unique(NamedTuple):
    """`(x,)` to `(values, counter, inverse, counts, first)`, the last three only if asked for.

    The N items are the elements of `x`, or with `rows` the entries of its first axis. They fall
    into classes: those that are equal, in the order of the sort, with rows compared element by
    element; or with `consecutive`, the runs of equal neighbours.

    - `counter` [1] is the number of classes, which may exceed `size`.
    - `inverse` has the class of each item, even if that is `size` or more.
    - `first` [size] has the first item of each class, `values` [size, ...] that item's bits, and
      `counts` [size] the number of its items.

    Entries past the last class get N, the bits `fill`, and 0. Unless `padded` they may be left.
    """

    consecutive: bool
    rows: bool
    size: int
    index_dtype: DType
    inverse: bool = False
    counts: bool = False
    first: bool = False
    padded: bool = True
    fill: int = 0

    def items(self, x: Spec) -> tuple[int, int]:
        """The number of items, and of elements in each."""
        return (x.shape[0], prod(x.shape[1:])) if self.rows else (prod(x.shape), 1)

    @property
    def outputs(self) -> tuple[str, ...]:
        optional = (name for name in ("inverse", "counts", "first") if getattr(self, name))
        return "values", "counter", *optional
