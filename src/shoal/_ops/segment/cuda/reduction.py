"""What a kernel reduces to, and the room that `partial.cuh` takes on the way."""

from typing import NamedTuple

from shoal._core.dtypes import DType, opmath_dtype
from shoal._core.sizes import round_up
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.terms import Terms
from shoal._ops.segment.op import Order

MOMENTS = ("var", "std", "centre")
# The numbers that are kept for a column, where they are several.
_PARTS = dict.fromkeys(("logsumexp", "softmax", "log_softmax"), 2) | dict.fromkeys(MOMENTS, 4)


class Reduction(NamedTuple):
    """A `Reduce`, a `Summarise` or a `Normalise`."""

    op: str
    order: Order
    num_segments: int
    fill: int = 0
    index_dtype: DType | None = None
    correction: int = 0

    def is_scaled(self, terms: Terms) -> bool:
        """Whether it keeps a mantissa and an exponent."""
        return self.op == "prod" and terms.wide.is_float

    def most_columns(self, terms: Terms) -> int:
        """Of a thread. A position, an exponent or a wider type takes one more register for each."""
        if self.op in _PARTS:
            return tuning.STATISTIC_VECTOR_ELEMENTS
        wider = terms.wide.size > opmath_dtype(terms.data.dtype).size
        return tuning.VECTOR_ELEMENTS // (
            2 if self.index_dtype or self.op == "prod" or wider else 1
        )

    def partial_bytes(self, terms: Terms, vector: int, kept: DType, index: DType) -> int:
        """No less than the size of a `Partial` of the type `kept`."""
        numbers = vector * (2 if self.is_scaled(terms) else _PARTS.get(self.op, 1))
        tallies = vector if self.index_dtype and self.op in ("max", "min") else 1
        step = max(kept.size, index.size)
        return round_up(numbers * kept.size, step) + round_up(tallies * index.size, step)
