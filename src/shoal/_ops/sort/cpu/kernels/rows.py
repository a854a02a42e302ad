"""CPU kernels in which a thread sorts or selects whole rows."""

import numpy as np

from shoal._core.dtypes import DTYPES, INT64, UINT8, DType
from shoal._ops.sort.cpu.tuning import WHOLE_ROW
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import (
    address_of,
    as_bits,
    call,
    in_range,
    select,
    stack_array,
)
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import keys_of


def count_ranks(value: DType, index: DType, lanes: int) -> Source:
    """Sort the rows [begin, end), each of which fits `lanes`.

    An element's rank is the number of keys that are less, plus the number of its equals so far.
    """
    key = DTYPES[f"int{8 * value.size}"]
    new_keys, new_counts = stack_array(key, lanes), stack_array(UINT8, 2 * lanes)
    zero = np.dtype(key.name).type(0)

    @no_unroll
    @kernel(x=value, values=value, positions=index)
    def count(
        begin: int,
        end: int,
        x: Pointer,
        values: Pointer,
        positions: Pointer,
        flip: int,
        length: int,
        first: int,
        last: int,
    ) -> None:
        each_key, lesser_keys = new_keys(), new_counts()
        equals = lesser_keys + lanes
        for row in range(begin, end):
            source, start = x + row * length, row * (last - first) - first
            keys, counts = (
                keys_of(x, load(as_bits(source), length, lanes), flip),
                splat(zero, lanes),
            )
            store(each_key, lanes, keys)
            for at in range(length):
                counts = select(keys > each_key[at], counts + 1, counts)
            store(lesser_keys, lanes, counts)
            store(equals, lanes, splat(zero, lanes))
            for at in range(length):
                rank = lesser_keys[at] + equals[lesser_keys[at]]
                equals[lesser_keys[at]] += 1
                if in_range(rank, first, last):
                    positions[start + rank] = at
                    if address_of(values):
                        as_bits(values)[start + rank] = as_bits(source)[at]

    return count


def order_rows(value: DType, index: DType) -> Source:
    """Order each row of the parts [begin, end), in the words of the first of those parts."""

    @no_unroll
    @kernel(x=value, values=value, positions=index, words=INT64)
    def walk(
        begin: int,
        end: int,
        order: int,
        sorter: int,
        flip: int,
        position_bits: int,
        x: Pointer,
        values: Pointer,
        positions: Pointer,
        words: Pointer,
        parts: int,
        rows: int,
        length: int,
        first: int,
        last: int,
    ) -> None:
        shared, own = (order, sorter, flip, position_bits), words + begin * length
        for row in range(rows * begin // parts, rows * end // parts):
            start = row * (last - first)
            outputs = select(address_of(values) != 0, values + start, values), positions + start
            call(order, (shared, x + row * length, own, outputs, WHOLE_ROW, length, first, last))

    return walk
