"""The variants and arguments that the CPU algorithm passes to its kernels.

A kernel's parameter that is a named tuple stands for its fields. A field of type `Any` is an
address, which the kernel sees as a pointer.

A row's position is its place once the rows are sorted by id. A reverse scan counts its steps from
the last position.
"""

from typing import Any, NamedTuple

from shoal._core.dtypes import FLOAT64, INT32, INT64, UINT8, UINT64, DType, opmath_dtype
from shoal._ops.scan.op import Op
from shoal._runtime.cpu.elements import compare_dtype

# Rows up to this width are one vector, whose running result stays in a register.
MAX_NARROW_WIDTH = 4
WIDE_LANES = 8
# The columns of one task. Their running results should fit in the L1 cache.
PANEL_COLUMNS = 1024


class Variant(NamedTuple):
    """What a kernel is compiled for."""

    op: Op  # for a recurrence, the result of `Recurrence.op`
    is_recurrence: bool
    value: DType
    output: DType
    columns: int  # the most that one step takes: 1, `MAX_NARROW_WIDTH` or `WIDE_LANES`
    skip_nan: bool

    @property
    def lanes(self) -> int:
        """LLVM would turn a vector of one lane into a scalar, and its selects into branches."""
        return max(self.columns, 2)

    @property
    def is_flat_sum(self) -> bool:
        """Whether it sums one column, so that a vector can hold consecutive rows."""
        return self.columns == 1 and self.op == "sum" and not self.is_recurrence

    @property
    def accumulator(self) -> DType:
        if self.output.is_float:
            return FLOAT64
        return UINT64 if self.output is UINT64 else INT64

    @property
    def has_aux(self) -> bool:
        """Whether a running result needs an int64 beside its value. See `steps.py`."""
        return self.output.is_float and self.op != "sum"

    @property
    def slot_words(self) -> int:
        """The size in memory of the running result of one step's columns."""
        return self.columns * (1 + self.has_aux)

    @property
    def pointers(self) -> dict[str, DType]:
        """The dtype behind each pointer of `Operands`."""
        value = compare_dtype(self.value)
        return {
            "data": value,
            "factors": value,
            "output": compare_dtype(self.output),
            "records": UINT8,
            "mantissas": opmath_dtype(self.output),
            "exponents": INT32,
        }


class Operands(NamedTuple):
    """The arrays that have the shape of the data, with 0 for an absent one, and the switches."""

    data: Any
    output: Any
    factors: Any = 0
    records: Any = 0
    mantissas: Any = 0
    exponents: Any = 0
    reverse: int = 0  # for a transposed recurrence, this is already flipped
    exclusive: int = 0
    transposed: int = 0


class Layout(NamedTuple):
    """The sizes of a problem, and how it is cut into tasks. A task is one panel of one part."""

    num_rows: int
    num_segments: int
    width: int
    part_rows: int
    parts: int
    panels: int


class Segments(NamedTuple):
    """What the kernels know about segments whose positions are consecutive."""

    ids: Any  # the offsets, or the id at each position
    order: Any  # the row at each position, or 0 if that is the position itself
    # The first step whose row is kept, and the one after the last. Then for each part, the step at
    # which its last segment starts.
    bounds: Any
    mark_boundaries: int  # the address of that kernel
