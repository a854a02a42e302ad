"""CPU kernels that turn items whose equals are neighbours into classes.

Each part sets a bit for each of its tails, the items that differ from the next, and counts them.
A part then writes the classes whose tails it has, so a long run costs little more than reading it.

`order` has the position of each item, and is absent if the items are in their own order.
"""

from shoal._core.dtypes import INT64, DType
from shoal._ops.unique.cpu.tuning import GROUP
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import (
    address_of,
    as_bits,
    bit_count,
    leading_zeros,
    minimum,
    prefetch,
    trailing_zeros,
)
from shoal._runtime.cpu.lib.lanes import ballot, lane_ids, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import key_at, keys_of


def mark_tails(value: DType, position: DType | None) -> Source:
    """Mark the parts [begin, end). With a `position`, items are rows that `order` leads to."""
    rows = position is not None

    @no_unroll
    @kernel(items=value, order=position or INT64, tails=INT64, tallies=INT64)
    def mark(
        begin: int,
        end: int,
        items: Pointer,
        order: Pointer,
        tails: Pointer,
        tallies: Pointer,
        parts: int,
        count: int,
        width: int,
    ) -> None:
        groups = (count + GROUP - 1) // GROUP
        for part in range(begin, end):
            tally = 0
            for group in range(groups * part // parts, groups * (part + 1) // parts):
                start = group * GROUP
                pairs = count - 1 - start
                bits = 1 << pairs if pairs < GROUP else 0
                if rows:
                    for at in range(start, start + minimum(pairs, GROUP)):
                        row = items + (order[at] if address_of(order) else at) * width
                        after = items + (order[at + 1] if address_of(order) else at + 1) * width
                        column = 0
                        while column < width and key_at(row, column, 0) == key_at(after, column, 0):
                            column += 1
                        bits |= (column < width) << (at - start)
                else:
                    keys = keys_of(items, load(as_bits(items) + start, pairs, GROUP), 0)
                    later = keys_of(items, load(as_bits(items) + (start + 1), pairs, GROUP), 0)
                    bits |= ballot(keys != later)
                tails[group], tally = bits, tally + bit_count(bits)
            tallies[part] = tally

    return mark


def write_classes(value: DType, position: DType, index: DType, rows: bool) -> Source:
    """Write the classes of the parts [begin, end). Elements are in order; `rows` are not."""
    outputs = {"values": value, "inverse": index, "counts": index, "firsts": index}

    @no_unroll
    @kernel(items=value, order=position, tails=INT64, tallies=INT64, **outputs)
    def write(
        begin: int,
        end: int,
        items: Pointer,
        order: Pointer,
        tails: Pointer,
        tallies: Pointer,
        parts: int,
        count: int,
        width: int,
        values: Pointer,
        inverse: Pointer,
        counts: Pointer,
        firsts: Pointer,
        size: int,
    ) -> None:
        groups, number = (count + GROUP - 1) // GROUP, 0
        # A group of items that all differ is copied whole, if its values are all that it gives.
        copies = (not rows) & (address_of(counts) == 0) & (address_of(firsts) == 0)
        for part in range(begin):
            number += tallies[part]
        before = groups * begin // parts
        while before and not tails[before - 1]:
            before -= 1
        head = before * GROUP - leading_zeros(tails[before - 1]) if before else 0

        for group in range(groups * begin // parts, groups * end // parts):
            start, bits = group * GROUP, tails[group]
            held, label = minimum(GROUP, count - start), number
            if address_of(inverse) and not address_of(order):
                earlier = (splat(1, GROUP) << lane_ids(GROUP)) - 1
                store(inverse + start, held, bit_count(earlier & bits) + number)
            elif address_of(inverse):
                for at in range(start, start + held):
                    prefetch(inverse + order[at], 1)
                for lane in range(held):
                    inverse[order[start + lane]] = label
                    label += bits >> lane & 1
            if (bits == -1) & (head == start) & copies & (number < size):
                store(values + number, size - number, load(items + start, GROUP, GROUP))
                head, bits = start + GROUP, 0
            for label in range(number, minimum(number + bit_count(bits), size)):
                stop = start + trailing_zeros(bits) + 1
                if rows:
                    source = items + (order[head] if address_of(order) else head) * width
                    for column in range(width):
                        values[label * width + column] = source[column]
                else:
                    values[label] = items[head]
                if address_of(counts):
                    counts[label] = stop - head
                if address_of(firsts):
                    firsts[label] = order[head] if address_of(order) else head
                head, bits = stop, bits ^ (1 << (stop - 1 - start))
            number += bit_count(tails[group])

    return write
