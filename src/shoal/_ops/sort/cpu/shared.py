"""The CPU algorithm in which all threads share each row. `buckets.py` has its steps."""

import operator

from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64, DType
from shoal._core.options import current_options
from shoal._core.sizes import Arena
from shoal._ops.sort.cpu import tuning
from shoal._ops.sort.cpu.algorithms import TRAFFIC_PER_ELEMENT, Sorting
from shoal._ops.sort.cpu.kernels import buckets as buckets_kernels, survey
from shoal._ops.sort.op import Sort
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.symbols import sym_max, sym_min


class Survey:
    """Finds the least key of an array that is not empty, the greatest, and how often keys fall."""

    workspace_bytes = 3 * tuning.MAX_PARTS * INT64.size

    def __init__(self, value: DType, flip: int = 0) -> None:
        self._survey, self._size = Kernel(survey.survey_parts, value), value.size
        self._flip = flip

    def __call__(self, queue: Queue, workspace: int, x: int, length: int) -> tuple[int, int, int]:
        """The difference of the keys may wrap, and is right as an unsigned word."""
        parts, traffic = min(current_options().threads, tuning.MAX_PARTS), length * self._size
        queue.parallel(self._survey, parts, traffic, x, self._flip, length, parts, workspace)
        low, high, falls = (
            queue.fold(combine, workspace + at * INT64.size, parts, 3)
            for at, combine in enumerate((sym_min, sym_max, operator.add))
        )
        return low, high, falls


def _shift_to_fit(low: int, high: int, bits: int) -> int:
    """How many low bits the keys from `low` to `high` must lose to span at most `bits` bits."""
    shift = sym_max((high - low).bit_length() - bits, 0)
    return shift + ((high >> shift) - (low >> shift) >> bits)


class SharedRows(Sorting):
    name = "radix_buckets"

    def __init__(self, params: Sort, x: Spec) -> None:
        super().__init__(params, x)
        length, key_bits = self._length, 8 * x.dtype.size
        narrow = key_bits <= tuning.MAX_BIN_BITS  # every bin holds one key, and no word is needed
        fitting = sym_min((length // tuning.ELEMENTS_PER_BIN).bit_length(), tuning.MAX_BIN_BITS)
        self._bin_bits = key_bits if narrow else sym_max(fitting, 1)
        bins = 1 << self._bin_bits
        self._most_parts = sym_min(sym_max(length // (4 * bins), 2), tuning.MAX_PARTS)
        # Each position is written where its word was.
        self._words_in_positions = self._index is INT64 and self._ranks == (0, length)

        arena = Arena()
        arena.take(sym_max(self._most_parts * bins * INT64.size, Survey.workspace_bytes))
        self._bucket_of, self._starts = arena.take(2 * bins), arena.take((bins + 1) * INT64.size)
        self._words = arena.take(0 if narrow or self._words_in_positions else length * INT64.size)
        self.workspace_bytes = arena.size

        self._survey = Survey(self._value, self._flip)
        self._copy = Kernel(survey.copy_ranks, *self._types)
        self._count = Kernel(buckets_kernels.count_bins, self._value)
        self._join = Kernel(buckets_kernels.join_bins)
        self._move_to_ranks = Kernel(buckets_kernels.distribute, *self._types)
        self._move_to_words = Kernel(buckets_kernels.distribute, self._value, None)
        self._walk = Kernel(buckets_kernels.order_buckets, *self._types)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        program, (x, values, positions) = queue.program, self._arrays(operands)
        length, (first, last), size = self._length, self._ranks, self._value.size
        kept = last - first
        with program.loop(self._rows) as row:
            arrays = (
                x + row * length * size,
                values and values + row * kept * size,
                positions + row * kept * self._index.size,
            )
            low, high, falls = self._survey(queue, workspace, arrays[0], length)
            with program.when(monotonic := (falls == 0) | (falls == length - 1)):
                step, traffic = 1 - 2 * (falls != 0), kept * (2 * size + self._index.size)
                queue.parallel(self._copy, kept, traffic, *arrays, falls + step * first, step)
            with program.when(monotonic == 0):
                self._sort_row(queue, workspace, low, high, *arrays)

    def _sort_row(
        self, queue: Queue, workspace: int, low: int, high: int, x: int, values: int, positions: int
    ) -> None:
        program, length, (first, last) = queue.program, self._length, self._ranks
        shift = _shift_to_fit(low, high, self._bin_bits)
        bins, traffic = (high >> shift) - (low >> shift) + 1, length * TRAFFIC_PER_ELEMENT // 4
        parts = sym_min(self._most_parts, current_options().threads)
        binning = x, self._flip, length, parts, workspace, bins, shift, low >> shift
        queue.parallel(self._count, parts, traffic, *binning)
        bucket_of, starts = workspace + self._bucket_of, workspace + self._starts
        capacity = (shift != 0) * sym_max(tuning.MIN_BUCKET, length // tuning.MAX_BUCKETS)
        joining = bucket_of, starts, capacity, first, last, (wanted := program.words([0, 0]))
        buckets = queue.call(self._join, parts, workspace, bins, *joining)
        with program.when(shift == 0):
            outputs = values, positions, first, last, 0, 0, 0
            queue.parallel(self._move_to_ranks, parts, traffic, *binning, bucket_of, *outputs)
        with program.when(shift):
            words = positions if self._words_in_positions else workspace + self._words
            lost = _shift_to_fit(low, high, tuning.WORD_BITS - 1 - self._position_bits)
            moved = program.load(wanted), program.load(wanted + INT64.size)
            packing = 0, words, *moved, lost, low >> lost, self._position_bits
            queue.parallel(self._move_to_words, parts, traffic, *binning, bucket_of, *packing)
            arguments = *self._ordering(queue), x, values, positions, words, starts, buckets, lost
            traffic = (last - first) * TRAFFIC_PER_ELEMENT
            queue.parallel(self._walk, last - first, traffic, *arguments, first, last)
