"""The description of a reduction that the sorted, atomic and single-launch kernels share."""

from typing import Any, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import (
    FLOAT32,
    FLOAT64,
    INT32,
    DType,
    counter_dtype,
    opmath_dtype,
    scalar_bits,
)
from shoal._core.sizes import round_up
from shoal._ops.grouping.op import Order
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import Layout, wrapping_dtype
from shoal._ops.segment.op import num_rows_of, width_of, working_dtype
from shoal._runtime.cuda.queue import pack_axes
from shoal._runtime.symbols import gcd

_SPLIT_LANES = 8
MOMENTS = ("var", "std", "center")
_NORMALIZATIONS = ("softmax", "log_softmax", "center", "softmax_jvp")
# The numbers that a `Partial` keeps per column, for the statistics that need several.
_PARTS = dict.fromkeys(("logsumexp", "softmax", "log_softmax"), 2) | dict.fromkeys(MOMENTS, 4)


class StridedAccumulate(NamedTuple):
    """A scatter's reduction: it combines with the output's contents, and takes strided arrays."""

    axes: list[tuple[int, ...]]  # the output's `coalesce_axes`, with its strides and the data's
    row_stride: int  # of the data
    include_self: bool

    def allows(self, vector: int) -> bool:
        """Return whether such vectors are contiguous, and are all aligned if the first one is."""
        *outer, inner = self.axes or [(1, 1, 1)]
        steps = inner[0], self.row_stride, *(stride for axis in outer for stride in axis[1:])
        return inner[1:] == (1, 1) and not any(step % vector for step in steps)


class FusedLoad(NamedTuple):
    """The rows that a kernel reduces, as `row_loader.cuh` gathers and weights them."""

    data: Spec
    row_indices: Spec | None = None
    weights: Spec | None = None
    accumulate: StridedAccumulate | None = None
    dtype: DType | None = None  # of the result, if it differs from the data's
    counts: bool = False  # whether each element stands for 1

    @property
    def result(self) -> DType:
        return self.dtype or self.data.dtype

    @property
    def tests_nonzero(self) -> bool:
        """Whether each element stands for `element != 0`."""
        return self.result.kind == "bool" and self.data.dtype.kind != "bool"

    @property
    def wide(self) -> DType:
        """The dtype in which rows are weighted and reduced."""
        if self.tests_nonzero:
            return INT32  # Neither 0 nor 1 is then the identity of an extremum.
        return working_dtype(self.result, self.weights.dtype if self.weights else None)

    @property
    def accumulator(self) -> DType:
        """The accumulator dtype that a plan reports."""
        return self.wide if self.wide.is_float else self.result

    @property
    def num_rows(self) -> int:
        return num_rows_of(self.data, self.row_indices)

    @property
    def width(self) -> int:
        return width_of(self.data)

    @property
    def head_dim(self) -> int:
        """The number of columns that share a weight."""
        return self.width // (width_of(self.weights) if self.weights else 1)

    @property
    def head_sizes(self) -> dict[str, int]:
        return {"heads": self.width // self.head_dim, "head_dim": self.head_dim}

    def index_dtype(self, num_segments: int) -> DType:
        """Return the dtype in which a kernel counts rows, segments and columns."""
        return counter_dtype(self.num_rows, num_segments, self.data.shape[0], self.width)

    def vector(self, wanted: int) -> int:
        """Return how many of `wanted` columns, a divisor of the width, a thread loads at once."""
        if self.accumulate:
            return wanted if self.accumulate.allows(wanted) else 1
        return gcd(wanted, self.head_dim) if self.head_dim > 1 else wanted

    def splits_vectors(self, layout: Layout) -> bool:
        """Return whether `columns.cuh` regroups the halves of a thread's vector."""
        if layout.vector * self.data.dtype.size != 2 * tuning.VECTOR_BYTES:
            return False
        return not (layout.lanes % _SPLIT_LANES or self.head_dim % (_SPLIT_LANES * layout.vector))

    def num_weights(self, vector: int) -> int:
        """Return the number of weights that a thread loads with each vector."""
        return 0 if not self.weights else vector if self.head_dim == 1 else 1


class Reduction(NamedTuple):
    """The parameters of a `Reduce`, a `Statistic` or a `Normalize`, and its operands' names."""

    op: str
    order: Order
    num_segments: int
    fill: int = 0
    index_dtype: DType | None = None
    correction: int = 0
    operands: tuple[str, ...] = "data", "ids", "row_indices", "weights", "output", "positions"
    skip_nan: bool = False

    def marks_empty(self, load: FusedLoad) -> bool:
        """Return whether an empty sum or product gets a value other than its identity."""
        if self.op not in ("sum", "prod") or load.accumulate:
            return False
        return bool(self.fill != scalar_bits(int(self.op == "prod"), load.result, "the identity"))

    def fills(self, load: FusedLoad) -> bool:
        """Return whether empty segments are written, as `kFills` does."""
        return not load.accumulate and self.op not in _NORMALIZATIONS

    def tallies_columns(self, load: FusedLoad) -> bool:
        """Return whether a partial result keeps a position or a count for each column."""
        if self.op in ("max", "min"):
            return self.skip_nan or self.index_dtype is not None
        return self.skip_nan and (self.op in ("mean", *MOMENTS) or self.marks_empty(load))

    def is_scaled(self, load: FusedLoad) -> bool:
        """Return whether a partial result is a mantissa and an exponent."""
        return self.op == "prod" and load.wide.is_float

    def max_vector(self, load: FusedLoad) -> int:
        """Return the most columns per thread. Half as many fit if each takes two registers."""
        if self.op in _PARTS:
            return tuning.STATISTIC_VECTOR_ELEMENTS
        wider = load.wide.size > opmath_dtype(load.data.dtype).size
        doubled = self.tallies_columns(load) or self.op == "prod" or wider
        return tuning.VECTOR_ELEMENTS // (2 if doubled else 1)

    def carry_dtype(self, load: FusedLoad) -> DType:
        """Return the dtype in which `carries.cuh` joins the results of tiles."""
        # Tiles are few, so float64 is free, and keeps long sums and exponents exact.
        exact = self.is_scaled(load) or (load.result is FLOAT32 and self.op not in ("max", "min"))
        return FLOAT64 if exact else wrapping_dtype(load.wide, self.op)

    def tile_dtype(self, load: FusedLoad) -> DType:
        """Return the dtype in which a tile's results are stored. An exponent must stay exact."""
        return FLOAT64 if self.is_scaled(load) else wrapping_dtype(load.wide, self.op)

    def partial_bytes(self, load: FusedLoad, vector: int, dtype: DType, index: DType) -> int:
        """Return an upper bound on `sizeof(Partial<dtype>)`."""
        numbers = vector * (2 if self.is_scaled(load) else _PARTS.get(self.op, 1))
        tallies = vector if self.tallies_columns(load) else 1
        alignment = max(dtype.size, index.size)
        return round_up(numbers * dtype.size, alignment) + round_up(tallies * index.size, alignment)

    def settings(
        self, load: FusedLoad, layout: Layout, id_dtype: DType, index: DType
    ) -> dict[str, Any]:
        """Return the settings that all the kernels of a reduction share."""

        def stored(dtype: DType) -> DType:
            """Keep an integer signed only for a comparison, or if it must be sign-extended."""
            wraps = dtype.size >= load.result.size and not load.result.is_float
            return wrapping_dtype(dtype, self.op) if wraps else dtype

        return {
            "op": self.op,
            "value": stored(load.data.dtype),
            "weight": stored((load.weights or load.data).dtype),
            "result": stored(load.result),
            "wide": wrapping_dtype(load.wide, self.op),
            "id": id_dtype,
            "index": index,
            "position": self.index_dtype or index,
            "row_index": load.row_indices.dtype if load.row_indices else INT32,
            "positions": self.index_dtype is not None,
            "offsets": self.order == "offsets",
            "gathered": load.row_indices is not None,
            "skip_nan": self.skip_nan,
            "marks_empty": self.marks_empty(load),
            "counts": load.counts,
            "tests_nonzero": load.tests_nonzero,
            "accumulate": load.accumulate is not None,
            "num_weights": load.num_weights(layout.vector),
            "vector": layout.vector,
            "split": load.splits_vectors(layout),
            "threads": layout.threads,
        }

    def sizes(self, load: FusedLoad, layout: Layout) -> dict[str, Any]:
        """Return the sizes in `ReduceArgs`, and those of a `StridedAccumulate`."""
        sizes: dict[str, Any] = {**layout.sizes, **load.head_sizes, "row_stride": load.width}
        sizes |= {"num_rows": load.num_rows, "data_rows": load.data.shape[0], "fill": self.fill}
        sizes |= {"num_segments": self.num_segments, "correction": self.correction}
        if load.accumulate:
            sizes |= load.accumulate._asdict() | {"axes": pack_axes(load.accumulate.axes)}
        return sizes
