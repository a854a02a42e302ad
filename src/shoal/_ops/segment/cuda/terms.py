"""The rows that a kernel reduces, as `terms.cuh` makes them."""

from typing import Any, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, DType, counter_dtype
from shoal._ops.segment.cuda.layout import computed_as
from shoal._ops.segment.op import rows_of, width_of, working_dtype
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


class Terms(NamedTuple):
    data: Spec
    sources: Spec | None = None
    weights: Spec | None = None
    onto: StridedAccumulate | None = None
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
        return rows_of(self.data, self.sources)

    def counter(self, segments: int) -> DType:
        return counter_dtype(self.rows, segments, self.data.shape[0], width_of(self.data))

    @property
    def head(self) -> int:
        """The columns that share a weight."""
        return width_of(self.data) // (width_of(self.weights) if self.weights else 1)

    def vector(self, wanted: int) -> int:
        """How many of the `wanted` columns, a divisor of the width, a thread can take together."""
        if self.onto:
            return wanted if self.onto.fits(wanted) else 1
        return gcd(wanted, self.head) if self.head > 1 else wanted

    def weights_in(self, vector: int) -> int:
        return 0 if not self.weights else vector if self.head == 1 else 1

    def settings(self, op: str, vector: int) -> dict[str, Any]:
        def stored(dtype: DType) -> DType:
            """A sign matters to a sum or a product only if it is extended."""
            return computed_as(dtype, op) if dtype.size >= self.result.size else dtype

        value, weight = (stored(spec.dtype) for spec in (self.data, self.weights or self.data))
        types = {"value": value, "weight": weight, "result": stored(self.result)}
        types["wide"] = computed_as(self.wide, op)
        types["source"] = self.sources.dtype if self.sources else INT32
        switches = {"sourced": self.sources is not None, "onto": self.onto is not None}
        return {**types, "weights": self.weights_in(vector), **switches}

    @property
    def heads(self) -> dict[str, int]:
        return {"heads": width_of(self.data) // self.head, "head": self.head}

    @property
    def sizes(self) -> dict[str, Any]:
        sizes = {"data_rows": self.data.shape[0], "row_step": width_of(self.data), **self.heads}
        return (
            sizes | self.onto._asdict() | {"axes": pack_axes(self.onto.axes)}
            if self.onto
            else sizes
        )
