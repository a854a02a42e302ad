"""The CPU algorithms in which a thread takes whole rows, and what all of the sorts share."""

import copy
from math import prod

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64
from shoal._core.sizes import Arena, next_power_of_2, round_up
from shoal._ops.sort.cpu import tuning
from shoal._ops.sort.cpu.kernels import (
    blocks as blocks_kernels,
    order as order_kernels,
    rows,
    shortcuts,
    words as words_kernels,
)
from shoal._ops.sort.op import Sort
from shoal._runtime.cpu.elements import compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.symbols import isqrt, sym_max, sym_min

# Ordering an element takes about as long as moving this many bytes.
TRAFFIC_PER_ELEMENT = 64


class Sorting(Algorithm):
    """Writes the ranks [first, last) of each row."""

    def __init__(self, params: Sort, x: Spec) -> None:
        self.accumulator = x.dtype
        self._rows, self._length = prod(x.shape[:-1]), x.shape[-1]
        last = self._length if params.k is None else params.k
        self._ranks = last - params.kept(self._length), last
        self._flip, self._values = -params.descending, params.values
        self._value, self._index = self._types = compare_dtype(x.dtype), params.index_dtype
        self._position_bits = position_bits(self._length)
        exact = 8 * x.dtype.size + self._position_bits < tuning.WORD_BITS
        self._order = Kernel(order_kernels.order_elements, *self._types, exact)
        if last <= tuning.MAX_PICKED:
            self._sorter = Kernel(shortcuts.pick_least_words)
        elif self._length <= tuning.BLOCK:
            self._sorter = Kernel(shortcuts.sort_few_words, next_power_of_2(self._length))
        else:
            self._sorter = Kernel(words_kernels.sort_words)

    def shortened(self, length: int) -> "Sorting":
        """This sort of one whole row, for a `length` up to its own that only a run need know."""
        shorter = copy.copy(self)
        shorter._length, shorter._ranks = length, (0, length)
        return shorter

    @property
    def _traffic(self) -> int:
        return self._rows * self._length * TRAFFIC_PER_ELEMENT

    def _arrays(self, operands: tuple[int, ...]) -> tuple[int, ...]:
        """The input, the values or 0, and the positions."""
        return operands if self._values else (operands[0], 0, operands[1])

    def _ordering(self, queue: Queue) -> tuple[int, int, int, int]:
        """What a kernel needs in order to call `order_elements`."""
        order, sorter = queue.address(self._order), queue.address(self._sorter)
        return order, sorter, self._flip, self._position_bits

    def _parts_with(self, words: int) -> int:
        """How many parts can have as many words each, within one copy of keys and positions."""
        budget = self._rows * self._length * (self._value.size + self._index.size)
        most = sym_min(self._rows, tuning.MAX_PARTS)
        return sym_max(sym_min(budget // (words * INT64.size), most), 1)


def position_bits(length: int) -> int:
    return (length - 1).bit_length()


class CountedRanks(Sorting):
    name = "counted_ranks"

    def __init__(self, params: Sort, x: Spec) -> None:
        super().__init__(params, x)
        self._count = Kernel(rows.count_ranks, *self._types, next_power_of_2(self._length))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        sizes = self._flip, self._length, *self._ranks
        queue.parallel(self._count, self._rows, self._traffic // 2, *self._arrays(operands), *sizes)


class PackedRows(Sorting):
    name = "packed_rows"

    def __init__(self, params: Sort, x: Spec, most_parts: int) -> None:
        super().__init__(params, x)
        self._parts = sym_min(self._parts_with(self._length), most_parts)
        self.workspace_bytes = self._parts * self._length * INT64.size
        self._walk = Kernel(rows.order_rows, *self._types)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        sizes = self._parts, self._rows, self._length, *self._ranks
        arguments = *self._ordering(queue), *self._arrays(operands), workspace, *sizes
        queue.parallel(self._walk, self._parts, self._traffic, *arguments)


class BestBlocks(Sorting):
    name = "best_blocks"

    def __init__(self, params: Sort, x: Spec) -> None:
        super().__init__(params, x)
        length, last = self._length, self._ranks[1]
        # This balances selecting among the blocks against filtering the best of them.
        block_length = round_up(isqrt(length // last), tuning.BLOCK_LANES)
        self._blocks = length // block_length, block_length
        words = sym_max(length // block_length, last + (last + 1) * block_length)
        self._parts, self._part_words = self._parts_with(words), words
        self._sizes = self._parts, self._rows, length, *self._ranks
        self._input_bytes = x.nbytes

        arena = Arena()
        arena.take(self._parts * words * INT64.size)
        self._minima = arena.take(self._rows * self._blocks[0] * x.dtype.size)
        self.workspace_bytes = arena.size
        self._reduce = Kernel(blocks_kernels.block_minima, self._value)
        self._walk = Kernel(blocks_kernels.order_best_blocks, *self._types)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        minima, blocks = workspace + self._minima, self._blocks
        arguments: tuple[int, ...] = operands[0], minima, self._flip, self._length, *blocks
        queue.parallel(self._reduce, self._rows * blocks[0], self._input_bytes, *arguments)
        arguments = *self._ordering(queue), *self._arrays(operands), workspace, *self._sizes
        traffic = self._rows * self._part_words * TRAFFIC_PER_ELEMENT // 2
        queue.parallel(
            self._walk, self._parts, traffic, *arguments, minima, *blocks, self._part_words
        )
