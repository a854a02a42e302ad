"""How a CPU kernel makes the rows that it reads. Importing this does not import Numba.

A row is copied from the data, becomes a term by comparison with what is known of its segment, and
is multiplied by its weights. That knowledge is in two `[S, width]` tables: `pivots`, which are
maxima or float64 means, and float64 `summaries`.

| Term | Of an element x |
|---|---|
| deviation | x - pivot, in float64 |
| center | The deviation. For float64 data it is less the summary, which is the pivot's error. |
| square | The square of that, which for float64 data is first scaled by `rescaling(summary)` |
| exp | exp(x - pivot), in which equal infinities cancel |
| softmax | That times the summary |
| log_softmax | Its exponent less the summary |
"""

from typing import Any, Literal, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT64, DType
from shoal._core.sizes import next_power_of_2
from shoal._ops.segment.op import width_of
from shoal._runtime.symbols import gcd

Term = Literal["deviation", "center", "square", "exp", "softmax", "log_softmax"]
# What a weight multiplies. For other heads, it is a power of two that divides their size.
Weighting = Literal["row", "cell"] | int

# Rows up to this width are taken as one vector. More lanes need more registers.
MAX_LANES = 64


class Recipe(NamedTuple):
    """Part of a kernel's variant. `order`, `source` and `weight` are those arrays' types, if any.

    An element or its term is converted to `working`, if that is given, before it meets its weight.
    """

    value: DType
    order: DType | None = None
    source: DType | None = None
    weighting: Weighting | None = None
    term: Term | None = None
    weight: DType | None = None
    working: DType | None = None

    @property
    def is_scattered(self) -> bool:
        """Whether rows that are read in turn lie anywhere in the data."""
        return bool(self.order or self.source)

    @property
    def is_exponential(self) -> bool:
        return self.term in ("exp", "softmax", "log_softmax")

    @property
    def elements(self) -> dict[str, DType]:
        """What the pointers of a `Feed` point to."""
        return {
            "data": self.value,
            "order": self.order or INT64,
            "sources": self.source or INT64,
            "weights": self.weight or self.value,
            "pivots": self.value if self.is_exponential else FLOAT64,
            "summaries": FLOAT64,
        }


class Feed(NamedTuple):
    """The arguments that a recipe uses: addresses, which a kernel sees as pointers, and sizes."""

    data: Any
    order: Any = 0  # the row at each place among sorted ids
    sources: Any = 0
    weights: Any = 0
    pivots: Any = 0
    summaries: Any = 0
    length: int = 0  # the rows of `data`
    heads: int = 0  # the weights of a row


class Fit(NamedTuple):
    """Part of a kernel's variant: how a row lies in vectors."""

    lanes: int
    exact: bool  # it fills one, so its width is a constant
    tiled: bool  # it takes any number


def weighting_of(data: Spec, weights: Spec | None) -> Weighting | None:
    if weights is None:
        return None
    heads, width = width_of(weights), width_of(data)
    if heads in (1, width):
        return "row" if heads == 1 else "cell"
    return gcd(width // heads, MAX_LANES)


def fit_of(width: int, most_lanes: int = MAX_LANES) -> Fit:
    lanes = min(next_power_of_2(width), most_lanes)
    return Fit(lanes, width == lanes, not 0 < width <= lanes)
