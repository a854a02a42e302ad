"""Sorts ids on only their significant bits, for algorithms that then work on sorted segments."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceFacts
from shoal._core.dtypes import DType
from shoal._core.sizes import Arena, ceil_div, placed
from shoal._cuda.module import Module
from shoal._cuda.queue import Kernel, Queue

_MODULE = Module(__file__, "ids.cuh")
_DIGIT_BITS = 8
_DIGITS = 2**_DIGIT_BITS
THREADS = 256
# Longer tiles write longer runs and look back less, but take more registers and shared memory.
KEY_BYTES_PER_THREAD = 64
RESIDENT_BLOCKS = 3


class _Settings(NamedTuple):
    id: DType
    index_: DType
    threads: int
    items: int
    resident_blocks: int


class IdSort:
    """Sorts `count` ids stably. Those outside [0, limit) become `limit`, and so come last.

    It takes its memory from `arena`. After `run`, the sorted ids and their original positions,
    both of type `index`, are at the offsets `keys` and `order` of the workspace.
    """

    def __init__(
        self, facts: DeviceFacts, arena: Arena, count: int, limit: int, ids: DType, index: DType
    ) -> None:
        items = KEY_BYTES_PER_THREAD // index.size
        settings = _Settings(ids, index, THREADS, items, RESIDENT_BLOCKS)
        self._count = Kernel(_MODULE, "count_digits", settings)
        self._pass = Kernel(_MODULE, "sort_pass", settings)
        self._tiles = ceil_div(count, THREADS * items)
        self._counting_blocks = min(self._tiles, RESIDENT_BLOCKS * facts.multiprocessors)
        bits = max(limit.bit_length(), 1)
        passes = ceil_div(bits, _DIGIT_BITS)
        self._sizes = {
            "count": count,
            "limit": limit,
            "passes": passes,
            "digit_bits": ceil_div(bits, passes),
        }

        size = count * index.size
        pairs = [(arena.take(size), arena.take(size)) for _ in range(min(passes, 2))]
        self._counters = totals = arena.take(passes * _DIGITS * index.size)
        self._parts = [
            {
                "keys_in": pairs[(number - 1) % len(pairs)][0],
                "order_in": pairs[(number - 1) % len(pairs)][1],
                "keys_out": pairs[number % 2][0],
                "order_out": pairs[number % 2][1],
                "totals": totals,
                "progress": arena.take(self._tiles * _DIGITS * index.size),
                "ticket": arena.take(index.size),
            }
            for number in range(passes)
        ]
        self._counter_bytes = arena.size - self._counters
        self.keys, self.order = pairs[(passes - 1) % 2]

    def run(self, queue: Queue, workspace: int, ids: int) -> None:
        if not self._tiles:
            return
        queue.clear(workspace + self._counters, self._counter_bytes)
        for number, parts in enumerate(self._parts):
            args = {**self._sizes, **placed(parts, workspace), "ids": ids, "pass": number}
            if number == 0:
                queue.launch(self._count, self._counting_blocks, args)
            queue.launch(self._pass, self._tiles, args)
