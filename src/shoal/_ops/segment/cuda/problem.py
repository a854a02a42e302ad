"""The rows that a kernel reduces, as `terms.cuh` makes them."""

from typing import Any, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, DType, counter_dtype, opmath_dtype
from shoal._core.sizes import round_up
from shoal._ops.grouping.op import Order
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import wrapping_dtype
from shoal._ops.segment.op import num_rows_of, width_of, working_dtype
from shoal._runtime.cuda.queue import pack_axes
from shoal._runtime.symbols import gcd


def reduce_args(
    data: int, ids: int, sources: int, weights: int, output: int, positions: int = 0
) -> dict[str, int]:
    return {
        "data": data,
        "ids": ids,
        "sources": sources,
        "weights": weights,
        "output": output,
        "positions": positions,
    }


class StridedAccumulate(NamedTuple):
    """The output holds values to combine with, and it and the data have strides.

    Attributes:
        axes: Of the table, as `merged_axes` gives them, with the strides of those two.
        row_step: The stride of the data's rows.
    """

    axes: list[tuple[int, ...]]
    row_step: int
    include_self: bool

    def fits(self, vector: int) -> bool:
        """Whether vectors of this many columns lie together, and are aligned if the first is."""
        *slower, fastest = self.axes or [(1, 1, 1)]
        steps = fastest[0], self.row_step, *(step for axis in slower for step in axis[1:])
        return fastest[1:] == (1, 1) and not any(step % vector for step in steps)


class FusedLoad(NamedTuple):
    data: Spec
    sources: Spec | None = None
    weights: Spec | None = None
    accumulate: StridedAccumulate | None = None
    dtype: DType | None = None  # of the result, if it is not that of the data

    @property
    def result(self) -> DType:
        return self.dtype or self.data.dtype

    @property
    def wide(self) -> DType:
        """The type in which rows are made and reduced."""
        return working_dtype(self.result, self.weights.dtype if self.weights else None)

    @property
    def accumulator(self) -> DType:
        """As a plan reports it."""
        return self.wide if self.wide.is_float else self.result

    @property
    def rows(self) -> int:
        return num_rows_of(self.data, self.sources)

    def counter(self, segments: int) -> DType:
        return counter_dtype(self.rows, segments, self.data.shape[0], width_of(self.data))

    @property
    def head(self) -> int:
        """The columns that share a weight."""
        return width_of(self.data) // (width_of(self.weights) if self.weights else 1)

    def vector(self, wanted: int) -> int:
        """How many of the `wanted` columns, a divisor of the width, a thread can take together."""
        if self.accumulate:
            return wanted if self.accumulate.fits(wanted) else 1
        return gcd(wanted, self.head) if self.head > 1 else wanted

    def weights_in(self, vector: int) -> int:
        return 0 if not self.weights else vector if self.head == 1 else 1

    def settings(self, op: str, vector: int) -> dict[str, Any]:
        def stored(dtype: DType) -> DType:
            """A sign matters to a sum or a product only if it is extended."""
            return wrapping_dtype(dtype, op) if dtype.size >= self.result.size else dtype

        value, weight = (stored(spec.dtype) for spec in (self.data, self.weights or self.data))
        types = {"value": value, "weight": weight, "result": stored(self.result)}
        types["wide"] = wrapping_dtype(self.wide, op)
        types["source"] = self.sources.dtype if self.sources else INT32
        switches = {"sourced": self.sources is not None, "onto": self.accumulate is not None}
        return {**types, "weights": self.weights_in(vector), **switches}

    @property
    def heads(self) -> dict[str, int]:
        return {"heads": width_of(self.data) // self.head, "head": self.head}

    @property
    def sizes(self) -> dict[str, Any]:
        sizes = {"data_rows": self.data.shape[0], "row_step": width_of(self.data), **self.heads}
        return (
            sizes | self.accumulate._asdict() | {"axes": pack_axes(self.accumulate.axes)}
            if self.accumulate
            else sizes
        )


MOMENTS = ("var", "std", "center")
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

    def is_scaled(self, terms: FusedLoad) -> bool:
        """Whether it keeps a mantissa and an exponent."""
        return self.op == "prod" and terms.wide.is_float

    def most_columns(self, terms: FusedLoad) -> int:
        """Of a thread. A position, an exponent or a wider type takes one more register for each."""
        if self.op in _PARTS:
            return tuning.STATISTIC_VECTOR_ELEMENTS
        wider = terms.wide.size > opmath_dtype(terms.data.dtype).size
        return tuning.VECTOR_ELEMENTS // (
            2 if self.index_dtype or self.op == "prod" or wider else 1
        )

    def partial_bytes(self, terms: FusedLoad, vector: int, kept: DType, index: DType) -> int:
        """No less than the size of a `Partial` of the type `kept`."""
        numbers = vector * (2 if self.is_scaled(terms) else _PARTS.get(self.op, 1))
        tallies = vector if self.index_dtype and self.op in ("max", "min") else 1
        step = max(kept.size, index.size)
        return round_up(numbers * kept.size, step) + round_up(tallies * index.size, step)
