"""CPU kernels that stand in for `words.sort_words` where less will do."""

from shoal._core.dtypes import INT64
from shoal._cpu.compiler import Source, as_written, kernel
from shoal._cpu.intrinsics import lesser, select, trailing_zeros
from shoal._cpu.lanes import (
    any_true,
    lane_numbers,
    least_lane,
    load,
    repeat,
    store,
    true_lanes,
)
from shoal._cpu.pointers import Pointer
from shoal._cpu.tuning import LANES
from shoal._ops.sort.cpu.network import sorter_of
from shoal._ops.sort.cpu.tuning import GREATEST_WORD


def sort_few_words(lanes: int) -> Source:
    """Sort words that fit `lanes`, in registers."""
    sort_lanes = sorter_of(lanes)

    @kernel(words=INT64)
    def sort(words: Pointer, count: int, first: int, last: int) -> None:
        padded = select(lane_numbers(lanes) > count - 1, GREATEST_WORD, load(words, count, lanes))
        store(words, count, sort_lanes(padded))

    return sort


def pick_least_words() -> Source:
    """Bring the `last` least words to the front, with a search for each."""

    @as_written
    @kernel(words=INT64)
    def pick(words: Pointer, count: int, first: int, last: int) -> None:
        for rank in range(last):
            lows = repeat(GREATEST_WORD, LANES)
            for at in range(rank, count, LANES):
                block = load(words + at, count - at, LANES)
                lows = select(lane_numbers(LANES) < count - at, lesser(lows, block), lows)
            least, at = least_lane(lows), rank
            while not any_true(load(words + at, count - at, LANES) == least):
                at += LANES
            at += trailing_zeros(true_lanes(load(words + at, count - at, LANES) == least))
            words[at], words[rank] = words[rank], least

    return pick
