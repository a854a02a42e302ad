"""The launches of `onesweep.cuh`, the radix sort of slices of any length."""

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.buckets import Sweep, choose_buckets
from shoal._ops.sort.cuda.slices import DIGITS, RANKER_BYTES, Slices, Stage, blocks_per_sm
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch
from shoal._runtime.symbols import sym_min

_MODULE = Module(__file__, "onesweep.cuh")
_SWEEP_STATIC_BYTES = 4096  # an upper bound on the kernel's static shared memory
_TICKETS_BYTES = 64


def onesweep_sort(
    props: DeviceProps,
    arena: Arena,
    slices: Slices,
    limit: int | None,
    device_length: int | None,
    tries_buckets: bool = False,
) -> Stage:
    """Return a sort with a launch per pass, or one for all passes if each tile can have its own SM.

    With a `limit`, it sorts ids: any outside [0, limit) becomes `limit`, so only the bits of
    `limit` need passes. The sorted values then have the dtype `counter_dtype(length, limit)`.
    A single slice's true length may be an int64 at the workspace offset `device_length`.
    With `tries_buckets`, large inputs may take the shorter way of `buckets.py`.
    """
    num_slices = slices.num_slices
    index, count = counter_dtype(slices.length, limit or 0), num_slices * slices.length
    element = slices.dtype if limit is None else index
    bits = 8 * element.size if limit is None else max(limit.bit_length(), 1)
    passes = next(n for n in range(1, element.size + 1) if bits <= 8 * n)  # A digit is a byte.
    fused, threads, items, shared_bytes, occupancy = _choose_tile(props, slices, element)
    large = not fused and threads == tuning.SWEEP_LARGE_THREADS
    buckets = choose_buckets(props, slices) if tries_buckets and not fused else None
    loops = buckets is not None and bool(slices.length >= tuning.SWEEP_LOOP_LENGTH[element.size])
    settings = slices.settings(
        index=index,
        writes_indices=slices.writes_indices,
        sorts_ids=limit is not None,
        fused=fused,
        buckets=bool(buckets),
        loops=loops,
        writes_runs=large,
        threads=threads,
        items=items,
        blocks_per_sm=occupancy,
    )
    tiles = ceil_div(slices.length, threads * items)
    max_blocks = tuning.HISTOGRAM_BLOCKS_PER_SM * props.multiprocessors
    parts = min(tiles, tuning.FUSED_HISTOGRAM_BLOCKS if fused else ceil_div(max_blocks, num_slices))
    copies = parts if fused else 1
    sizes = slices.sizes(limit=limit or 0, passes=passes, digit_bits=ceil_div(bits, passes))
    sizes |= {"tiles": tiles, "parts": parts, "writes_values": slices.writes_values}

    moved = count if passes > 1 else 0
    # Passes alternate between two buffers, so unwanted values still need room.
    buffers = {} if slices.writes_values else {"values": arena.take(moved * element.size)}
    offsets = {
        "spare_values": arena.take(moved * element.size),
        "spare_payloads": arena.take(moved * slices.writes_indices * slices.payload.size),
        "status": arena.take(2 * num_slices * tiles * DIGITS * index.size),
        "tickets": arena.take(num_slices * _TICKETS_BYTES),
        "histogram": arena.take(num_slices * copies * passes * DIGITS * index.size),
        "active_passes": arena.take(num_slices * copies * 4),
    } | ({} if device_length is None else {"device_length": device_length})
    counting, sorting = (Kernel(_MODULE, name, settings) for name in ("count_digits", "sort_pass"))
    blocks = num_slices * tiles
    before: list[Launch] = []
    after: list[Launch] = []
    if buckets:
        offsets |= {"all_active": arena.take(4), "step_tickets": arena.take(4 * passes)}
        sizes["num_slices"] = num_slices
        resident = sym_min(blocks, occupancy * props.multiprocessors)
        blocks = resident if loops else blocks
        sweep = Sweep(settings, resident, sizes, offsets, shared_bytes)
        before, after = buckets.launches(props, arena, sweep)
    cleared = None if fused else (offsets["histogram"], arena.size - offsets["histogram"])
    histogram = Launch(counting, num_slices * parts, sizes, offsets)
    sweeps = [
        Launch(sorting, blocks, sizes | {"step": step}, offsets, shared_bytes)
        for step in range(1 if fused else passes)
    ]
    launches = [*before, histogram, *sweeps, *after] if count else []
    return Stage("buckets+onesweep" if buckets else "onesweep", launches, cleared, buffers)


def _choose_tile(
    props: DeviceProps, slices: Slices, element: DType
) -> tuple[bool, int, int, int, int]:
    """Return `(fused, threads, items, shared_bytes, blocks_per_sm)`."""
    entry_bytes = element.size + slices.writes_indices * slices.payload.size
    room = (props.shared_bytes - _SWEEP_STATIC_BYTES) // entry_bytes
    for threads, items in tuning.FUSED_TILES:
        blocks = slices.num_slices * ceil_div(slices.length, threads * items)
        if fused := threads * items <= room and blocks <= props.multiprocessors:
            break
    else:
        count = slices.num_slices * slices.length
        many = count >= tuning.SWEEP_LARGE_COUNT
        if element.size == 8 and not many:  # Large tiles also pay if each has its own SM.
            tile = tuning.SWEEP_LARGE_THREADS * tuning.SWEEP_ITEMS
            many = slices.num_slices * ceil_div(slices.length, tile) <= props.multiprocessors
        large = many and slices.length >= tuning.SWEEP_LARGE_LENGTH and element.size >= 4
        threads = tuning.SWEEP_LARGE_THREADS if large else tuning.SWEEP_THREADS
        fused, items = False, min(room // threads, tuning.SWEEP_ITEMS)
    shared_bytes = threads * max(items * entry_bytes, RANKER_BYTES)
    # An item needs one register for its rank, and more for its key, which its payload then reuses.
    item_registers = 1 + ceil_div(max(element.size, slices.payload.size), 4)
    registers = items * item_registers + tuning.SWEEP_SPARE_REGISTERS
    occupancy = blocks_per_sm(props, threads, registers, shared_bytes)
    return fused, threads, items, shared_bytes, occupancy
