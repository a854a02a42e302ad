"""The CPU kernel that finds each tile, and calls on it the kernels that know the types."""

from collections.abc import Callable
from typing import Any

from numba import types

from shoal._core.dtypes import INT64
from shoal._ops.scatter.cpu.records import PLACES, ROWS, Axis, Steps, Walk
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import call, minimum
from shoal._runtime.cpu.lib.pointers import intrinsic


def _reader(record: Any) -> Callable[..., Any]:
    """A function from an address to the named tuple of int64s that lies there."""
    result = types.NamedUniTuple(types.int64, len(record._fields), record)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.inttoptr(args[0], context.get_value_type(result).as_pointer())
        return builder.load(address, align=INT64.size)

    @intrinsic
    def read(typing: Any, address: Any) -> Any:
        return result(types.int64), emit

    return read


axis_at, steps_at, walk_at = _reader(Axis), _reader(Steps), _reader(Walk)
_AXIS_BYTES = len(Axis._fields) * INT64.size


def walk_tiles(staged: bool) -> Source:
    """Visit the range [first, last) of what the `Walk` at `record` shares out.

    If `staged`, the visit is to a copy of the tile's cells in `scratch`. That is made from the
    initial table, which lies `shift` bytes after the one that is written.
    """

    @no_unroll
    @kernel()
    def run(
        first: int,
        last: int,
        table: int,
        index: int,
        listed: int,
        scratch: int,
        record: int,
        shift: int,
    ) -> None:
        walk = walk_at(record)
        line = axis_at(walk.line)
        low, high, length, start, stop = 0, walk.extent, line.size, 0, walk.tiles
        if walk.shared == PLACES:
            low, high = first, last
        elif walk.shared == ROWS:
            length = last - first
            index += first * line.indices
            listed += first * line.listed
        else:
            start, stop = stop * first // walk.tasks, stop * last // walk.tasks
            scratch += first * walk.slot_bytes
        for tile in range(start, stop):
            cells, places, values, rest, columns = table, index, listed, tile, 0
            for at in range(walk.rank - 1, -1, -1):
                axis = axis_at(walk.grid + at * _AXIS_BYTES)
                position = rest
                if at:
                    rest //= axis.size
                    position -= rest * axis.size
                cells += position * axis.table
                places += position * axis.indices
                values += position * axis.listed
                if at == walk.split:
                    columns = minimum(walk.width, walk.columns - position * walk.width)
            loops = (columns, length) if walk.along else (length, columns)

            visited, end, counts = cells, high, scratch + walk.counts
            if staged:
                swept = (0, columns, high) if walk.by_lines else (low, high, columns)
                if walk.label:
                    hashing = scratch + walk.labels, scratch + walk.cells, scratch + walk.buckets
                    end = call(walk.label, (places, hashing, loops, high, record))
                    places, swept = hashing[0], (0, end, columns)
                copy = cells + shift, cells, scratch, counts, scratch + walk.cells, swept, record
                call(walk.open, copy)
                visited = scratch
            operands = visited, places, values, counts, loops, low, end, walk.visited_steps
            if walk.reset:
                call(walk.reset, operands)
            call(walk.visit, operands)
            if staged:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
                if walk.close:
                    call(walk.close, copy)

    return run
