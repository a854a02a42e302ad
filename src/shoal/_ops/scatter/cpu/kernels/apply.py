"""CPU kernels that apply a gather, a reset or a reduction to each indexed element of a tile.

Only `to_rows` reads the tile's `low`; for the others it is 0. For a mean they count the updates in
`counts`: of each element, or of each row if they work on whole rows. For a product of floats,
`counts` holds the exponent of each element instead.
"""

from collections.abc import Callable

import numpy as np

from shoal._core.dtypes import INT32, INT64
from shoal._ops.scatter.cpu.kernels.tiles import Tile, strides_at
from shoal._ops.scatter.cpu.tiling import Variant
from shoal._ops.scatter.cpu.tuning import (
    GROUP,
    INDICES_AHEAD,
    MAX_NARROW_WIDTH,
    MAX_PREFETCHED_PER_UPDATE,
    SHARING_SLICES,
)
from shoal._runtime.cpu.elements import has_exponent
from shoal._runtime.cpu.lib.compiler import Source, forceinline, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.gathers import compress_in_range, gather_all
from shoal._runtime.cpu.lib.integers import clamp, in_range, likely, maximum, minimum, select
from shoal._runtime.cpu.lib.lanes import converter, load, splat, store
from shoal._runtime.cpu.lib.memory import fill_range, prefetch, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.lib.scaled import multiplier
from shoal._runtime.cpu.tuning import BATCH_ROWS, LANES, MAX_PREFETCH_ROWS, PREFETCH_BYTES


def to_elements(variant: Variant, across: bool, contiguous: bool, unit: bool) -> Source:
    """Apply one index to each element.

    The inner loop has stride 1 in the index and the values if `contiguous`, and in the target if
    `unit`. Indices are loaded a few steps ahead. Otherwise a processor that may not speculate past
    a store would wait for the address of each element before it loads the next index.
    """
    update, group = _guarded_action(variant, 1), stack_array(INT64, GROUP)
    lead_elements = PREFETCH_BYTES // (variant.value.size + variant.indices.size)

    @_tile_kernel(variant)
    def apply(tile: Tile) -> None:
        target, index, values, counts, outer, inner, _, high, record = tile
        strides = strides_at(record)
        idx_step, target_step = strides.indexed, strides.target_inner if across else 0
        index_step, values_step = strides.index_inner, strides.values_inner
        if contiguous:
            index_step = values_step = 1
        if unit:
            idx_step, target_step = (idx_step, 1) if across else (1, 0)
        loaded = group()
        lead = clamp(lead_elements // inner, 1, MAX_PREFETCH_ROWS) if across else lead_elements
        # Prefetch the next slice of the target during this one, if most of it will be indexed.
        pace = high * GROUP // inner * idx_step if high <= MAX_PREFETCHED_PER_UPDATE * inner else 0
        index_lead = lead * (strides.index_outer if across else index_step)
        values_lead = lead * (strides.values_outer if across else values_step)
        for row in range(outer):
            row_index = index + row * strides.index_outer
            row_values = values + row * strides.values_outer
            elements = target + row * strides.target_outer
            row_counts = counts + row * strides.target_outer
            at, next_slice = 0, elements + strides.next_slice
            while at + GROUP <= inner:
                prefetch(row_index + index_lead, GROUP)
                prefetch(row_values + values_lead, GROUP)
                if not across:
                    prefetch(next_slice, 1)
                    next_slice = next_slice + pace
                for member in range(INDICES_AHEAD):
                    loaded[member] = row_index[member * index_step]
                for member in range(GROUP):
                    later = member + INDICES_AHEAD
                    if later < GROUP:
                        loaded[later] = row_index[later * index_step]
                    offset = member * target_step + loaded[member] * idx_step
                    inside = likely(in_range(loaded[member], 0, high))
                    value = row_values + member * values_step
                    update(elements + offset, row_counts + offset, value, 1, inside)
                row_index = row_index + GROUP * index_step
                row_values = row_values + GROUP * values_step
                elements = elements + GROUP * target_step
                row_counts = row_counts + GROUP * target_step
                at += GROUP
            prefetch(row_index + (index_lead + (inner - at - 1) * index_step), 1)
            prefetch(row_values + (values_lead + (inner - at - 1) * values_step), 1)
            for member in range(inner - at):
                idx = np.int64(row_index[member * index_step])
                offset, inside = member * target_step + idx * idx_step, in_range(idx, 0, high)
                value = row_values + member * values_step
                update(elements + offset, row_counts + offset, value, 1, inside)

    return apply


def to_slices(variant: Variant) -> Source:
    """Apply each index to several contiguous slices, which all have the same indices.

    They share its load and its range check, and their updates do not wait for each other. As in
    `to_elements`, an index is loaded before the stores that precede its use.
    """
    update = _guarded_action(variant, 1)

    @forceinline
    def sweep(tile: Tile, first: int, members: int) -> None:
        target, index, values, counts, _, length, _, high, record = tile
        strides = strides_at(record)
        elements, tallies = (
            target + first * strides.target_outer,
            counts + first * strides.target_outer,
        )
        row, following = values + first * strides.values_outer, np.int64(index[0])
        for at in range(length):
            idx, following = following, np.int64(index[minimum(at + 1, length - 1)])
            inside = in_range(idx, 0, high)
            for member in range(members):
                start, value = member * strides.target_outer, row + member * strides.values_outer
                update(elements + start + idx, tallies + start + idx, value + at, 1, inside)

    @_tile_kernel(variant)
    def apply(tile: Tile) -> None:
        grouped = tile.outer - tile.outer % SHARING_SLICES
        for first in range(0, grouped, SHARING_SLICES):
            sweep(tile, first, SHARING_SLICES)
        if tile.outer & 2:
            sweep(tile, grouped, 2)
        if tile.outer & 1:
            sweep(tile, tile.outer - 1, 1)

    return apply


def from_slices(variant: Variant) -> Source:
    """Gather from slices like those of `to_slices`, with the processor's vector gathers."""
    as_longs, as_ints = converter(INT64), converter(INT32)

    @no_unroll
    @_tile_kernel(variant)
    def apply(tile: Tile) -> None:
        target, index, values, _, slices, length, _, high, record = tile
        strides = strides_at(record)
        for first in range(0, slices, SHARING_SLICES):
            for at in range(0, length, LANES):
                idx = as_longs(load(index + at, length - at, LANES))
                inside = (idx >= 0) & (idx < high)
                safe = select(inside, as_ints(idx), as_ints(splat(0, LANES)))
                for row in range(first, minimum(first + SHARING_SLICES, slices)):
                    found = gather_all(target + row * strides.target_outer, safe)
                    out = values + (row * strides.values_outer + at)
                    store(out, length - at, select(inside, found, found ^ found))

    return apply


def from_rows(variant: Variant, lanes: int) -> Source:
    """Gather rows like those of `to_rows`. A row's last vector overlaps, and so needs no mask."""
    lead_elements = PREFETCH_BYTES // variant.value.size

    @no_unroll
    @_tile_kernel(variant)
    def apply(tile: Tile) -> None:
        target, index, values, _, rows, width, _, high, record = tile
        strides, last = strides_at(record), maximum(width - lanes, 0)
        lead = clamp(lead_elements // width, 1, MAX_PREFETCH_ROWS)
        for row in range(rows):
            idx, later = np.int64(index[row * strides.index_outer]), minimum(row + lead, rows - 1)
            out, next_out = (
                values + row * strides.values_outer,
                values + later * strides.values_outer,
            )
            if not likely(in_range(idx, 0, high)):
                fill_range(out, 0, width, 0)
                continue
            elements = target + idx * strides.indexed
            next_elements = target + np.int64(index[later * strides.index_outer]) * strides.indexed
            prefetch(next_elements + last, 1)
            prefetch(next_elements + (width - 1), 1)
            for column in range(0, last, lanes):
                prefetch(next_elements + column, lanes)
                prefetch(next_out + column, lanes)
                store(out + column, lanes, load(elements + column, lanes, lanes))
            store(out + last, width, load(elements + last, width, lanes))

    return apply


def to_rows(variant: Variant, lanes: int) -> Source:
    """Scatter with one index for each row, which is contiguous in the values and in the target.

    Each batch of rows is first filtered to those in range. That takes no branch, and tells which
    rows to prefetch.
    """
    act, counted = _action(variant, lanes), variant.counter is not None and variant.op == "mean"
    narrow = lanes <= MAX_NARROW_WIDTH  # then filtering is most of a scatter's work
    batch, lead_elements = stack_array(INT64, BATCH_ROWS), PREFETCH_BYTES // variant.value.size

    @no_unroll
    @_tile_kernel(variant)
    def apply(tile: Tile) -> None:
        target, index, values, counts, rows, width, low, high, record = tile
        strides = strides_at(record)
        kept, lead = batch(), clamp(lead_elements // width, 1, MAX_PREFETCH_ROWS)
        for begin in range(0, rows, BATCH_ROWS):
            size, first, end = 0, begin, minimum(begin + BATCH_ROWS, rows)
            if narrow and strides.index_outer == 1:
                size, first = compress_in_range(kept, index, begin, end, low, high), end
            for row in range(first, end):
                kept[size] = row
                size += in_range(index[row * strides.index_outer], low, high)
            for at in range(size):
                row, ahead = kept[at], kept[minimum(at + lead, size - 1)]
                idx = np.int64(index[row * strides.index_outer])
                elements = target + idx * strides.indexed
                row_values = values + row * strides.values_outer
                next_idx = np.int64(index[ahead * strides.index_outer])
                next_elements = target + next_idx * strides.indexed
                next_values = values + ahead * strides.values_outer
                prefetch(next_elements + (width - 1), 1)
                prefetch(next_values + (width - 1), 1)
                column = 0
                while column < width:
                    prefetch(next_elements + column, lanes)
                    prefetch(next_values + column, lanes)
                    exponents = counts + (idx * strides.indexed + column)
                    act(elements + column, exponents, row_values + column, width - column)
                    column += lanes
                if counted:
                    counts[idx] += np.float32(1)

    return apply


def to_narrow_rows(variant: Variant, lanes: int) -> Source:
    """Apply one index to each row that fits a vector. Filtering such rows first would not pay."""
    update, scaled = _guarded_action(variant, lanes), has_exponent(variant.op, variant.accumulator)

    @no_unroll
    @_tile_kernel(variant)
    def apply(tile: Tile) -> None:
        target, index, values, counts, rows, width, _, high, record = tile
        strides = strides_at(record)
        for row in range(rows):
            ahead = minimum(row + MAX_PREFETCH_ROWS, rows - 1)
            prefetch(target + np.int64(index[ahead * strides.index_outer]) * strides.indexed, 1)
            idx = np.int64(index[row * strides.index_outer])
            row_values = values + row * strides.values_outer
            inside, offset = in_range(idx, 0, high), idx * strides.indexed
            update(target + offset, counts + (offset if scaled else idx), row_values, width, inside)

    return apply


def _tile_kernel(variant: Variant) -> Callable[[Callable[[Tile], None]], Source]:
    _, _, value, accumulator, indices, counter = variant
    return kernel(target=accumulator, indices=indices, values=value, counts=counter or INT64)


def _guarded_action(variant: Variant, lanes: int) -> Callable[..., None]:
    """Return `_action` with the range check, and with the count of a mean."""
    gathers, act = variant.action == "gather", _action(variant, lanes)
    counted = variant.counter is not None and variant.op == "mean"

    @inline
    def update(
        elements: Pointer, counts: Pointer, values: Pointer, count: int, inside: bool
    ) -> None:
        if inside:
            act(elements, counts, values, count)
            if counted:
                counts[0] += np.float32(1)
        elif gathers:
            store(values, count, splat(0, lanes))

    return update


def _action(variant: Variant, lanes: int) -> Callable[..., None]:
    """Return the function that applies the action to `count` elements, or at most one vector."""
    action, op, _, total, *_ = variant
    (identity, absorb, _), multiply_at = reducer(op, total), multiplier(lanes)

    def gather(elements: Pointer, exponents: Pointer, values: Pointer, count: int) -> None:
        store(values, count, load(elements, count, lanes))

    def reset(elements: Pointer, exponents: Pointer, values: Pointer, count: int) -> None:
        store(elements, count, splat(identity, lanes))

    def reduce(elements: Pointer, exponents: Pointer, values: Pointer, count: int) -> None:
        totals, updates = load(elements, count, lanes), load(values, count, lanes)
        store(elements, count, absorb(totals, splat(0, lanes), updates, 0)[0])

    def scale(elements: Pointer, exponents: Pointer, values: Pointer, count: int) -> None:
        multiply_at(elements, exponents, count, load(values, count, lanes))

    if action == "reduce":
        return inline(scale if has_exponent(op, total) else reduce)
    return inline(gather if action == "gather" else reset)
