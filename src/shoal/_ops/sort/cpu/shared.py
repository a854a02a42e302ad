"""The CPU algorithm in which all threads share each row. `buckets.py` has its steps."""

from typing import Any

from shoal._core.dtypes import INT64, DType
from shoal._core.options import current_options
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena
from shoal._cpu.elements import view
from shoal._cpu.threads import parallel
from shoal._ops.sort.cpu import tuning
from shoal._ops.sort.cpu.algorithms import TRAFFIC_PER_ELEMENT, Sorting, kernel_in
from shoal._ops.sort.params import Sort


class Survey:
    """Finds the least key of an array that is not empty, the greatest, and how often keys fall."""

    workspace_bytes = 3 * tuning.MAX_PARTS * INT64.size

    def __init__(self, value: DType, length: int, flip: int) -> None:
        self._survey, self._traffic = kernel_in("survey.survey_parts", value), length * value.size
        self._sizes = flip, length

    def __call__(self, workspace: int, x: int) -> tuple[int, int, int]:
        parts = min(current_options().threads, tuning.MAX_PARTS)
        parallel(self._survey, parts, self._traffic, x, *self._sizes, parts, workspace)
        findings = view(workspace, 3 * parts, INT64).tolist()
        return min(findings[::3]), max(findings[1::3]), sum(findings[2::3])


def _shift_to_fit(low: int, high: int, bits: int) -> int:
    """How many low bits the keys from `low` to `high` must lose to span at most `bits` bits."""
    shift = max((high - low).bit_length() - bits, 0)
    return shift + ((high >> shift) - (low >> shift) >> bits)


class SharedRows(Sorting):
    name = "radix_buckets"

    def __init__(self, params: Sort, x: Spec) -> None:
        super().__init__(params, x)
        length, key_bits = self._length, 8 * x.dtype.size
        narrow = key_bits <= tuning.MAX_BIN_BITS  # every bin holds one key, and no word is needed
        fitting = min((length // tuning.ELEMENTS_PER_BIN).bit_length(), tuning.MAX_BIN_BITS)
        self._bin_bits = key_bits if narrow else max(fitting, 1)
        bins = 1 << self._bin_bits
        self._most_parts = min(max(length // (4 * bins), 2), tuning.MAX_PARTS)
        self._capacity = max(tuning.MIN_BUCKET, length // tuning.MAX_BUCKETS)
        # Each position is written where its word was.
        self._words_in_positions = self._index is INT64 and self._ranks == (0, length)

        arena = Arena()
        arena.take(max(self._most_parts * bins * INT64.size, Survey.workspace_bytes))
        self._bucket_of, self._starts = arena.take(2 * bins), arena.take((bins + 1) * INT64.size)
        self._words = arena.take(0 if narrow or self._words_in_positions else length * INT64.size)
        self.workspace_bytes = arena.size

        self._survey = Survey(self._value, length, self._flip)
        self._copy = kernel_in("survey.copy_ranks", *self._types)
        self._count = kernel_in("buckets.count_bins", self._value)
        self._join = kernel_in("buckets.join_bins")
        self._move_to_ranks = kernel_in("buckets.distribute", *self._types)
        self._move_to_words = kernel_in("buckets.distribute", self._value, None)
        self._walk = kernel_in("buckets.order_buckets", *self._types)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        x, values, positions = self._arrays(operands)
        kept, size = self._ranks[1] - self._ranks[0], self._value.size
        for row in range(self._rows):
            outputs = (
                values and values + row * kept * size,
                positions + row * kept * self._index.size,
            )
            self._sort_row(workspace, x + row * self._length * size, *outputs)

    def _sort_row(self, workspace: int, x: int, values: int, positions: int) -> None:
        length, (first, last) = self._length, self._ranks
        low, high, falls = self._survey(workspace, x)
        if falls in (0, length - 1):
            start, step = (length - 1 - first, -1) if falls else (first, 1)
            traffic = (last - first) * (2 * self._value.size + self._index.size)
            parallel(self._copy, last - first, traffic, x, values, positions, start, step)
            return

        shift = _shift_to_fit(low, high, self._bin_bits)
        bins, traffic = (high >> shift) - (low >> shift) + 1, length * TRAFFIC_PER_ELEMENT // 4
        parts = min(self._most_parts, current_options().threads)
        binning = x, self._flip, length, parts, workspace, bins, shift, low >> shift
        parallel(self._count, parts, traffic, *binning)
        bucket_of, starts = workspace + self._bucket_of, workspace + self._starts
        buckets = self._join(parts, workspace, bins, bucket_of, starts, shift and self._capacity)
        if not shift:
            outputs = values, positions, first, last, 0, 0, 0
            parallel(self._move_to_ranks, parts, traffic, *binning, bucket_of, *outputs)
            return

        words = positions if self._words_in_positions else workspace + self._words
        lost = _shift_to_fit(low, high, tuning.WORD_BITS - 1 - self._position_bits)
        after, stop = view(starts, buckets, INT64).searchsorted([first + 1, last]).tolist()
        packing = 0, words, after - 1, stop, lost, low >> lost, self._position_bits
        parallel(self._move_to_words, parts, traffic, *binning, bucket_of, *packing)
        arguments = *self._ordering(), x, values, positions, words, starts, buckets, lost
        traffic = (last - first) * TRAFFIC_PER_ELEMENT
        parallel(self._walk, last - first, traffic, *arguments, first, last)
