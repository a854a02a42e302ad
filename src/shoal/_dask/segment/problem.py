"""What every task of one segment reduction is told."""

from typing import NamedTuple

from shoal._core.dtypes import DTYPES, DType
from shoal._ops.grouping.op import Order
from shoal._ops.segment.op import Op


class Problem(NamedTuple):
    """Types go by name, since a `DType` that is sent to a worker would lose its identity.

    `data` and `weights` are the types that those arrays declare, `dtype` is that of the result,
    and `positions` that of any. `fill` is the bits of what an empty segment gives.
    """

    op: Op
    order: Order
    segments: int
    rows: int
    data: str
    weights: str | None
    dtype: str
    fill: int
    positions: str | None
    deterministic: bool

    @property
    def name(self) -> str:
        """The function that was called."""
        return f"{'unsorted_' * (self.order == 'unsorted')}segment_{self.op}"

    @property
    def selects(self) -> bool:
        return self.op in ("max", "min")

    @property
    def result(self) -> DType:
        return DTYPES[self.dtype]
