"""Launches `hashed.cuh`: distinct elements by a hash table, when they turn out to be few."""

from math import isqrt
from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import UINT32, DType
from shoal._core.sizes import Arena, ceil_div, next_power_of_2, round_up
from shoal._ops.sort.cuda.onesweep import Onesweep
from shoal._ops.sort.cuda.slices import Slices
from shoal._ops.unique.cuda import tuning
from shoal._ops.unique.cuda.runs import looping_blocks, result_sizes
from shoal._ops.unique.op import Unique
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "hashed.cuh")
_SLOT_BYTES = 16


class _Settings(NamedTuple):
    value: DType
    position: DType
    threads: int
    items: int
    cache_bits: int
    most_probes: int
    least_repeats: int


class HashElements:
    """Writes the outputs and leaves 0 in the int64 at the offset `unlisted`, or gives up."""

    name = "hash_table"

    def __init__(self, props: DeviceProps, arena: Arena, params: Unique, x: Spec) -> None:
        length, _ = params.items(x)
        slots = next_power_of_2(min(length // tuning.ELEMENTS_PER_SLOT, 4 << 8 * x.dtype.size))
        parts = {name: arena.take(8) for name in ("is_full", "repeats", "listed", "unlisted")}
        parts["table"] = arena.take((slots + 1) * _SLOT_BYTES)
        self._cleared = parts["is_full"], arena.size - parts["is_full"]
        self.unlisted = parts["unlisted"]

        listed = Slices(1, slots + 1, x.dtype, False, UINT32, UINT32, values=False)
        self._sorter = Onesweep(props, arena, listed, shortened=parts["listed"])
        parts["list_values"] = arena.take(listed.length * x.dtype.size)
        for name in ("list_slots", "sorted_slots"):
            parts[name] = arena.take(listed.length * UINT32.size)
        self._lists = parts["list_values"], parts["sorted_slots"], parts["list_slots"]

        tile, repeats = tuning.THREADS * tuning.HASHED_ITEMS, tuning.LEAST_REPEATS
        settings = _Settings(
            *(x.dtype, params.index_dtype, tuning.THREADS, tuning.HASHED_ITEMS),
            *(tuning.CACHE_BITS, tuning.MOST_PROBES, repeats),
        )
        busy = tuning.HASHING_BLOCKS_PER_MULTIPROCESSOR * props.multiprocessors
        span = round_up(ceil_div(length, busy), tile)
        sizes = result_sizes(params, length) | {"slot_bits": slots.bit_length() - 1, "span": span}

        def launches(**blocks: int) -> list[Launch]:
            kernels = {Kernel(_MODULE, name, settings): count for name, count in blocks.items()}
            return [
                Launch(kernel, count, sizes, parts) for kernel, count in kernels.items() if count
            ]

        # A sample of s from v equally likely values has s^2 / 2v repeats.
        most_values = min(slots, props.cache_bytes // tuning.CACHE_BYTES_PER_VALUE)
        self._before = launches(
            sample_items=ceil_div(isqrt(2 * most_values * repeats), tuning.THREADS),
            record_items=ceil_div(length, span),
            list_slots=slots // tile + 1,
        )
        self._after = launches(
            describe_slots=looping_blocks(props, max(slots, params.padded * params.size)),
            look_up_items=params.inverse * ceil_div(length, tile),
        )

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        start, size = self._cleared
        queue.clear(workspace + start, size)
        for launch in self._before:
            queue.launch(launch, workspace, args)
        values, sorted_slots, slots = (workspace + place for place in self._lists)
        self._sorter.run(queue, workspace, values, 0, sorted_slots, labels=slots)
        for launch in self._after:
            queue.launch(launch, workspace, args)
