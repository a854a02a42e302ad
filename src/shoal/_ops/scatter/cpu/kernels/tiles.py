"""The CPU kernel that loops over tiles. It knows no dtype, and calls typed kernels by address.

A direct job applies each tile to the target. A staged job first copies the tile of the target to a
buffer, applies the tile there, and copies the buffer back.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types

from shoal._core.dtypes import INT64
from shoal._ops.scatter.cpu.tiling import BY_INDEX, BY_POSITION, Axis, Job, Strides
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import minimum
from shoal._runtime.cpu.lib.memory import call
from shoal._runtime.cpu.lib.pointers import Pointer, intrinsic


class Tile(NamedTuple):
    """The arguments of a job's `reset` and `apply` kernels."""

    target: Pointer
    indices: Pointer
    values: Pointer
    counts: Pointer
    outer: int  # the trip counts of the two loops
    inner: int
    low: int  # indices outside [low, high) are skipped
    high: int
    strides: int  # the address of a `Strides`


def _reader(record: Any) -> Callable[..., Any]:
    """Return a kernel function that loads a `record`, a named tuple of int64s, from an address."""
    result = types.NamedUniTuple(types.int64, len(record._fields), record)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.inttoptr(args[0], context.get_value_type(result).as_pointer())
        return builder.load(address, align=INT64.size)

    @intrinsic
    def read(typing: Any, address: Any) -> Any:
        return result(types.int64), emit

    return read


axis_at, strides_at, job_at = _reader(Axis), _reader(Strides), _reader(Job)
_AXIS_BYTES = len(Axis._fields) * INT64.size


def run_tiles(staged: bool) -> Source:
    """Run the parts [first, last) of the `Job` at the address `record`.

    If `staged`, tiles are copied from the initial target, `shift` bytes after the one to write.
    """

    @no_unroll
    @kernel()
    def run(
        first: int,
        last: int,
        target: int,
        index: int,
        values: int,
        buffer: int,
        record: int,
        shift: int,
    ) -> None:
        job = job_at(record)
        along = axis_at(job.along)
        low, high, length, start, stop = 0, job.dim_size, along.size, 0, job.tiles
        if job.partition == BY_INDEX:
            low, high = first, last
        elif job.partition == BY_POSITION:
            length = last - first
            index += first * along.indices
            values += first * along.values
        else:
            start, stop = stop * first // job.tasks, stop * last // job.tasks
            buffer += first * job.buffer_bytes
        for tile in range(start, stop):
            # Unravel the tile's number into its address in each operand.
            tile_target, tile_index, tile_values, rest, columns = target, index, values, tile, 0
            for at in range(job.rank - 1, -1, -1):
                axis = axis_at(job.grid + at * _AXIS_BYTES)
                position = rest
                if at:
                    rest //= axis.size
                    position -= rest * axis.size
                tile_target += position * axis.target
                tile_index += position * axis.indices
                tile_values += position * axis.values
                if at == job.split:
                    columns = minimum(job.width, job.columns - position * job.width)
            loops = (columns, length) if job.inner_is_along else (length, columns)

            applied, end, counts = tile_target, high, buffer + job.counts
            if staged:
                runs = (0, columns, high) if job.slice_major else (low, high, columns)
                if job.label:
                    hashing = buffer + job.labels, buffer + job.offsets, buffer + job.buckets
                    end = call(job.label, (tile_index, hashing, loops, high, record))
                    tile_index, runs = hashing[0], (0, end, columns)
                staging = buffer, counts, buffer + job.offsets
                copy = tile_target + shift, tile_target, staging, runs, record
                call(job.copy_in, copy)
                applied = buffer
            args = applied, tile_index, tile_values, counts, loops, low, end, job.applied_strides
            if job.reset:
                call(job.reset, args)
            call(job.apply, args)
            if staged and job.copy_out:
                call(job.copy_out, copy)

    return run
