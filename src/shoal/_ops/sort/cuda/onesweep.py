"""Launches `onesweep.cuh`: the radix sort of rows of any length."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceFacts
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._cuda.module import Module
from shoal._cuda.queue import Kernel, Launch, Queue
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.resident import RANKER_BYTES_PER_THREAD, resident_blocks
from shoal._ops.sort.cuda.rows import DIGIT_BITS, DIGITS, Rows

_MODULE = Module(__file__, "onesweep.cuh")
_FIXED_BYTES = 4096  # at least the shared memory that the kernel declares itself


class _Settings(NamedTuple):
    value: DType
    label: DType
    position: DType
    index_: DType
    positions: bool
    limited: bool
    threads: int
    items: int
    resident_blocks: int
    window: int


class Onesweep:
    """A `Sorter`.

    Args:
        limit: The rows hold ids, and only the bits of those below it are sorted. Any other id
            becomes `limit`. The sorted values have the type `counter_dtype(length, limit)`.
        shortened: Where in the workspace an int64 gives the true length of the one row.
    """

    name = "onesweep"

    def __init__(
        self,
        facts: DeviceFacts,
        arena: Arena,
        rows: Rows,
        limit: int | None = None,
        shortened: int | None = None,
    ) -> None:
        index, count = counter_dtype(rows.length, limit or 0), rows.batch * rows.length
        element = rows.dtype if limit is None else index
        bits = 8 * element.size if limit is None else max(limit.bit_length(), 1)
        passes = ceil_div(bits, DIGIT_BITS)
        threads, items, shared_bytes, resident = _tile(facts, rows, element)
        settings = _Settings(
            *(rows.dtype, rows.label, rows.position, index, rows.positions, limit is not None),
            *(threads, items, resident, tuning.LOOK_BACK_TILES),
        )
        tiles = ceil_div(rows.length, threads * items)
        sizes = {"length": rows.length, "descending": rows.descending, "limit": limit or 0}
        sizes |= {"passes": passes, "digit_bits": ceil_div(bits, passes)}
        sizes["keeps_values"] = rows.values

        moved = count if passes > 1 else 0
        self._own_values = None if rows.values else arena.take(moved * element.size)
        progress_bytes = rows.batch * tiles * DIGITS * index.size
        parts = {
            "spare_values": arena.take(moved * element.size),
            "spare_labels": arena.take(moved * rows.positions * rows.label.size),
            "live_passes": arena.take(rows.batch * 4),
            "next_progress": arena.take(progress_bytes),
            "progress": (first_cleared := arena.take(progress_bytes)),
            "totals": arena.take(rows.batch * passes * DIGITS * index.size),
            "tickets": arena.take(passes * 4),
        } | ({} if shortened is None else {"shortened": shortened})
        self._cleared = first_cleared, arena.size - first_cleared if count else 0

        def launch(name: str, blocks: int, shared_bytes: int = 0, step: int = 0) -> Launch:
            kernel, more = Kernel(_MODULE, name, settings), {"parts": blocks, "step": step}
            return Launch(kernel, rows.batch * blocks, sizes | more, parts, shared_bytes)

        busy = tuning.COUNTING_BLOCKS_PER_MULTIPROCESSOR * facts.multiprocessors
        self._launches = [launch("count_digits", min(tiles, ceil_div(busy, rows.batch)))]
        self._launches.append(launch("plan_passes", 1))
        for step in range(passes):
            self._launches.append(launch("sort_step", tiles, shared_bytes, step))
            parts["progress"], parts["next_progress"] = parts["next_progress"], parts["progress"]

    def run(
        self, queue: Queue, workspace: int, x: int, values: int, positions: int, labels: int = 0
    ) -> None:
        start, size = self._cleared
        if not size:
            return
        if self._own_values is not None:
            values = workspace + self._own_values
        operands = {"x": x, "values": values, "positions": positions, "labels": labels}
        queue.clear(workspace + start, size)
        for launch in self._launches:
            queue.launch(launch, workspace, operands)


def _tile(facts: DeviceFacts, rows: Rows, element: DType) -> tuple[int, int, int, int]:
    """Threads, keys for each, shared memory, and blocks to a multiprocessor."""
    many = rows.batch * rows.length >= tuning.SWEEP_LARGE_COUNT
    large = many and rows.length >= tuning.SWEEP_LARGE_LENGTH and element.size >= 4
    threads = tuning.SWEEP_MOST_THREADS if large else tuning.SWEEP_THREADS
    entry_bytes = element.size + rows.positions * rows.label.size
    items = min((facts.shared_bytes - _FIXED_BYTES) // (threads * entry_bytes), tuning.SWEEP_ITEMS)
    shared_bytes = threads * max(items * entry_bytes, RANKER_BYTES_PER_THREAD)
    # An element, and later its label, takes registers beside the one for its place.
    words = 1 + ceil_div(max(element.size, rows.label.size), 4)
    registers = items * words + tuning.SWEEP_SPARE_REGISTERS
    return threads, items, shared_bytes, resident_blocks(facts, threads, registers, shared_bytes)
