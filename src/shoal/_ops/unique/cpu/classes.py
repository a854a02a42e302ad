"""CPU kernels that turn items whose equals are neighbours into classes.

Each part of the items marks its heads, the items that differ from the one before, and counts them.
A part then owns the classes whose heads it has. It walks them backwards and stores every item, so
that the head is stored last and no branch depends on where a class ends.

`order` has the position of each item, and is absent if the items are in their own order.
"""

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._cpu.compiler import Source, as_written, kernel
from shoal._cpu.intrinsics import address_of, greater, select
from shoal._cpu.keys import key_at
from shoal._cpu.pointers import Pointer


def mark_heads(value: DType, position: DType | None) -> Source:
    """Mark the parts [begin, end). With a `position`, items are rows that `order` leads to."""
    rows = position is not None

    @kernel(items=value, order=position or INT64, heads=UINT8, tallies=INT64)
    def mark(
        begin: int,
        end: int,
        items: Pointer,
        order: Pointer,
        heads: Pointer,
        tallies: Pointer,
        parts: int,
        count: int,
        width: int,
    ) -> None:
        for part in range(begin, end):
            start, tally = count * part // parts, 0
            if start == 0:
                heads[0] = tally = 1
            for at in range(greater(start, 1), count * (part + 1) // parts):
                if rows:
                    row = items + (order[at] if address_of(order) else at) * width
                    earlier = items + (order[at - 1] if address_of(order) else at - 1) * width
                    column = 0
                    while column < width and key_at(row, column, 0) == key_at(earlier, column, 0):
                        column += 1
                    head = column < width
                else:
                    head = key_at(items, at, 0) != key_at(items, at - 1, 0)
                heads[at] = head
                tally += head
            tallies[part] = tally

    return mark


def write_classes(value: DType, position: DType, index: DType, rows: bool) -> Source:
    """Write the classes of the parts [begin, end). Elements are in order; `rows` are not."""

    @as_written
    @kernel(
        items=value,
        order=position,
        heads=UINT8,
        tallies=INT64,
        values=value,
        inverse=index,
        counts=index,
        firsts=index,
    )
    def write(
        begin: int,
        end: int,
        items: Pointer,
        order: Pointer,
        heads: Pointer,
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
        lowest = number = 0
        for part in range(end):
            number += tallies[part]
            lowest = select(part < begin, number, lowest)
        at = count * end // parts
        while (number > lowest) & (at < count) and not heads[at]:
            at += 1
        stop = at
        while number > lowest:
            at -= 1
            head, source = heads[at], order[at] if address_of(order) else at
            if address_of(inverse):
                inverse[source] = number - 1
            if number <= size:
                if not rows:
                    values[number - 1] = items[at]
                elif head:
                    for column in range(width):
                        values[(number - 1) * width + column] = items[source * width + column]
                if address_of(counts):
                    counts[number - 1] = stop - at
                if address_of(firsts):
                    firsts[number - 1] = source
            stop, number = select(head != 0, at, stop), number - head

    return write
