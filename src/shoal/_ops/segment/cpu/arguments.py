"""The variants and arguments that the CPU algorithms pass to their kernels.

A kernel's parameter that is a named tuple stands for its fields. A field of type `Any` is an
address, which the kernel sees as a pointer.

The load of a row is fused: the kernel gathers it from the data, transforms it, and multiplies it by
its weights. It may then replace each missing element by the reduction's identity. The transforms of
the statistics read two `[S, width]` arrays: `shifts`, which are maxima or float64 means, and
float64 `stats`. They treat integers as float64 data.

| Transform | Result for an element x |
|---|---|
| one | 1 |
| nonzero | 1 if x is not 0, and otherwise 0 |
| deviation | x - shift, in float64 |
| shrunk | The deviation times `SHRINK`, so that neither it nor a sum of them overflows |
| center | The deviation. Float64 data also subtracts the stat, which is the shift's error. |
| square | The square of "center". Float64 data is first multiplied by `square_scale(stat)`. |
| exp | exp(x - shift), where equal infinities cancel |
| softmax | exp(x - shift) * stat |
| log_softmax | (x - shift) - stat |
"""

from typing import Any, Literal, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT64, DType
from shoal._core.sizes import ceil_div, next_power_of_2
from shoal._ops.segment.op import width_of
from shoal._runtime.symbols import gcd

Transform = Literal[
    "one", "nonzero", "deviation", "shrunk", "center", "square", "exp", "softmax", "log_softmax"
]
# One weight per row, one per element, or one per head: then a power of two that divides its size.
Weighting = Literal["row", "element"] | int

# Rows up to this width are loaded as one vector. More lanes need more registers.
MAX_LANES = 64
# Private tables are this many segments apart, so that no two threads write to one cache line.
PART_GAP = 64
# From this many lanes on, masks take too many registers. Spans are multiples of the step.
MIN_SPANNED_LANES, SPAN_STEP = 32, 8
SHRINK = 2.0**-64
# The squares of float64s whose sizes are between this and its reciprocal need no scaling.
SQUARE_LIMIT = 2.0**400


class FusedLoad(NamedTuple):
    """The compile-time description of how a kernel loads its rows. None means absent."""

    value: DType
    id: DType
    row_index: DType | None = None
    transform: Transform | None = None
    weighting: Weighting | None = None
    weight: DType | None = None
    working: DType | None = None  # An element is converted to this before it is weighted.
    permuted: bool = False  # whether rows are read through `Inputs.order`
    skipping: str | None = None  # the kernel's reduction, if it leaves out missing elements
    mark: DType | None = None  # the dtype of the marks, if that reduction is a marked one
    # If this is not 0, a load fills that many lanes, and may read past the row to need no mask.
    span: int = 0

    @property
    def real(self) -> DType:
        """The float dtype that a statistic takes the data to have."""
        return self.value if self.value.is_float else FLOAT64

    @property
    def is_indirect(self) -> bool:
        """Whether consecutive rows may lie anywhere in the data."""
        return bool(self.permuted or self.row_index)

    @property
    def is_exponential(self) -> bool:
        return self.transform in ("exp", "softmax", "log_softmax")

    @property
    def pointers(self) -> dict[str, DType]:
        """The dtype behind each pointer of `Inputs`."""
        return {
            "data": self.value,
            "ids": self.id,
            "order": self.id if self.permuted else INT64,
            "row_indices": self.row_index or INT64,
            "weights": self.weight or self.value,
            "shifts": self.real if self.is_exponential else FLOAT64,
            "stats": FLOAT64,
        }


class VectorLayout(NamedTuple):
    """How a row maps to SIMD vectors."""

    lanes: int
    exact: bool  # The row fills exactly one vector, so its width is a constant.
    tiled: bool  # The row may need any number of vectors.


class Variant(NamedTuple):
    """The compile-time settings that all reduction kernels share."""

    op: str  # an `Op` other than "count", or one of `MARKED`
    fused: FusedLoad
    accumulator: DType
    position: DType | None  # the dtype of the `positions` output, if there is one
    layout: VectorLayout


class Inputs(NamedTuple):
    """Keep this order. It affects register allocation, and another slowed a float32 sum by 7%."""

    data: Any = 0
    order: Any = 0  # the permutation that sorted the ids
    row_indices: Any = 0
    weights: Any = 0
    shifts: Any = 0
    stats: Any = 0
    data_rows: int = 0
    heads: int = 0  # weights per row
    ids: Any = 0  # or offsets


class Outputs(NamedTuple):
    output: Any
    positions: Any = 0


class Sizes(NamedTuple):
    num_rows: int
    num_segments: int
    width: int
    fill: int = 0  # the bits that an empty segment gets
    num_chunks: int = 0  # Threads share out the rows in chunks.
    chunk_rows: int = 0


def table_entries(parts: int, num_segments: int) -> int:
    """Return the number of segments that the private tables of `parts` take, with their gaps."""
    return parts * (num_segments + PART_GAP) - PART_GAP


def weighting_of(data: Spec, weights: Spec | None) -> Weighting | None:
    if weights is None:
        return None
    heads, width = width_of(weights), width_of(data)
    if heads in (1, width):
        return "row" if heads == 1 else "element"
    return gcd(width // heads, MAX_LANES)


def span_of(width: int, layout: VectorLayout, weighting: Weighting | None) -> int:
    """Return the `FusedLoad.span` that covers a row in equal vectors with few spare columns."""
    if layout.lanes < MIN_SPANNED_LANES or not width % layout.lanes:
        return 0
    # A vector must start at a multiple of the lanes that share a head's weight.
    step = (
        SPAN_STEP if weighting is None or isinstance(weighting, str) else max(weighting, SPAN_STEP)
    )
    return ceil_div(width, ceil_div(width, layout.lanes) * step) * step


def vector_layout(width: int, max_lanes: int = MAX_LANES) -> VectorLayout:
    lanes = min(next_power_of_2(width), max_lanes)
    return VectorLayout(lanes, width == lanes, not 0 < width <= lanes)
