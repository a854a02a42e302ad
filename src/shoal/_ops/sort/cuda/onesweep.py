"""The launches of `onesweep.cuh`, the radix sort of slices of any length."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.slices import (
    DIGIT_BITS,
    DIGITS,
    RANKER_BYTES_PER_THREAD,
    Slices,
    blocks_per_sm,
)
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "onesweep.cuh")
_STATIC_BYTES = 4096  # an upper bound on the kernel's static shared memory
_TICKETS_BYTES = 64


class _Settings(NamedTuple):
    value: DType
    payload: DType
    out_index: DType
    index_: DType
    writes_indices: bool
    sorts_ids: bool
    fused: bool
    threads: int
    items: int
    blocks_per_sm: int
    look_back_tiles: int = tuning.LOOK_BACK_TILES


class Onesweep:
    """A `Sorter` with a launch per pass, or one for all passes if each tile can have its own SM.

    Parameters
    ----------
    limit : int, optional
        Sort ids: any outside [0, limit) becomes `limit`, so only the bits of `limit` need passes.
        The sorted values have the dtype `counter_dtype(length, limit)`.
    device_length : int, optional
        The workspace offset of an int64 that holds the true length of the single slice.
    """

    name = "onesweep"

    def __init__(
        self,
        props: DeviceProps,
        arena: Arena,
        slices: Slices,
        limit: int | None = None,
        device_length: int | None = None,
    ) -> None:
        num_slices = slices.num_slices
        index, count = counter_dtype(slices.length, limit or 0), num_slices * slices.length
        element = slices.dtype if limit is None else index
        bits = 8 * element.size if limit is None else max(limit.bit_length(), 1)
        passes = next(n for n in range(1, element.size + 1) if bits <= n * DIGIT_BITS)
        fused, threads, items, shared_bytes, occupancy = _choose_tile(props, slices, element)
        switches = slices.writes_indices, limit is not None, fused
        settings = _Settings(*slices.dtypes, index, *switches, threads, items, occupancy)
        tiles = ceil_div(slices.length, threads * items)
        max_blocks = tuning.HISTOGRAM_BLOCKS_PER_SM * props.multiprocessors
        max_parts = tuning.FUSED_HISTOGRAM_BLOCKS if fused else ceil_div(max_blocks, num_slices)
        parts = min(tiles, max_parts)
        copies = parts if fused else 1
        sizes = slices.sizes(limit=limit or 0, passes=passes, digit_bits=ceil_div(bits, passes))
        sizes |= {"tiles": tiles, "parts": parts, "writes_values": slices.writes_values}

        moved = count if passes > 1 else 0
        # Passes alternate between two buffers, so unwanted values still need room.
        self._own_values = None if slices.writes_values else arena.take(moved * element.size)
        offsets = {
            "spare_values": arena.take(moved * element.size),
            "spare_payloads": arena.take(moved * slices.writes_indices * slices.payload.size),
            "status": arena.take(2 * num_slices * tiles * DIGITS * index.size),
            "tickets": arena.take(num_slices * _TICKETS_BYTES),
            "histogram": arena.take(num_slices * copies * passes * DIGITS * index.size),
            "active_passes": arena.take(num_slices * copies * 4),
        } | ({} if device_length is None else {"device_length": device_length})
        self._cleared = None if fused else (offsets["histogram"], arena.size - offsets["histogram"])
        counting, sorting = (Kernel(_MODULE, n, settings) for n in ("count_digits", "sort_pass"))
        histogram = Launch(counting, num_slices * parts, sizes, offsets)
        sweep = Launch(sorting, num_slices * tiles, sizes, offsets, shared_bytes)
        self._launches = [histogram, *[sweep] * (1 if fused else passes)] if count else []

    def run(
        self, queue: Queue, workspace: int, x: int, values: int, indices: int, **optional: int
    ) -> None:
        if self._own_values is not None:
            values = workspace + self._own_values
        if self._cleared:
            queue.clear(workspace + self._cleared[0], self._cleared[1])
        operands = {"x": x, "values": values, "indices": indices, **optional}
        for launch in self._launches:
            queue.launch(launch, workspace, operands)


def _choose_tile(
    props: DeviceProps, slices: Slices, element: DType
) -> tuple[bool, int, int, int, int]:
    """Return `(fused, threads, items, shared_bytes, blocks_per_sm)`."""
    entry_bytes = element.size + slices.writes_indices * slices.payload.size
    room = (props.shared_bytes - _STATIC_BYTES) // entry_bytes
    for threads, items in tuning.FUSED_TILES:
        blocks = slices.num_slices * ceil_div(slices.length, threads * items)
        if fused := threads * items <= room and blocks <= props.multiprocessors:
            break
    else:
        many = slices.num_slices * slices.length >= tuning.SWEEP_LARGE_COUNT
        large = many and slices.length >= tuning.SWEEP_LARGE_LENGTH and element.size >= 4
        threads = tuning.SWEEP_LARGE_THREADS if large else tuning.SWEEP_THREADS
        fused, items = False, min(room // threads, tuning.SWEEP_ITEMS)
    shared_bytes = threads * max(items * entry_bytes, RANKER_BYTES_PER_THREAD)
    # An item needs one register for its rank, and more for its key, which its payload then reuses.
    item_registers = 1 + ceil_div(max(element.size, slices.payload.size), 4)
    registers = items * item_registers + tuning.SWEEP_SPARE_REGISTERS
    occupancy = blocks_per_sm(props, threads, registers, shared_bytes)
    return fused, threads, items, shared_bytes, occupancy
