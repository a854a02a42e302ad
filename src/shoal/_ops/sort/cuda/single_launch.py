"""The sorts that take one launch and no workspace: `network.cuh`, `block.cuh`, `counting.cuh`."""

from shoal._core.algorithm import DeviceProps
from shoal._core.sizes import ceil_div, next_power_of_2, round_up
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.slices import RANKER_BYTES, STATIC_BYTES, Slices, Stage, blocks_per_sm
from shoal._runtime.cuda.module import STAGING_SLACK, WARP, Module
from shoal._runtime.cuda.queue import Kernel, Launch

_NETWORK = Module(__file__, "network.cuh")
_BLOCK = Module(__file__, "block.cuh")
_COUNTING = Module(__file__, "counting.cuh")


def network_sort(props: DeviceProps, slices: Slices, first: int, end: int) -> Stage:
    """Return the bitonic network that writes the ranks [first, end) of each slice."""
    padded, threads = max(next_power_of_2(slices.length), 2), tuning.NETWORK_THREADS
    # A selection keeps one more than it writes, so that it can see a tie at the boundary.
    selected = max(next_power_of_2(end + 1), tuning.NETWORK_MIN_SELECTED)
    if selected >= padded or selected > tuning.NETWORK_SELECT_ITEMS:
        selected = 0
    min_items = tuning.NETWORK_SELECT_ITEMS if selected else tuning.NETWORK_ITEMS
    items = max(min(padded, min_items), padded // WARP)
    registers = 2 * items + tuning.NETWORK_SPARE_REGISTERS
    occupancy = blocks_per_sm(props, threads, registers, threads * items * (slices.dtype.size + 4))
    settings = slices.settings(
        threads=threads, items=items, blocks_per_sm=occupancy, selected=selected
    )
    tile_slices = threads * items // padded
    results = tile_slices * (end - first)
    shared_bytes = tile_slices * slices.length * slices.dtype.size + 4 * (results + results // WARP)
    num_slices, index_bits = slices.num_slices, padded.bit_length() - 1
    sizes = slices.sizes(num_slices=num_slices, index_bits=index_bits, first=first, end=end)
    kernel, blocks = Kernel(_NETWORK, "network_sort", settings), ceil_div(num_slices, tile_slices)
    launch = Launch(kernel, blocks, sizes, {}, shared_bytes + STAGING_SLACK)
    return Stage("network_select" if selected else "network", [launch])


def block_sort(props: DeviceProps, slices: Slices) -> Stage | None:
    """Return the block radix sort, or None if a slice does not fit in shared memory."""
    for threads, items in tuning.BLOCK_SHAPES:
        exchanged = max(4 * items, RANKER_BYTES)
        shared_bytes = threads * (items * slices.dtype.size + exchanged) + STAGING_SLACK
        fits = shared_bytes + STATIC_BYTES <= props.shared_bytes
        if fits and slices.length <= threads * items:
            registers = 2 * items + tuning.BLOCK_SPARE_REGISTERS
            occupancy = blocks_per_sm(props, threads, registers, shared_bytes)
            settings = slices.settings(threads=threads, items=items, blocks_per_sm=occupancy)
            kernel, blocks = Kernel(_BLOCK, "block_sort", settings), slices.num_slices
            launch = Launch(kernel, blocks, slices.sizes(num_slices=blocks), {}, shared_bytes)
            return Stage("block_radix", [launch])
    return None


def counting_sort(props: DeviceProps, ids: Slices, limit: int) -> Stage | None:
    """Return the counting sort of one slice of ids, or None if one block cannot count them all."""
    threads, shared_bytes = tuning.COUNTING_THREADS, 4 * (limit + 2)  # with a spare bin
    if not 0 < ids.length <= min(tuning.COUNTING_LENGTH, threads * props.multiprocessors):
        return None
    if shared_bytes + STATIC_BYTES > props.shared_bytes:
        return None
    tile = round_up(ceil_div(ids.length, props.multiprocessors), WARP)
    settings = ids.settings(threads=threads, items=tuning.COUNTING_ITEMS)
    kernel, blocks = Kernel(_COUNTING, "counting_sort", settings), ceil_div(ids.length, tile)
    sizes = {"length": ids.length, "limit": limit, "tile_length": tile}
    return Stage("counting_sort", [Launch(kernel, blocks, sizes, {}, shared_bytes)])
