"""Launches `onesweep.cuh`: the radix sort of rows of any length."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.resident import RANKER_BYTES_PER_THREAD, resident_blocks
from shoal._ops.sort.cuda.slices import DIGIT_BITS, DIGITS, Slices
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "onesweep.cuh")
_FIXED_BYTES = 4096  # at least the shared memory that the kernel declares itself
_TURNS_BYTES = 64


class _Settings(NamedTuple):
    value: DType
    label: DType
    position: DType
    index_: DType
    positions: bool
    limited: bool
    fused: bool
    threads: int
    items: int
    resident_blocks: int
    window: int


class Onesweep:
    """A `Sorter`. It takes two launches if every tile can have a multiprocessor of its own.

    Args:
        limit: The rows hold ids, and only the bits of those below it are sorted. Any other id
            becomes `limit`. The sorted values have the type `counter_dtype(length, limit)`.
        shortened: Where in the workspace an int64 gives the true length of the one row.
    """

    name = "onesweep"

    def __init__(
        self,
        props: DeviceProps,
        arena: Arena,
        rows: Slices,
        limit: int | None = None,
        shortened: int | None = None,
    ) -> None:
        index, count = counter_dtype(rows.length, limit or 0), rows.batch * rows.length
        element = rows.dtype if limit is None else index
        bits = 8 * element.size if limit is None else max(limit.bit_length(), 1)
        passes = next(n for n in range(1, element.size + 1) if bits <= n * DIGIT_BITS)
        fused, threads, items, shared_bytes, resident = _tile(props, rows, element)
        settings = _Settings(
            *(rows.dtype, rows.label, rows.position, index, rows.positions, limit is not None),
            *(fused, threads, items, resident, tuning.LOOK_BACK_TILES),
        )
        tiles = ceil_div(rows.length, threads * items)
        busy = tuning.COUNTING_BLOCKS_PER_MULTIPROCESSOR * props.multiprocessors
        parts = min(tiles, tuning.FUSED_COUNTING_BLOCKS if fused else ceil_div(busy, rows.batch))
        copies = parts if fused else 1
        sizes = {"length": rows.length, "descending": rows.descending, "limit": limit or 0}
        sizes |= {"passes": passes, "digit_bits": ceil_div(bits, passes)}
        sizes |= {"tiles": tiles, "parts": parts, "keeps_values": rows.values}

        moved = count if passes > 1 else 0
        self._own_values = None if rows.values else arena.take(moved * element.size)
        places = {
            "spare_values": arena.take(moved * element.size),
            "spare_labels": arena.take(moved * rows.positions * rows.label.size),
            "progress": arena.take(2 * rows.batch * tiles * DIGITS * index.size),
            "turns": arena.take(rows.batch * _TURNS_BYTES),
            "totals": arena.take(rows.batch * copies * passes * DIGITS * index.size),
            "live_passes": arena.take(rows.batch * copies * 4),
        } | ({} if shortened is None else {"shortened": shortened})
        self._cleared = None if fused else (places["totals"], arena.size - places["totals"])
        counting, moving = (Kernel(_MODULE, n, settings) for n in ("count_digits", "sort_step"))
        step = Launch(moving, rows.batch * tiles, sizes, places, shared_bytes)
        first = Launch(counting, rows.batch * parts, sizes, places)
        self._launches = [first, *[step] * (1 if fused else passes)] if count else []

    def run(
        self, queue: Queue, workspace: int, x: int, values: int, positions: int, **optional: int
    ) -> None:
        if self._own_values is not None:
            values = workspace + self._own_values
        if self._cleared:
            queue.clear(workspace + self._cleared[0], self._cleared[1])
        operands = {"x": x, "values": values, "positions": positions, **optional}
        for launch in self._launches:
            queue.launch(launch, workspace, operands)


def _tile(props: DeviceProps, rows: Slices, element: DType) -> tuple[bool, int, int, int, int]:
    """Whether steps are fused, threads, keys for each, shared memory, and resident blocks."""
    entry_bytes = element.size + rows.positions * rows.label.size
    room = (props.shared_bytes - _FIXED_BYTES) // entry_bytes
    for threads, items in tuning.FUSED_TILES:
        blocks = rows.batch * ceil_div(rows.length, threads * items)
        if fused := threads * items <= room and blocks <= props.multiprocessors:
            break
    else:
        many = rows.batch * rows.length >= tuning.SWEEP_LARGE_COUNT
        large = many and rows.length >= tuning.SWEEP_LARGE_LENGTH and element.size >= 4
        threads = tuning.SWEEP_MOST_THREADS if large else tuning.SWEEP_THREADS
        fused, items = False, min(room // threads, tuning.SWEEP_ITEMS)
    shared_bytes = threads * max(items * entry_bytes, RANKER_BYTES_PER_THREAD)
    # An element, and later its label, takes registers beside the one for its place.
    words = 1 + ceil_div(max(element.size, rows.label.size), 4)
    registers = items * words + tuning.SWEEP_SPARE_REGISTERS
    resident = resident_blocks(props, threads, registers, shared_bytes)
    return fused, threads, items, shared_bytes, resident
