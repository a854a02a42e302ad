"""The CPU kernel that orders some elements of a row, and writes their values and positions.

Each element becomes a word: its key above its position. Words are distinct, so any sort of them is
stable. Where both do not fit, the word holds the top of the key's offset from the least key, and
each run of words that tie on that is ordered again, within its own narrower range.
"""

from shoal._core.dtypes import INT64, DType
from shoal._ops.sort.cpu.tuning import LISTED, WHOLE_ROW, WORD_BITS
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import (
    address_of,
    as_bits,
    call,
    leading_zeros,
    maximum,
    minimum,
    select,
)
from shoal._runtime.cpu.lib.lanes import any_true, lane_ids, lane_max, lane_min, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import bits_from_key, is_shared_key, key_at, keys_of
from shoal._runtime.cpu.tuning import LANES


def order_elements(value: DType, index: DType, exact: bool) -> Source:
    """Write the ranks [first, last) of `count` elements, unless `positions` is absent.

    `state` is `WHOLE_ROW` if the words are unset, `LISTED` if their low bits hold positions, or
    else the number of low bits that their keys have lost. If `exact`, every key fits whole.
    """

    @no_unroll
    @kernel(x=value, words=INT64, values=value, positions=index)
    def order(
        itself: int,
        sorter: int,
        flip: int,
        position_bits: int,
        x: Pointer,
        words: Pointer,
        values: Pointer,
        positions: Pointer,
        state: int,
        count: int,
        first: int,
        last: int,
    ) -> None:
        mask, lost, base = (1 << position_bits) - 1, maximum(state, 0), 0
        source, numbers, wide = as_bits(x), lane_ids(LANES), splat(0, LANES)
        if not exact:
            # The sorter would find a row that is in order too, but only after several passes.
            if (state == WHOLE_ROW) & (address_of(positions) != 0):
                at = 1
                while at < count:
                    keys = keys_of(x, load(source + at, count - at, LANES), flip)
                    earlier = keys_of(x, load(source + (at - 1), count - at, LANES), flip)
                    if any_true(keys < earlier):
                        break
                    at += LANES
                if at >= count:
                    for at in range(first, last, LANES):
                        if address_of(values):
                            bits = load(source + at, last - at, LANES)
                            store(as_bits(values) + (at - first), last - at, bits)
                        store(positions + (at - first), last - at, numbers + at)
                    return
            if state < 0:
                low = high = key_at(x, 0 if state == WHOLE_ROW else words[0] & mask, flip)
                if state == WHOLE_ROW:
                    lows = highs = splat(low, LANES)
                    for at in range(0, count, LANES):
                        keys = keys_of(x, load(source + at, count - at, LANES), flip)
                        keys = select(numbers < count - at, keys, lows)
                        lows, highs = minimum(lows, keys), maximum(highs, keys)
                    low, high = lane_min(lows), lane_max(highs)
                else:
                    for at in range(count):
                        key = key_at(x, words[at] & mask, flip)
                        low, high = minimum(low, key), maximum(high, key)
                # Halving avoids an overflow. It hides one bit, and rounding down may add another.
                range_bits = WORD_BITS + 2 - leading_zeros((high >> 1) - (low >> 1))
                lost = maximum(range_bits + position_bits - (WORD_BITS - 1), 0)
                base = low >> lost
                if (low == high) & (state == LISTED):
                    state = 0  # the words differ in their positions alone, as they should
        if state == WHOLE_ROW:
            for at in range(0, count, LANES):
                whole = wide + keys_of(x, load(source + at, count - at, LANES), flip)
                tops = (whole >> lost) - base
                store(words + at, count - at, (tops << position_bits) | (numbers + at))
        elif state == LISTED:
            for at in range(count):
                position = words[at] & mask
                words[at] = ((key_at(x, position, flip) >> lost) - base) << position_bits | position
        call(sorter, (words, count, first, last))

        if not exact:  # noqa: SIM102
            if lost:
                # Words that tie with a wanted one may lie anywhere on that side of the ranks.
                begin, end = first, last
                for at in range(first - 1, -1, -1):
                    if (words[at] ^ words[begin]) <= mask:
                        begin -= 1
                        words[at], words[begin] = words[begin], words[at]
                for at in range(last, count):
                    if (words[at] ^ words[end - 1]) <= mask:
                        words[at], words[end] = words[end], words[at]
                        end += 1
                for at in range(begin + 1, end + 1):
                    if at == end or (words[at] ^ words[begin]) > mask:
                        if at - begin > 1:
                            run = words + begin, 0, 0, LISTED, at - begin
                            ranks = maximum(first - begin, 0), minimum(last, at) - begin
                            call(itself, ((itself, sorter, flip, position_bits, x), run, ranks))
                        begin = at

        if not address_of(positions):
            return
        # Reading a value from the row may miss the cache, and a whole key usually tells it.
        base = (key_at(x, words[first] & mask, flip) >> lost) - (words[first] >> position_bits)
        for at in range(first, last, LANES):
            block = load(words + at, last - at, LANES)
            if address_of(values):
                whole = (block >> position_bits) + base
                if (lost > 0) | any_true(is_shared_key(x, whole, flip)):
                    for rank in range(at, minimum(at + LANES, last)):
                        as_bits(values)[rank - first] = source[words[rank] & mask]
                else:
                    store(as_bits(values) + (at - first), last - at, bits_from_key(x, whole, flip))
            store(positions + (at - first), last - at, block & mask)

    return order
