"""The static arguments of the histogram primitives.

Their inputs are the *samples*, then an array of edges for each dimension, and then the weights:

- The samples are one array `[*batch, N, D]` if they are `packed`, and otherwise D arrays
  `[*batch, N]` of one type.
- Edges are float64, int64 or uint64, `[bins + 1]`, and do not decrease. They are None for a
  dimension that has a range, which for samples that are 64-bit integers lies within 2^53 of 0. If
  they do decrease, or hold NaN, a sample still goes to one of the bins or to none.
- The weights are optional, `[*batch, N]`, and of any type.

Comparisons are exact. A value x is dropped unless `edges[0] <= x <= edges[bins]`, and its bin
is otherwise the number of the edges from 1 to `bins - 1` that are at most x. The *cell* of a sample
numbers its bins in C order.
"""

from collections.abc import Sequence
from math import prod
from typing import Generic, NamedTuple, TypeVar

from shoal._core.dtypes import FLOAT64, INT64, DType
from shoal._core.primitive import Spec

Operand = TypeVar("Operand")


class Dimension(NamedTuple):
    """With a range, the edges are those of `numpy.linspace`: `i * step + low`, and then `high`.

    The product and the sum are each rounded, so no fused multiply-add may make them.
    """

    bins: int
    range: tuple[float, float] | None = None

    @property
    def step(self) -> float:
        assert self.range
        return (self.range[1] - self.range[0]) / self.bins


class Histogram(NamedTuple):
    """The inputs to `(totals,)`, `[*batch, cells]`: counts, or sums of weights.

    Float weights are summed in float64. Other totals have `count_dtype`, and integers wrap.

    With `integers` there is one dimension, with neither a range nor edges, whose samples are bins;
    it may have no bins. With `peak` too, a second output, int64 `[*batch]`, holds the greatest
    sample, limited to [-1, 2^31 - 1]; -1 if there is none.
    """

    dimensions: tuple[Dimension, ...]
    packed: bool = False
    count_dtype: DType = INT64
    integers: bool = False
    peak: bool = False

    @property
    def cells(self) -> int:
        return prod(dimension.bins for dimension in self.dimensions)

    def total_dtype(self, weights: Spec | None) -> DType:
        return FLOAT64 if weights and weights.dtype.is_float else self.count_dtype


class Locate(NamedTuple):
    """The inputs, whose weights are None, to `(cells,)`, `[*batch, N]` of int32; -1 if dropped."""

    histogram: Histogram


class Edges(NamedTuple):
    """`(like,)` to `(edges,)`: those of a dimension with a range. `like` only names the device.

    With an integer `dtype` the ends are integers, and edge i is `low + i * (high - low) / bins`,
    rounded up. That leaves every integer in its bin.
    """

    dimension: Dimension
    dtype: DType = FLOAT64


class CheckEdges(NamedTuple):
    """`(edges,)` to `(edges,)`, as their `bound_dtype`. A decrease or a NaN is an error."""

    name: str  # of the argument


class Operands(NamedTuple, Generic[Operand]):
    samples: Sequence[Operand]
    edges: Sequence[Operand]
    weights: Operand


def split(params: Histogram, inputs: Sequence[Operand]) -> Operands[Operand]:
    """The inputs, be they arrays, specs or addresses. Outputs that follow are left out."""
    dimensions = len(params.dimensions)
    count = 1 if params.packed else dimensions
    end = count + dimensions
    return Operands(inputs[:count], inputs[count:end], inputs[end])


def points_of(params: Histogram, shape: tuple[int, ...]) -> tuple[int, ...]:
    """`[*batch, N]`, from the shape of a sample."""
    return shape[:-1] if params.packed else shape
