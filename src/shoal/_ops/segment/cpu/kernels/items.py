"""The CPU kernel that reduces each item of a batch into accumulators on its stack."""

from typing import NamedTuple

import numpy as np

from shoal._core.dtypes import INT32, DType
from shoal._ops.segment.op import MAX_ITEM_SEGMENTS
from shoal._runtime.cpu.elements import accumulator_dtype
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import in_range
from shoal._runtime.cpu.lib.lanes import converter, load, splat, store
from shoal._runtime.cpu.lib.memory import as_bits, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer


class Batch(NamedTuple):
    data: Pointer
    ids: Pointer
    output: Pointer
    positions: Pointer
    num_rows: int
    num_segments: int
    width: int
    fill: int


def reduce_items(
    op: str, value: DType, id_dtype: DType, position: DType | None, lanes: int
) -> Source:
    """Reduce the items [first, last), one vector of columns at a time."""
    accumulator, mean, has_positions = accumulator_dtype(op, value), op == "mean", bool(position)
    identity, absorb, _ = reducer(f"marked_{op}" if has_positions else op, accumulator)
    widen, size = converter(accumulator), MAX_ITEM_SEGMENTS * lanes
    new_totals, new_integers = stack_array(accumulator, size), stack_array(INT32, size)

    @no_unroll
    @kernel(data=value, ids=id_dtype, output=value, positions=position or INT32)
    def reduce(first: int, last: int, batch: Batch) -> None:
        data, ids, output, positions, num_rows, num_segments, width, fill = batch
        totals, found, counts = new_totals(), new_integers(), new_integers()
        for item in range(first, last):
            for chunk in range((width + lanes - 1) // lanes):
                column, left = chunk * lanes, width - chunk * lanes
                for segment in range(num_segments):
                    counts[segment] = 0
                    store(totals + segment * lanes, lanes, splat(identity, lanes))
                    if has_positions:
                        store(found + segment * lanes, lanes, splat(np.int32(num_rows), lanes))
                for row in range(num_rows):
                    at = item * num_rows + row
                    if not in_range(ids[at], 0, num_segments):
                        continue
                    slot = np.int64(ids[at]) * lanes
                    counts[np.int64(ids[at])] += 1
                    values = widen(load(data + (at * width + column), left, lanes))
                    state = load(totals + slot, lanes, lanes), load(found + slot, lanes, lanes)
                    total, rows = absorb(state[0], state[1], values, splat(np.int32(row), lanes))
                    store(totals + slot, lanes, total)
                    if has_positions:
                        store(found + slot, lanes, rows)
                for segment in range(num_segments):
                    at = (item * num_segments + segment) * width + column
                    total = load(totals + segment * lanes, lanes, lanes)
                    if not counts[segment]:
                        store(as_bits(output) + at, left, splat(fill, lanes))
                    elif mean:
                        store(output + at, left, total / counts[segment])
                    else:
                        store(output + at, left, total)
                    if has_positions:
                        store(positions + at, left, load(found + segment * lanes, lanes, lanes))

    return reduce
