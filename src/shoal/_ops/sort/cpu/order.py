"""The CPU kernel that orders some elements of a row, and writes their values and positions.

Each element becomes a word: its key above its position. Words are distinct, so any sort of them is
stable. Where both do not fit, the word holds the top of the key's offset from the least key, and
each run of words that tie on that is ordered again, within its own narrower range.
"""

from shoal._core.dtypes import INT64, DType
from shoal._cpu.compiler import Source, kernel
from shoal._cpu.intrinsics import address_of, as_bits, bit_length, call, greater, lesser
from shoal._cpu.keys import key_at
from shoal._cpu.pointers import Pointer
from shoal._ops.sort.cpu.tuning import LISTED, WHOLE_ROW, WORD_BITS
from shoal._ops.sort.cpu.words import partition


def order_elements(value: DType, index: DType, exact: bool) -> Source:
    """Write the ranks [first, last) of `count` elements, unless `positions` is absent.

    `state` is `WHOLE_ROW` if the words are unset, `LISTED` if their low bits hold positions, or
    else the number of low bits that their keys have lost. If `exact`, every key fits whole.
    """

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
        mask, lost, base = (1 << position_bits) - 1, greater(state, 0), 0
        if not exact:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
            if state < 0:
                low = high = key_at(x, 0 if state == WHOLE_ROW else words[0] & mask, flip)
                for at in range(count):
                    key = key_at(x, at if state == WHOLE_ROW else words[at] & mask, flip)
                    low, high = lesser(low, key), greater(high, key)
                range_bits = bit_length((high >> 1) - (low >> 1)) + 1
                lost = greater(range_bits + position_bits - (WORD_BITS - 1), 0)
                base = low >> lost
        if state == WHOLE_ROW:
            for at in range(count):
                words[at] = ((key_at(x, at, flip) >> lost) - base) << position_bits | at
        elif state == LISTED:
            for at in range(count):
                position = words[at] & mask
                words[at] = ((key_at(x, position, flip) >> lost) - base) << position_bits | position
        call(sorter, (words, count, first, last))

        if not exact:  # noqa: SIM102
            if lost:
                # Words that tie with a wanted one may lie on either side of the wanted ranks.
                begin = partition(words, 0, first, (words[first] & ~mask) - 1)
                end = partition(words, last, count, words[last - 1] | mask)
                for at in range(begin + 1, end + 1):
                    if at == end or words[at] ^ words[begin] > mask:
                        if at - begin > 1:
                            run = words + begin, 0, 0, LISTED, at - begin
                            ranks = greater(first - begin, 0), lesser(last, at) - begin
                            call(itself, ((itself, sorter, flip, position_bits, x), run, ranks))
                        begin = at

        if address_of(values):
            source, target = as_bits(x), as_bits(values)
            for at in range(last - first):
                target[at] = source[words[first + at] & mask]
        if address_of(positions):
            for at in range(last - first):
                positions[at] = words[first + at] & mask

    return order
