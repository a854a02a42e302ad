"""The CPU kernel that packs elements into key-index pairs, sorts them, and writes the outputs.

If a key and an index do not both fit in a pair, it holds only the leading bits of the key's
offset from the minimum key. Each run of pairs that tie on those bits is then sorted again by a
recursive call, within its own narrower range.
"""

from shoal._core.dtypes import INT64, DType
from shoal._ops.sort.cpu.records import INDICES_ONLY, PAIR_BITS, UNPACKED, PairSorter
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import bit_count, leading_zeros, maximum, minimum, select
from shoal._runtime.cpu.lib.lanes import (
    any_true,
    ballot,
    lane_ids,
    lane_max,
    lane_min,
    load,
    splat,
    store,
)
from shoal._runtime.cpu.lib.memory import address_of, as_bits, call
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import bits_from_key, is_shared_key, key_at, keys_of
from shoal._runtime.cpu.tuning import LANES


def sort_elements(value: DType, index: DType, keys_fit: bool) -> Source:
    """Sort `count` elements of `x`, and write the ranks [first, last) unless `indices` is null.

    `state` is `UNPACKED` or `INDICES_ONLY`. For pairs that are already packed, it is the number of
    low bits that were dropped from their keys. With `keys_fit`, no bit is ever dropped.
    """

    @no_unroll
    @kernel(x=value, pairs=INT64, values=value, indices=index)
    def run(
        sorter: PairSorter,
        x: Pointer,
        pairs: Pointer,
        values: Pointer,
        indices: Pointer,
        state: int,
        count: int,
        first: int,
        last: int,
    ) -> None:
        itself, sort_pairs, flip, index_bits = sorter
        mask, dropped, base = (1 << index_bits) - 1, maximum(state, 0), 0
        source, lanes, int64_zeros = as_bits(x), lane_ids(LANES), splat(0, LANES)
        if not keys_fit:
            # Copy a monotonic slice. The quicksort would notice several passes later.
            if (state == UNPACKED) & (address_of(indices) != 0):
                at, descends = 1, key_at(x, 0, flip) > key_at(x, count - 1, flip)
                while at < count:
                    keys = keys_of(x, load(source + at, count - at, LANES), flip)
                    earlier = keys_of(x, load(source + (at - 1), count - at, LANES), flip)
                    if bit_count(ballot(keys < earlier)) != descends * minimum(count - at, LANES):
                        break
                    at += LANES
                if (at >= count) & descends:
                    for at in range(first, last):
                        indices[at - first] = count - 1 - at
                        if address_of(values):
                            as_bits(values)[at - first] = source[count - 1 - at]
                    return
                if at >= count:
                    for at in range(first, last, LANES):
                        if address_of(values):
                            bits = load(source + at, last - at, LANES)
                            store(as_bits(values) + (at - first), last - at, bits)
                        store(indices + (at - first), last - at, lanes + at)
                    return
            # Find the range of the keys, and so how many low bits must be dropped.
            if state < 0:
                low = high = key_at(x, 0 if state == UNPACKED else pairs[0] & mask, flip)
                if state == UNPACKED:
                    lows = highs = splat(low, LANES)
                    for at in range(0, count, LANES):
                        keys = keys_of(x, load(source + at, count - at, LANES), flip)
                        keys = select(lanes < count - at, keys, lows)
                        lows, highs = minimum(lows, keys), maximum(highs, keys)
                    low, high = lane_min(lows), lane_max(highs)
                else:
                    for at in range(count):
                        key = key_at(x, pairs[at] & mask, flip)
                        low, high = minimum(low, key), maximum(high, key)
                # Halving avoids an overflow. It hides one bit, and rounding down may add another.
                range_bits = 64 + 2 - leading_zeros((high >> 1) - (low >> 1))
                dropped = maximum(range_bits + index_bits - (PAIR_BITS - 1), 0)
                base = low >> dropped
                if (low == high) & (state == INDICES_ONLY):
                    state = 0  # All keys are equal, so the pairs are ready as they are.

        # Pack the pairs, and sort them.
        if state == UNPACKED:
            for at in range(0, count, LANES):
                wide_keys = int64_zeros + keys_of(x, load(source + at, count - at, LANES), flip)
                tops = (wide_keys >> dropped) - base
                store(pairs + at, count - at, (tops << index_bits) | (lanes + at))
        elif state == INDICES_ONLY:
            for at in range(count):
                element = pairs[at] & mask
                pairs[at] = ((key_at(x, element, flip) >> dropped) - base) << index_bits | element
        call(sort_pairs, (pairs, count, first, last))

        if not keys_fit and dropped:
            # A selection may leave pairs that tie with a wanted one anywhere outside the ranks.
            # Gather those, and then sort each run of ties by the bits that were dropped.
            begin, end = first, last
            for at in range(first - 1, -1, -1):
                if (pairs[at] ^ pairs[begin]) <= mask:
                    begin -= 1
                    pairs[at], pairs[begin] = pairs[begin], pairs[at]
            for at in range(last, count):
                if (pairs[at] ^ pairs[end - 1]) <= mask:
                    pairs[at], pairs[end] = pairs[end], pairs[at]
                    end += 1
            for at in range(begin + 1, end + 1):
                if at == end or (pairs[at] ^ pairs[begin]) > mask:
                    if at - begin > 1:
                        ties = pairs + begin, 0, 0, INDICES_ONLY, at - begin
                        ranks = maximum(first - begin, 0), minimum(last, at) - begin
                        call(itself, (sorter, x, ties, ranks))
                    begin = at

        if not address_of(indices):
            return
        # Unpack. A value is decoded from its key where possible, since `x` may miss the cache.
        base = (key_at(x, pairs[first] & mask, flip) >> dropped) - (pairs[first] >> index_bits)
        for at in range(first, last, LANES):
            block = load(pairs + at, last - at, LANES)
            if address_of(values):
                wide_keys = (block >> index_bits) + base
                if (dropped > 0) | any_true(is_shared_key(x, wide_keys, flip)):
                    for rank in range(at, minimum(at + LANES, last)):
                        as_bits(values)[rank - first] = source[pairs[rank] & mask]
                else:
                    decoded = bits_from_key(x, wide_keys, flip)
                    store(as_bits(values) + (at - first), last - at, decoded)
            store(indices + (at - first), last - at, block & mask)

    return run
