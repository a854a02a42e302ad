"""Launches `network.cuh` and `block.cuh`: sorts of rows that stay in shared memory."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import DType
from shoal._core.sizes import ceil_div, next_power_of_2
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.slices import Slices
from shoal._runtime.cuda.module import STAGING_SLACK, WARP, Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_NETWORK, _BLOCK = Module(__file__, "network.cuh"), Module(__file__, "block.cuh")
_REGISTERS, _RESIDENT_THREADS = 2**16, 1024  # what every multiprocessor has room for
FIXED_SHARED_BYTES = 1024  # at least what a kernel declares itself
RANKER_BYTES_PER_THREAD = 64


class _Settings(NamedTuple):
    value: DType
    label: DType
    position: DType
    threads: int
    items: int
    resident_blocks: int
    settling_rounds: int = 0
    selected: int = 0


class ResidentSort:
    def __init__(self, name: str, launch: Launch) -> None:
        self.name, self._launch = name, launch

    def run(
        self, queue: Queue, workspace: int, x: int, values: int, positions: int, **optional: int
    ) -> None:
        operands = {"x": x, "values": values, "positions": positions, **optional}
        queue.launch(self._launch, workspace, operands)


def network_sort(props: DeviceProps, rows: Slices, first: int, end: int) -> ResidentSort:
    """Writes the range [first, end) of each sorted row."""
    padded, threads = max(next_power_of_2(rows.length), 2), tuning.NETWORK_THREADS
    selected = max(next_power_of_2(end + 1), tuning.LEAST_SELECTED)
    if selected >= padded or selected > tuning.SELECTING_ITEMS:
        selected = 0
    least_items = tuning.SELECTING_ITEMS if selected else tuning.NETWORK_ITEMS
    items = max(min(padded, least_items), padded // WARP)
    types = rows.dtype, rows.label, rows.position
    most_shared_bytes = threads * items * (rows.dtype.size + 4)
    registers = 2 * items + tuning.NETWORK_SPARE_REGISTERS
    resident = resident_blocks(props, threads, registers, most_shared_bytes)
    settings = _Settings(*types, threads, items, resident, tuning.SETTLING_ROUNDS, selected)
    tile_rows = threads * items // padded
    results = tile_rows * (end - first)
    shared_bytes = tile_rows * rows.length * rows.dtype.size + 4 * (results + results // WARP)
    sizes = _sizes(rows) | {"position_bits": padded.bit_length() - 1, "first": first, "end": end}
    kernel, blocks = Kernel(_NETWORK, "sort_rows", settings), ceil_div(rows.batch, tile_rows)
    return ResidentSort(
        "network" + "_select" * bool(selected),
        Launch(kernel, blocks, sizes, {}, shared_bytes + STAGING_SLACK),
    )


def block_sort(props: DeviceProps, rows: Slices) -> ResidentSort | None:
    """None if a row does not fit."""
    for threads, items in tuning.BLOCK_SHAPES:
        exchanged = max(4 * items, RANKER_BYTES_PER_THREAD)
        shared_bytes = threads * (items * rows.dtype.size + exchanged) + STAGING_SLACK
        fits = shared_bytes + FIXED_SHARED_BYTES <= props.shared_bytes
        if fits and rows.length <= threads * items:
            resident = resident_blocks(
                props, threads, 2 * items + tuning.BLOCK_SPARE_REGISTERS, shared_bytes
            )
            settings = _Settings(rows.dtype, rows.label, rows.position, threads, items, resident)
            kernel = Kernel(_BLOCK, "sort_rows", settings)
            launch = Launch(kernel, rows.batch, _sizes(rows), {}, shared_bytes)
            return ResidentSort("block_radix", launch)
    return None


def resident_blocks(props: DeviceProps, threads: int, registers: int, shared_bytes: int) -> int:
    """How many blocks share a multiprocessor if each thread has at least `registers`."""
    by_registers = _REGISTERS // (threads * registers)
    by_memory = props.shared_bytes // (shared_bytes + FIXED_SHARED_BYTES)
    return max(min(by_registers, by_memory, _RESIDENT_THREADS // threads), 1)


def _sizes(rows: Slices) -> dict[str, int]:
    return {"batch": rows.batch, "length": rows.length, "descending": rows.descending}
