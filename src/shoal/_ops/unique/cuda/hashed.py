"""The launches of `hashed.cuh`, which finds the distinct elements if they turn out to be few."""

from math import isqrt

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import UINT32
from shoal._core.sizes import Arena, ceil_div, next_power_of_2, prev_power_of_2, round_up
from shoal._ops.sort.cuda.onesweep import onesweep_sort
from shoal._ops.sort.cuda.slices import Slices
from shoal._ops.unique.cuda import tuning
from shoal._ops.unique.cuda.runs import grid_stride_blocks, output_sizes
from shoal._ops.unique.op import Unique
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "hashed.cuh")


class HashElements:
    """Write the outputs by way of a hash table, or give up.

    The int64 at the workspace offset `left_to_sort` becomes 0 on success, and otherwise the length.
    """

    name = "hash_table"

    def __init__(self, props: DeviceProps, arena: Arena, params: Unique, x: Spec) -> None:
        length, _ = params.items(x)
        slots = next_power_of_2(min(length // tuning.ELEMENTS_PER_SLOT, 4 << 8 * x.dtype.size))
        counters = "is_full", "repeats", "num_entries", "left_to_sort"
        offsets = {name: arena.take(8) for name in counters}
        key_bytes = max(x.dtype.size, 4)
        offsets["table"] = offsets["ranks"] = arena.take((slots + 2) * key_bytes)
        offsets["tags"] = arena.take((slots + 1 if params.first else 2) * UINT32.size)
        offsets["tallies"] = arena.take((slots + 1) * params.counts * UINT32.size)
        self._cleared = offsets["is_full"], arena.size - offsets["is_full"]
        self.left_to_sort = offsets["left_to_sort"]

        entries = Slices(1, slots + 1, x.dtype, False, UINT32, UINT32)
        self._sorter = onesweep_sort(props, arena, entries, None, offsets["num_entries"])
        for name in ("entry_values", "sorted_values"):
            offsets[name] = arena.take(entries.length * x.dtype.size)
        for name in ("entry_slots", "sorted_slots"):
            offsets[name] = arena.take(entries.length * UINT32.size)
        self._offsets, self._ranks_bytes = offsets, params.inverse * slots * UINT32.size

        threads, items, resident = tuning.HASH_SHAPE
        entry_bytes = key_bytes + 2 * UINT32.size
        room = prev_power_of_2((props.shared_bytes // resident - 1024) // entry_bytes)
        cached = min(tuning.CACHE_ENTRIES, room)
        settings = Settings(
            value=x.dtype,
            out_index=params.index_dtype,
            threads=threads,
            items=items,
            resident_blocks=resident,
            cache_bits=cached.bit_length() - 1,
            min_repeats=tuning.MIN_REPEATS,
        )
        tile = threads * items
        max_blocks = resident * props.multiprocessors
        block_length = round_up(ceil_div(length, max_blocks), tile)
        sizes = output_sizes(params, length)
        sizes |= {"slot_bits": slots.bit_length() - 1, "block_length": block_length}

        shared_bytes = {"insert_items": (cached + 2) * entry_bytes}

        def launches(**grids: int) -> list[Launch]:
            kernels = ((Kernel(_MODULE, name, settings), grid) for name, grid in grids.items())
            return [
                Launch(kernel, grid, sizes, offsets, shared_bytes.get(kernel.name, 0))
                for kernel, grid in kernels
                if grid
            ]

        # By the birthday bound, s samples from v equally likely values have s^2 / 2v repeats.
        max_values = slots * 5 // 8
        if not params.inverse:
            max_values = min(max_values, props.cache_bytes // tuning.CACHE_BYTES_PER_VALUE)
        self._before = launches(
            sample_items=ceil_div(isqrt(2 * max_values * tuning.MIN_REPEATS), threads),
            insert_items=ceil_div(length, block_length),
            compact_table=slots // tile + 1,
        )
        self._after = launches(
            write_outputs=grid_stride_blocks(props, max(slots, params.padded * params.size)),
            look_up_items=params.inverse * ceil_div(length, tile),
        )

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        queue.clear(workspace + self._cleared[0], self._cleared[1])
        for launch in self._before:
            queue.launch(launch, workspace, args)
        names = "entry_values", "sorted_values", "sorted_slots", "entry_slots"
        *arrays, slots = (workspace + self._offsets[name] for name in names)
        self._sorter.run(queue, workspace, *arrays, payloads=slots)
        # This only brings the ranks into the L2 cache, where scattered writes need no read first.
        if self._ranks_bytes:
            queue.clear(workspace + self._offsets["ranks"], self._ranks_bytes)
        for launch in self._after:
            queue.launch(launch, workspace, args)
