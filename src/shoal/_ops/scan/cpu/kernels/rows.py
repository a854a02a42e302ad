"""CPU kernels that scan rows: reduce-then-scan for sorted segments, and a table for unsorted ids.

Sorted rows are cut into parts whose size depends only on the shape. `reduce_parts` reduces the last
segment of each part to a carry. `scan_parts` merges the carries that precede a part, and scans it
from there. So the result does not depend on the number of threads, and all of them share one huge
segment. A running result is reset by a select, so short segments mispredict no branch.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._ops.scan.cpu.arguments import (
    MAX_NARROW_WIDTH,
    PANEL_COLUMNS,
    Layout,
    Operands,
    Segments,
    Variant,
)
from shoal._ops.scan.cpu.kernels.steps import State, clearer, steps_for, term_loader
from shoal._ops.scan.cpu.kernels.vector_sums import vector_sums
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, in_range, maximum, minimum, select
from shoal._runtime.cpu.lib.lanes import lane_ids, lane_sum, load, splat, store
from shoal._runtime.cpu.lib.memory import (
    address_of,
    call,
    pointer_to,
    prefetch,
    stack_array,
)
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import BATCH_ROWS, LANES, MAX_PREFETCH_ROWS

_ROWS_AHEAD = 8  # the prefetch distance for rows that are read through a permutation


class _Slots(NamedTuple):
    """Running results in memory. A slot holds one vector of values, and then any `aux`."""

    initial: Callable[[], State]
    read: Callable[..., State]  # (slots, number)
    put: Callable[..., None]  # (slots, number, state)


def _slots(variant: Variant, identity: Any) -> _Slots:
    lanes, has_aux, as_auxes = variant.lanes, variant.has_aux, pointer_to(INT64)
    columns, size = variant.columns, variant.slot_words

    @forceinline
    def initial() -> State:
        return splat(identity, lanes), splat(0, lanes)

    @forceinline
    def read(slots: Pointer, number: int) -> State:
        slot = slots + number * size
        auxes = as_auxes(address_of(slot + columns))
        aux = load(auxes, columns, lanes) if has_aux else splat(0, lanes)
        return load(slot, columns, lanes), aux

    @forceinline
    def put(slots: Pointer, number: int, state: State) -> None:
        slot = slots + number * size
        store(slot, columns, state[0])
        if has_aux:
            store(as_auxes(address_of(slot + columns)), columns, state[1])

    return _Slots(initial, read, put)


@forceinline
def _row_at(segments: Segments, position: int) -> Any:
    return segments.order[position] if address_of(segments.order) else position


def _pointers(variant: Variant, index: DType) -> dict[str, DType]:
    return {**variant.pointers, "order": index, "bounds": INT64, "carries": variant.accumulator}


def reduce_parts(variant: Variant, index: DType) -> Source:
    """Write the carries of the tasks [first, last), none of which is in the last part.

    A carry is the state after a part's last segment. A recurrence follows it with the product of
    that segment's factors.
    """
    identity, advance, _, _, times, factor = steps_for(variant)
    initial, read, put = _slots(variant, identity)
    lanes, columns, is_recurrence = variant.lanes, variant.columns, variant.is_recurrence
    is_wide, kinds = columns > MAX_NARROW_WIDTH, 1 + is_recurrence
    is_flat_sum = variant.is_flat_sum
    load_terms, slot_words = term_loader(variant, LANES), variant.slot_words

    @no_unroll
    @kernel(**_pointers(variant, index))
    def reduce(
        first: int, last: int, operands: Operands, layout: Layout, segments: Segments, carries: Any
    ) -> None:
        num_rows, width, vectors = layout.num_rows, layout.width, -(-layout.width // columns)
        for task in range(first, last):
            part, left = task // layout.panels, task % layout.panels * PANEL_COLUMNS
            end = (part + 1) * layout.part_rows
            begin = maximum(segments.bounds[2 + part], end - layout.part_rows)
            slots = carries + (part * vectors + left // columns) * kinds * slot_words
            used = -(-minimum(width - left, PANEL_COLUMNS) // columns) if is_wide else 1
            state, gain = initial(), (splat(identity + 1, lanes), splat(0, lanes))
            if is_flat_sum and not address_of(segments.order):
                at, totals = num_rows - end if operands.reverse else begin, splat(identity, LANES)
                while begin < end:
                    totals = totals + load_terms(operands, at, end - begin)
                    at, begin = at + LANES, begin + LANES
                state = splat(lane_sum(totals), lanes), state[1]

            for step in range(begin, end):
                row = _row_at(segments, num_rows - 1 - step if operands.reverse else step)
                for vector in range(used):
                    column = left + vector * columns
                    at, count = row * width + column, width - column if columns > 1 else 1
                    if is_wide:
                        state = read(slots, kinds * vector) if step > begin else initial()
                    state = advance(operands, at, count, state)
                    if is_wide:
                        put(slots, kinds * vector, state)
                    if is_recurrence:
                        gain = read(slots, kinds * vector + 1) if is_wide else gain
                        own = factor(operands, at, count)
                        gain = times(gain, own) if step > begin else own
                        put(slots, kinds * vector + 1, gain)
            if not is_wide:
                put(slots, 0, state)

    return reduce


def scan_parts(variant: Variant, index: DType) -> Source:
    """Scan the tasks [first, last)."""
    identity, advance, write, merge, times, _ = steps_for(variant)
    (initial, read, put), clear = _slots(variant, identity), clearer(variant)
    columns, lanes, is_recurrence = variant.columns, variant.lanes, variant.is_recurrence
    is_wide, kinds = columns > MAX_NARROW_WIDTH, 1 + is_recurrence
    is_flat_sum = variant.is_flat_sum
    sum_forward, sum_backward = (vector_sums(variant, identity, each) for each in (False, True))
    new_marks = stack_array(UINT8, BATCH_ROWS + 1)
    panel_words = (PANEL_COLUMNS // columns if is_wide else 1) * variant.slot_words
    new_slots = stack_array(variant.accumulator, panel_words)

    @forceinline
    def carry_into(part: int, vector: int, layout: Layout, bounds: Any, carries: Any) -> Any:
        state, vectors = initial(), -(-layout.width // columns)
        for earlier in range(bounds[1 + part] // layout.part_rows if part else 0, part):
            slot = (earlier * vectors + vector) * kinds
            if is_recurrence:
                state = times(state, read(carries, slot + 1))
            state = merge(state, read(carries, slot))
        return state

    @no_unroll
    @kernel(**_pointers(variant, index))
    def scan(
        first: int, last: int, operands: Operands, layout: Layout, segments: Segments, carries: Any
    ) -> None:
        num_rows, width = layout.num_rows, layout.width if columns > 1 else 1
        marks, slots, reverse, bounds = new_marks(), new_slots(), operands.reverse, segments.bounds
        direction, origin = (-1, num_rows - 1) if reverse else (1, 0)
        for task in range(first, last):
            part, left = task // layout.panels, task % layout.panels * PANEL_COLUMNS
            left = left if is_wide else 0
            used = -(-minimum(width - left, PANEL_COLUMNS) // columns) if is_wide else 1
            start, stop = part * layout.part_rows, minimum((part + 1) * layout.part_rows, num_rows)
            begin, end = clamp(bounds[0], start, stop), clamp(bounds[1], start, stop)
            for skipped in range(start, stop - (end - begin)):
                step = skipped if skipped < begin else skipped + (end - begin)
                row = _row_at(segments, origin + direction * step)
                for vector in range(used):
                    column = left + vector * columns
                    clear(operands, row * width + column, width - column)

            for vector in range(used):
                carry = carry_into(part, left // columns + vector, layout, bounds, carries)
                put(slots, vector, carry)
            state = read(slots, 0)
            while begin < end:
                rows, position = minimum(end - begin, BATCH_ROWS), origin + direction * begin
                low = position + 1 - rows if reverse else position
                sizes = low, low + rows, num_rows, layout.num_segments
                call(segments.mark_boundaries, (segments.ids, marks, sizes))
                heads, begin = marks + (reverse - low), begin + rows
                if is_flat_sum and not address_of(segments.order):
                    if reverse:
                        sum_backward(operands, heads, low, rows, slots)
                    else:
                        sum_forward(operands, heads, low, rows, slots)
                    continue
                for _ in range(rows):
                    is_head, row = lane_ids(lanes) < heads[position], _row_at(segments, position)
                    if is_wide and address_of(segments.order):
                        ahead = clamp(position + direction * _ROWS_AHEAD, 0, num_rows - 1)
                        prefetch(operands.data + segments.order[ahead] * width + left, LANES)
                        prefetch(operands.output + segments.order[ahead] * width + left, LANES)
                    for vector in range(used):
                        column = left + vector * columns
                        at, count = row * width + column, width - column
                        value, aux = read(slots, vector) if is_wide else state
                        before = select(is_head, identity, value), select(is_head, 0, aux)
                        state = advance(operands, at, count, before)
                        write(operands, at, count, before, state)
                        if is_wide:
                            put(slots, vector, state)
                    position += direction

    return scan


def scan_by_id(variant: Variant, id_dtype: DType) -> Source:
    """Scan narrow rows whose ids are in any order. `table` has a slot for each segment."""
    identity, advance, write, *_ = steps_for(variant)
    (initial, read, put), clear = _slots(variant, identity), clearer(variant)
    columns, slot_words = variant.columns, variant.slot_words

    @no_unroll
    @kernel(**variant.pointers, ids=id_dtype, table=variant.accumulator)
    def scan(operands: Operands, layout: Layout, ids: Pointer, table: Pointer) -> None:
        num_rows, num_segments = layout.num_rows, layout.num_segments
        width = layout.width if columns > 1 else 1
        for segment in range(num_segments):
            put(table, segment, initial())
        row, direction = (num_rows - 1, -1) if operands.reverse else (0, 1)
        for _ in range(num_rows):
            ahead = ids[clamp(row + direction * MAX_PREFETCH_ROWS, 0, num_rows - 1)]
            prefetch(table + np.int64(ahead) * slot_words, 1)
            if in_range(ids[row], 0, num_segments):
                before = read(table, np.int64(ids[row]))
                after = advance(operands, row * width, width, before)
                put(table, np.int64(ids[row]), after)
                write(operands, row * width, width, before, after)
            else:
                clear(operands, row * width, width)
            row += direction

    return scan
