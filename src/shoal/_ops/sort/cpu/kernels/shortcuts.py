"""CPU kernels that stand in for `words.sort_words` where less will do."""

from shoal._core.dtypes import INT64
from shoal._ops.sort.cpu.kernels.network import sorter_of
from shoal._ops.sort.cpu.tuning import GREATEST_WORD
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import minimum, select, trailing_zeros
from shoal._runtime.cpu.lib.lanes import any_true, ballot, lane_ids, lane_min, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import LANES


def sort_few_words(lanes: int) -> Source:
    """Sort words that fit `lanes`, in registers."""
    sort_lanes = sorter_of(lanes)

    @kernel(words=INT64)
    def sort(words: Pointer, count: int, first: int, last: int) -> None:
        padded = select(lane_ids(lanes) > count - 1, GREATEST_WORD, load(words, count, lanes))
        store(words, count, sort_lanes(padded))

    return sort


def pick_least_words() -> Source:
    """Bring the `last` least words to the front, with a search for each."""

    @no_unroll
    @kernel(words=INT64)
    def pick(words: Pointer, count: int, first: int, last: int) -> None:
        for rank in range(last):
            lows = splat(GREATEST_WORD, LANES)
            for at in range(rank, count, LANES):
                block = load(words + at, count - at, LANES)
                lows = select(lane_ids(LANES) < count - at, minimum(lows, block), lows)
            least, at = lane_min(lows), rank
            while not any_true(load(words + at, count - at, LANES) == least):
                at += LANES
            at += trailing_zeros(ballot(load(words + at, count - at, LANES) == least))
            words[at], words[rank] = words[rank], least

    return pick
