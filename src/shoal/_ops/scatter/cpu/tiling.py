"""Cuts a CPU gather or scatter into tiles, and defines the records that describe them to kernels.

A tile is a group of neighboring slices, its *columns*, at their full length. No two tiles share an
element of the target, and either loop order applies an element's updates in sequence. So the result
depends neither on the tiling nor on the number of threads.
"""

from math import prod
from typing import Literal, NamedTuple

from shoal._core.arrays import Spec, coalesce_axes
from shoal._core.dtypes import DType
from shoal._core.sizes import ceil_div, next_power_of_2, round_up
from shoal._ops.scatter.cpu import tuning
from shoal._ops.segment.op import Op
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES

# The inner loop runs along a slice, across the columns, or across them as vectors with one index.
Order = Literal["along", "across", "rows"]
# Threads take whole tiles, or they split each tile by the value or by the position of its indices.
BY_TILE, BY_INDEX, BY_POSITION = range(3)


class Axis(NamedTuple):
    """The size of an axis, and each operand's stride along it."""

    size: int
    target: int
    indices: int
    values: int


class Strides(NamedTuple):
    """The strides, in elements, of a tile's outer and inner loop."""

    indexed: int  # the target's stride that an index is multiplied by
    target_outer: int
    index_outer: int
    values_outer: int
    target_inner: int
    index_inner: int
    values_inner: int
    next_slice: int  # the offset of the slice to prefetch


class Job(NamedTuple):
    """Everything that `run_tiles` needs besides the operands. It reads this from memory."""

    partition: int  # BY_TILE, BY_INDEX or BY_POSITION
    tiles: int
    tasks: int
    buffer_bytes: int  # the size of each task's staging buffer
    dim_size: int
    along: int  # the address of the indexed `Axis`, with strides in bytes
    grid: int  # the address of `rank` more, which number the tiles
    rank: int
    split: int
    width: int
    columns: int
    inner_is_along: int
    slice_major: int
    strides: int  # the address of the operands' `Strides`
    applied_strides: int  # the address of the `Strides` for `reset` and `apply`
    # Offsets into a staging buffer, which starts with the accumulators.
    counts: int = 0
    labels: int = 0
    offsets: int = 0
    buckets: int = 0
    # The addresses of the kernels, in the order in which they run. 0 skips one.
    label: int = 0
    copy_in: int = 0
    reset: int = 0
    apply: int = 0
    copy_out: int = 0


class Variant(NamedTuple):
    """The compile-time parameters of the kernels in `kernels/apply.py`."""

    # Copy an element to the values, set it to the identity of `op`, or reduce a value into it.
    action: Literal["gather", "reset", "reduce"]
    op: Op
    value: DType
    accumulator: DType
    indices: DType
    counter: DType | None = None  # the dtype of a mean's counts, or of a product's exponents


class Tiling(NamedTuple):
    """The division of the slices into tiles, and the order of the two loops over a tile."""

    axes: tuple[Axis, ...]  # the axes that number the slices, coarsest first
    split: int  # the one of them that is cut into tiles
    width: int  # the number of columns in a tile
    along: Axis  # the indexed axis, with the size that `index` has on it
    dim_size: int  # the target's size on that axis
    order: Order
    filters: bool = False  # whether even narrow rows are filtered, so that threads can split a tile

    @property
    def columns(self) -> Axis:
        return self.axes[self.split]

    @property
    def grid(self) -> list[Axis]:
        """The axes that number the tiles."""
        size, *steps = self.columns
        cut = Axis(ceil_div(size, self.width), *(step * self.width for step in steps))
        return [*self.axes[: self.split], cut, *self.axes[self.split + 1 :]]

    @property
    def tiles(self) -> int:
        return prod(axis.size for axis in self.grid)

    @property
    def slice_major(self) -> bool:
        """Whether a tile of the target is laid out one slice after another."""
        finer = self.columns.size == 1 or abs(self.along.target) <= abs(self.columns.target)
        return finer and self.order != "rows"

    @property
    def is_serial(self) -> bool:
        """Whether the job is too small for threads, so that no tile is cut for their sake."""
        return prod(axis.size for axis in (self.along, *self.axes)) <= tuning.MAX_SERIAL_UPDATES

    @property
    def shares_indices(self) -> bool:
        """Whether the slices are contiguous, have the same indices, and are best taken together."""
        if self.order != "along" or self.columns.indices or self.along[1:] != (1, 1, 1):
            return False
        many = self.columns.size >= tuning.MIN_TILES * tuning.SHARING_SLICES
        few = self.is_serial and self.columns.size > 1
        return (many or few) and 0 < self.dim_size <= tuning.MAX_SHARING_DIM_SIZE

    @property
    def strides(self) -> Strides:
        along, columns = self.along._replace(target=0), self.columns
        outer, inner = (columns, along) if self.order == "along" else (along, columns)
        return Strides(self.along.target, *outer[1:], *inner[1:], outer.target)

    def staged_strides(self, hashed: bool) -> Strides:
        """Return the strides with a tile's copy as the target, and any labels as the index."""
        # A copy is in the cache already, and prefetching past it would disturb another thread's.
        strides, along = self.strides._replace(next_slice=0), self.order == "along"
        if hashed and self.order == "rows":
            return strides._replace(indexed=self.width, index_outer=1)
        if hashed:
            strides = strides._replace(index_outer=self.along.size if along else self.width)
            return strides._replace(indexed=1, target_outer=0, target_inner=0, index_inner=1)
        indexed, step = (1, self.dim_size) if self.slice_major else (self.width, 1)
        across_columns = "target_outer" if along else "target_inner"
        return strides._replace(indexed=indexed, **{across_columns: step})

    def sized(self, element_bytes: int, hashed: bool = False, gathers: bool = False) -> "Tiling":
        """Choose the width. A tile works on all its elements, or if `hashed` the indexed ones."""
        length, size = self.along.size, self.columns.size
        column_bytes = (length if hashed else self.dim_size) * element_bytes
        width = tuning.TILE_TARGET_BYTES // max(column_bytes, 1)
        if self.order == "rows":
            split = hashed or (not gathers and self.dim_size < tuning.MIN_SPLIT_DIM_SIZE)
            least = (tuning.MIN_SPLIT_ROW_BYTES if split else tuning.MIN_ROW_BYTES) // element_bytes
        elif self.order == "across" or not self.slice_major:
            least = tuning.MIN_COLUMNS
        else:
            least = tuning.SHARING_SLICES if self.shares_indices else 1
            width = min(width, tuning.TILE_ELEMENTS // length)
        if hashed and self.order != "rows":
            width = tuning.TILE_ELEMENTS // length
        width = min(width, tuning.MAX_COLUMNS)
        others = prod(axis.size for axis in self.axes) // size
        if length * width > tuning.TILE_ELEMENTS and not self.is_serial:
            width = min(width, size // ceil_div(tuning.MIN_TILES, others))
        pieces = ceil_div(size, max(width, least))
        pieces = next_power_of_2(pieces) if pieces < tuning.MIN_TILES else pieces
        unit = min(least, tuning.MIN_COLUMNS // 2)
        return self._replace(width=min(round_up(ceil_div(size, pieces), unit), size))


def plan_tiling(axis: int, target: Spec, index: Spec, values: Spec) -> Tiling:
    """Return tiles of one column, with the shortest strides in the inner loop.

    `index` must not be empty.
    """
    specs = target, index, values

    def distances(axis: Axis) -> list[int]:
        return [abs(step) * spec.dtype.size for step, spec in zip(axis[1:], specs, strict=True)]

    def traffic(axis: Axis) -> int:
        """Return the bytes of `index` and `values` that one step along `axis` fetches."""
        return sum(min(distance, CACHE_LINE_BYTES) for distance in distances(axis)[1:])

    others = list(map(Axis, index.shape, *(spec.full_strides for spec in specs)))
    along = others.pop(axis)
    ordered = sorted(others, key=lambda axis: -sum(distances(axis)))
    merged = coalesce_axes(*zip(*ordered, strict=True)) if ordered else []
    axes = tuple(map(Axis._make, merged)) or (Axis(1, 0, 0, 0),)

    enough = ceil_div(tuning.MIN_TILE_ELEMENTS, along.size)
    split = max(range(len(axes)), key=lambda at: (min(axes[at].size, enough), at))
    columns = axes[split]
    # If each step along a slice starts a new cache line, those are evicted before the next slice.
    pairs = zip(distances(columns)[1:], distances(along)[1:], strict=True)
    leaps = any(short < CACHE_LINE_BYTES <= long for short, long in pairs)
    order: Order = "along"
    if columns[1:] == (1, 0, 1):
        order = "rows"
    elif columns.size > 1 and (along.size == 1 or leaps or traffic(columns) < traffic(along)):
        order = "across"
    return Tiling(axes, split, 1, along, target.shape[axis], order)
