"""Sorts ids on only their significant bits, for algorithms that then work on sorted segments."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceFacts
from shoal._core.dtypes import DType
from shoal._core.sizes import Arena, ceil_div
from shoal._cuda.module import Module
from shoal._cuda.queue import Kernel, Launch, Queue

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
        tiles, bits = ceil_div(count, THREADS * items), max(limit.bit_length(), 1)
        passes = ceil_div(bits, _DIGIT_BITS)
        sizes = {"count": count, "limit": limit, "passes": passes}
        sizes["digit_bits"] = ceil_div(bits, passes)

        size = count * index.size
        pairs = [(arena.take(size), arena.take(size)) for _ in range(min(passes, 2))]
        self._counters = arena.take(passes * _DIGITS * index.size)
        parts = {"totals": self._counters}
        blocks = min(tiles, RESIDENT_BLOCKS * facts.multiprocessors)
        self._launches = [Launch(Kernel(_MODULE, "count_digits", settings), blocks, sizes, parts)]
        kernel = Kernel(_MODULE, "sort_pass", settings)
        for number in range(passes):
            parts["keys_in"], parts["order_in"] = pairs[number % 2 - 1]
            parts["keys_out"], parts["order_out"] = self.keys, self.order = pairs[number % 2]
            parts["progress"] = arena.take(tiles * _DIGITS * index.size)
            parts["ticket"] = arena.take(index.size)
            self._launches.append(Launch(kernel, tiles, sizes | {"pass": number}, parts))
        self._counter_bytes = arena.size - self._counters if count else 0

    def run(self, queue: Queue, workspace: int, ids: int) -> None:
        if self._counter_bytes:
            queue.clear(workspace + self._counters, self._counter_bytes)
            for launch in self._launches:
                queue.launch(launch, workspace, {"ids": ids})
