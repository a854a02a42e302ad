"""CPU kernels for elements whose keys span a short range, so that each key can have a slot.

Each part has a table of `span` slots, from the key `low` on. A slot is two numbers: how often its
key occurs, and where it first does. Once classes are numbered, the first table has those instead.
"""

from shoal._core.dtypes import DType
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import address_of, as_bits, fill_range, select
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import key_at


def count_keys(value: DType, position: DType) -> Source:
    """Fill the tables of the parts [begin, end), each from its last element to its first."""

    @no_unroll
    @kernel(x=value, slots=position)
    def tally(
        begin: int,
        end: int,
        x: Pointer,
        slots: Pointer,
        low: int,
        span: int,
        parts: int,
        count: int,
    ) -> None:
        for part in range(begin, end):
            table = slots + 2 * part * span
            fill_range(table, 0, 2 * span, 0)
            for at in range(count * (part + 1) // parts - 1, count * part // parts - 1, -1):
                slot = table + 2 * (key_at(x, at, 0) - low)
                slot[0], slot[1] = slot[0] + 1, at

    return tally


def number_keys(value: DType, position: DType, index: DType) -> Source:
    """Write the first `size` classes, and give the number of all."""

    @no_unroll
    @kernel(x=value, slots=position, values=value, counts=index, firsts=index)
    def number(
        x: Pointer,
        slots: Pointer,
        span: int,
        parts: int,
        values: Pointer,
        counts: Pointer,
        firsts: Pointer,
        size: int,
    ) -> int:
        found = 0
        for key in range(span):
            total = first = 0
            for part in range(parts):
                slot = slots + 2 * (part * span + key)
                first, total = select(total == 0, slot[1], first), total + slot[0]
            if (total > 0) & (found < size):
                as_bits(values)[found] = as_bits(x)[first]
                if address_of(counts):
                    counts[found] = total
                if address_of(firsts):
                    firsts[found] = first
            slots[key] = found  # over slots that have been read
            found += total > 0
        return found

    return number


def label_elements(value: DType, position: DType, index: DType) -> Source:
    """Give the elements [begin, end) the numbers of their classes."""

    @no_unroll
    @kernel(x=value, labels=position, inverse=index)
    def label(
        begin: int, end: int, x: Pointer, labels: Pointer, low: int, inverse: Pointer
    ) -> None:
        for at in range(begin, end):
            inverse[at] = labels[key_at(x, at, 0) - low]

    return label
