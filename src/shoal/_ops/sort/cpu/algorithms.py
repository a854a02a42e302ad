"""The CPU's algorithms for sorting and selection. The files in `kernels/` explain their steps."""

import copy
import operator
from math import prod

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64, DType
from shoal._core.options import current_options
from shoal._core.sizes import Arena, ceil_div, next_power_of_2, round_up
from shoal._ops.sort.cpu import tuning
from shoal._ops.sort.cpu.kernels import pairs, quicksort, radix, short, slices
from shoal._ops.sort.cpu.records import PAIR_BITS, Histogram, PairSorter, Problem
from shoal._ops.sort.op import Sort
from shoal._runtime.cpu.elements import compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.symbols import isqrt, sym_max, sym_min

# Sorting an element takes about as long as moving this many bytes.
TRAFFIC_PER_ELEMENT = 64


def index_bits(length: int) -> int:
    return (length - 1).bit_length()


def block_length_for(length: int, k: int) -> int:
    """Return the length that balances selecting among blocks against filtering the chosen ones."""
    return round_up(isqrt(length // k), tuning.BLOCK_LANES)


def min_block_select_length(k: int) -> int:
    """Return the shortest slice from which block selection takes `k` ranks."""
    return tuning.BLOCK_LANES * sym_max(k * tuning.MIN_BLOCKS_PER_RANK, tuning.MIN_BLOCKS)


class SortAlgorithm(Algorithm):
    """The base of the algorithms that write the ranks [first, last) of each slice."""

    def __init__(self, params: Sort, x: Spec) -> None:
        self.accumulator = x.dtype
        self._num_slices, self._length = prod(x.shape[:-1]), x.shape[-1]
        last = self._length if params.k is None else params.k
        self._ranks = last - params.kept(self._length), last
        self._flip, self._writes_values = -params.descending, params.values
        self._value, self._index = self._dtypes = compare_dtype(x.dtype), params.index_dtype
        self._index_bits = index_bits(self._length)
        keys_fit = 8 * x.dtype.size + self._index_bits < PAIR_BITS
        self._sort_elements = Kernel(pairs.sort_elements, *self._dtypes, keys_fit)
        if last <= tuning.MAX_SELECTION_SORT_RANKS:
            self._sort_pairs = Kernel(quicksort.selection_sort)
        elif self._length <= tuning.NETWORK_PAIRS:
            self._sort_pairs = Kernel(quicksort.network_sort, next_power_of_2(self._length))
        else:
            self._sort_pairs = Kernel(quicksort.quicksort)

    def with_length(self, length: int) -> "SortAlgorithm":
        """Return this full sort of one slice, for a shorter `length` that is known at run time."""
        shorter = copy.copy(self)
        shorter._length, shorter._ranks = length, (0, length)
        return shorter

    def with_slices(self, num_slices: int) -> "SortAlgorithm":
        """Return this algorithm for fewer slices, whose number is known at run time."""
        fewer = copy.copy(self)
        fewer._num_slices = num_slices
        return fewer

    @property
    def _traffic(self) -> int:
        return self._num_slices * self._length * TRAFFIC_PER_ELEMENT

    def _problem(self, operands: tuple[int, ...]) -> Problem:
        x, values, indices = operands[0], operands[1] if self._writes_values else 0, operands[-1]
        return Problem(x, values, indices, self._num_slices, self._length, *self._ranks)

    def _sorter(self, queue: Queue) -> PairSorter:
        addresses = queue.address(self._sort_elements), queue.address(self._sort_pairs)
        return PairSorter(*addresses, self._flip, self._index_bits)

    def _affordable_parts(self, pairs_per_part: int) -> int:
        """Return how many parts fit in a workspace as large as the keys and their indices."""
        budget = self._num_slices * self._length * (self._value.size + self._index.size)
        max_parts = sym_min(self._num_slices, tuning.MAX_PARTS)
        return sym_max(sym_min(budget // (pairs_per_part * INT64.size), max_parts), 1)


class ShortSort(SortAlgorithm):
    """Sort short slices in groups, one in each lane. Their elements may be `stride` apart."""

    name = "slice_per_lane"

    def __init__(self, params: Sort, x: Spec, stride: int = 1) -> None:
        super().__init__(params, x)
        self._stride, self._groups = (
            stride,
            ceil_div(self._num_slices, tuning.group_slices(x.dtype)),
        )
        self._kernel = Kernel(short.sort_groups, *self._dtypes, self._selects(params, x))

    @staticmethod
    def _selects(params: Sort, x: Spec) -> bool:
        most = tuning.MAX_SELECTED_BYTES // x.dtype.size
        return params.k is not None and bool(
            params.k <= sym_min(x.shape[-1] // tuning.MIN_ELEMENTS_PER_PASS, most)
        )

    @classmethod
    def suits(cls, params: Sort, x: Spec, is_strided: bool = False) -> bool:
        longest = tuning.MAX_STRIDED_RANK_SORT_LENGTH if is_strided else tuning.MAX_RANK_SORT_LENGTH
        return x.shape[-1] <= longest or (
            x.shape[-1] <= tuning.MAX_SHORT_LENGTH
            and cls._selects(params, x)
            and 2 * prod(x.shape[:-1])
            >= tuning.group_slices(x.dtype)  # An idle lane costs as much.
        )

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        arguments = *self._problem(operands), self._stride, self._flip
        queue.parallel(self._kernel, self._groups, self._traffic // 2, *arguments)


class PairSort(SortAlgorithm):
    """Sort each slice on one thread, as packed key-index pairs."""

    name = "packed_rows"

    def __init__(self, params: Sort, x: Spec, max_parts: int) -> None:
        super().__init__(params, x)
        self._parts = sym_min(self._affordable_parts(self._length), max_parts)
        self.workspace_bytes = self._parts * self._length * INT64.size
        self._kernel = Kernel(slices.sort_slices, *self._dtypes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        arguments = *self._sorter(queue), *self._problem(operands), workspace, self._parts
        queue.parallel(self._kernel, self._parts, self._traffic, *arguments)


class BlockSelect(SortAlgorithm):
    """Select a few ranks, after discarding most blocks of a slice by their minima."""

    name = "best_blocks"

    def __init__(self, params: Sort, x: Spec) -> None:
        super().__init__(params, x)
        length, k = self._length, self._ranks[1]
        block_length = block_length_for(length, k)
        self._blocks = length // block_length, block_length
        self._part_pairs = sym_max(length // block_length, k + (k + 1) * block_length)
        self._parts, self._input_bytes = self._affordable_parts(self._part_pairs), x.nbytes

        arena = Arena()
        arena.take(self._parts * self._part_pairs * INT64.size)
        self._minima = arena.take(self._num_slices * self._blocks[0] * x.dtype.size)
        self.workspace_bytes = arena.size
        self._reduce = Kernel(slices.block_minima, self._value)
        self._select = Kernel(slices.select_from_blocks, *self._dtypes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        problem, blocks = self._problem(operands), (workspace + self._minima, *self._blocks)
        tasks = self._num_slices * self._blocks[0]
        queue.parallel(self._reduce, tasks, self._input_bytes, *problem, *blocks, self._flip)
        arguments = *self._sorter(queue), *problem, *blocks, workspace, self._parts
        traffic = self._num_slices * self._part_pairs * TRAFFIC_PER_ELEMENT // 2
        queue.parallel(self._select, self._parts, traffic, *arguments, self._part_pairs)


class KeyStats:
    """Find the minimum and maximum keys of a non-empty array, and its number of descents.

    A descent is a key that is less than the one before it. The difference of the two extremes may
    wrap, and is then correct as an unsigned integer.
    """

    workspace_bytes = 3 * tuning.MAX_PARTS * INT64.size

    def __init__(self, value: DType, flip: int = 0) -> None:
        self._kernel, self._size, self._flip = Kernel(radix.key_stats, value), value.size, flip

    def __call__(self, queue: Queue, workspace: int, x: int, length: int) -> tuple[int, int, int]:
        parts, traffic = min(current_options().threads, tuning.MAX_PARTS), length * self._size
        queue.parallel(self._kernel, parts, traffic, x, self._flip, length, parts, workspace)
        low, high, descents = (
            queue.fold(combine, workspace + at * INT64.size, parts, 3)
            for at, combine in enumerate((sym_min, sym_max, operator.add))
        )
        return low, high, descents


def _shift_to_fit(low: int, high: int, bits: int) -> int:
    """Return the right shift after which the keys from `low` to `high` span at most `bits` bits."""
    shift = sym_max((high - low).bit_length() - bits, 0)
    return shift + ((high >> shift) - (low >> shift) >> bits)


class MsdRadixSort(SortAlgorithm):
    """Sort one long slice at a time on all threads, starting with an MSD radix partition."""

    name = "radix_buckets"

    def __init__(self, params: Sort, x: Spec) -> None:
        super().__init__(params, x)
        length, narrow = self._length, 8 * x.dtype.size <= tuning.MAX_BIN_BITS
        self._bin_bits, self._max_parts = self._histogram_shape(length)
        bins = 1 << self._bin_bits
        # A full sort keeps its pairs in an int64 output, where each index overwrites its own pair.
        self._pairs_in_output = self._index is INT64 and self._ranks == (0, length)

        arena = Arena()
        arena.take(sym_max(self._max_parts * bins * INT64.size, KeyStats.workspace_bytes))
        self._bucket_of, self._starts = arena.take(2 * bins), arena.take((bins + 1) * INT64.size)
        self._pairs = arena.take(0 if narrow or self._pairs_in_output else length * INT64.size)
        self.workspace_bytes = arena.size

        self._stats = KeyStats(self._value, self._flip)
        self._copy = Kernel(radix.copy_monotonic, *self._dtypes)
        self._count = Kernel(radix.count_bins, self._value)
        self._merge = Kernel(radix.merge_bins)
        self._scatter_outputs = Kernel(radix.scatter, *self._dtypes)
        self._scatter_pairs = Kernel(radix.scatter, self._value, None)
        self._sort_buckets = Kernel(radix.sort_buckets, *self._dtypes)

    def _histogram_shape(self, length: int) -> tuple[int, int]:
        """Return the number of bits in a bin's number, and the most parts."""
        bits = 8 * self._value.size  # With a bin per key, no pairs are needed.
        if bits > tuning.MAX_BIN_BITS:
            fitting = (length // tuning.ELEMENTS_PER_BIN).bit_length()
            bits = sym_max(sym_min(fitting, tuning.MAX_BIN_BITS), 1)
        return bits, sym_min(sym_max(length // (4 << bits), 2), tuning.MAX_PARTS)

    def with_ranks(self, length: int, first: int, last: int) -> "MsdRadixSort":
        """Return this full sort of one slice, for a `length` and ranks that are known at run time.

        The `length` is at most the original one. The indices must be int64, and lie `first`
        elements into an array of `length`, all of which may be overwritten.
        """
        shorter = copy.copy(self)
        shorter._length, shorter._ranks = length, (first, last)
        shorter._bin_bits, max_parts = self._histogram_shape(length)
        shorter._max_parts = sym_min(max_parts, self._max_parts)
        return shorter

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        x, values, indices, num_slices, length, first, last = self._problem(operands)
        program, kept, size = queue.program, last - first, self._value.size
        with program.loop(num_slices) as at:
            arrays = (
                x + at * length * size,
                values + at * kept * size if self._writes_values else 0,
                indices + at * kept * self._index.size,
            )
            low, high, descents = self._stats(queue, workspace, arrays[0], length)
            with program.when(monotonic := (descents == 0) | (descents == length - 1)):
                step, traffic = 1 - 2 * (descents != 0), kept * (2 * size + self._index.size)
                queue.parallel(self._copy, kept, traffic, *arrays, descents + step * first, step)
            with program.when(monotonic == 0):
                problem = Problem(*arrays, 1, length, first, last)
                self._sort_slice(queue, workspace, problem, low, high)

    def _sort_slice(
        self, queue: Queue, workspace: int, problem: Problem, low: int, high: int
    ) -> None:
        x, values, indices, _, length, first, last = problem
        program, shift = queue.program, _shift_to_fit(low, high, self._bin_bits)
        bins, traffic = (high >> shift) - (low >> shift) + 1, length * TRAFFIC_PER_ELEMENT // 4
        parts = sym_min(self._max_parts, current_options().threads)
        histogram = Histogram(x, self._flip, length, parts, workspace, bins, shift, low >> shift)
        queue.parallel(self._count, parts, traffic, *histogram)
        bucket_of, starts = workspace + self._bucket_of, workspace + self._starts
        capacity = (shift != 0) * sym_max(tuning.MIN_BUCKET, length // tuning.MAX_BUCKETS)
        merging = bucket_of, starts, capacity, first, last, (wanted := program.words([0, 0]))
        buckets = queue.call(self._merge, parts, workspace, bins, *merging)
        with program.when(shift == 0):  # Each bin holds one key, so this is a counting sort.
            outputs = values, indices, first, last, 0, 0, 0
            queue.parallel(self._scatter_outputs, parts, traffic, *histogram, bucket_of, *outputs)
        with program.when(shift):
            in_output = indices - first * INT64.size
            packed = in_output if self._pairs_in_output else workspace + self._pairs
            dropped = _shift_to_fit(low, high, PAIR_BITS - 1 - self._index_bits)
            wanted_buckets = program.load(wanted), program.load(wanted + INT64.size)
            packing = 0, packed, *wanted_buckets, dropped, low >> dropped, self._index_bits
            queue.parallel(self._scatter_pairs, parts, traffic, *histogram, bucket_of, *packing)
            arguments = *self._sorter(queue), *problem, packed, starts, buckets, dropped
            traffic = (last - first) * TRAFFIC_PER_ELEMENT
            queue.parallel(self._sort_buckets, last - first, traffic, *arguments)
