"""Inline functions that start, update and finish the accumulators of a reduction.

A partial result is a `total` and an integer `aux`. That is the position of a maximum or a minimum,
the exponent of a product of floats, or the count of a marked sum. Other reductions do not store it.

Float32 totals halve the memory traffic of float64 ones. To keep them accurate, a segment's totals
are flushed to a float64 row after every `MAX_FLOAT32_TERMS` rows. Only the few long segments need
such a row, so they are handed out on demand, and `aux` then holds the index of each segment's row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import INT32, DType
from shoal._ops.segment.cpu.arguments import Variant
from shoal._runtime.cpu.elements import MARKED, has_exponent, missing_mark
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.integers import keep_branch, select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.memory import fetch_increment, fill_range
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.lib.scaled import ldexp, multiplier, normalize
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS

Step = Callable[..., None]


class Accumulators(NamedTuple):
    """The arrays that unsorted rows are reduced into. The first two may be the outputs."""

    totals: Pointer  # [part, segment, column]
    aux: Pointer
    counts: Pointer  # each segment's size for a mean or a flush, and otherwise whether it has rows
    wide: Pointer  # the float64 rows that float32 totals are flushed to
    num_wide: Pointer  # how many of those are in use


class Partials(NamedTuple):
    has_aux: bool
    initial_aux: Callable[[Any], Any]  # returns `aux` for a run that starts at a given row
    write: Step  # stores `count` lanes of a finished result


def partials(op: str, accumulator: DType, position: DType | None) -> Partials:
    has_positions, divides = position is not None, op == "marked_mean"
    as_position: Any = np.int32 if position is INT32 else np.int64
    missing = as_position(missing_mark(op, position or INT32))

    @inline
    def nothing_found(row: int) -> Any:
        return missing

    @inline
    def zero_exponent(row: int) -> Any:
        return np.int64(0)

    @inline
    def write(output: Pointer, positions: Pointer, count: int, total: Any, aux: Any) -> None:
        store(output, count, total / aux if divides else total)
        if has_positions:
            store(positions, count, aux)

    @inline
    def write_scaled(output: Pointer, positions: Pointer, count: int, total: Any, aux: Any) -> None:
        if has_positions:
            mantissa, exponent = normalize(total, aux)
            write(output, positions, count, mantissa, exponent)
        else:
            store(output, count, ldexp(total, aux))

    if has_exponent(op, accumulator):
        return Partials(True, zero_exponent, write_scaled)
    return Partials(has_positions, nothing_found if op in MARKED else as_position, write)


def update_steps(variant: Variant, counted: bool, accumulate: bool) -> tuple[Step, Step]:
    """Return the steps that clear the segments [first, last), and that add a vector to one.

    With `accumulate`, the totals keep their contents, and only the counts are cleared.
    """
    op, _, accumulator, position, (lanes, _, _) = variant
    (has_aux, initial_aux, _), resets = partials(op, accumulator, position), not accumulate
    identity, combine = reducer(op, accumulator).identity, stored_combiner(op, accumulator)
    multiply_at = multiplier(lanes)

    @inline
    def clear(acc: Accumulators, first: int, last: int, num_rows: int, width: int) -> None:
        if resets:
            fill_range(acc.totals, first * width, last * width, identity)
        if has_aux:
            fill_range(acc.aux, first * width, last * width, initial_aux(num_rows))
        if counted:
            fill_range(acc.counts, first, last, 0)

    @inline
    def add(totals: Pointer, auxes: Pointer, count: int, values: Any, row: int) -> None:
        aux = load(auxes, count, lanes) if has_aux else splat(0, lanes)
        total, aux = combine(load(totals, count, lanes), aux, values, row)
        store(totals, count, total)
        if has_aux:
            store(auxes, count, aux)

    @inline
    def multiply(totals: Pointer, exponents: Pointer, count: int, values: Any, row: int) -> None:
        multiply_at(totals, exponents, count, values)

    return clear, multiply if has_exponent(op, accumulator) else add


def stored_combiner(op: str, accumulator: DType) -> Callable[..., tuple[Any, Any]]:
    """Return the step that combines a stored accumulator with a later value."""
    merge = reducer(op, accumulator).merge

    @inline
    def merge_extrema(total: Any, position: Any, value: Any, row: Any) -> tuple[Any, Any]:
        # Positions start at N. The clamp records a first row that only ties with the identity.
        return merge(total, select(position > row, row, position), value, row)

    return merge_extrema if op in ("max", "min") else merge


def flush_steps(mean: bool, lanes: int) -> tuple[Step, Step]:
    """Return the steps that count an added row, and that finish the segments [first, last).

    The second adds the float64 rows back. It also divides a flushed mean, whose sum may not fit in
    float32, and sets its count to 1.
    """

    @inline
    def count_and_flush(acc: Accumulators, segment: int, width: int) -> None:
        totals, wide_rows, counts, wide_totals, num_wide = acc
        count = counts[segment] + 1
        counts[segment] = count
        if count & MAX_FLOAT32_TERMS - 1 == 0:
            keep_branch()
            is_first = count == MAX_FLOAT32_TERMS
            if is_first:
                wide_rows[segment] = fetch_increment(num_wide)
            # The count of a sum is one byte, so it steps back and never wraps.
            counts[segment] = count if mean else MAX_FLOAT32_TERMS
            narrow, wide, at = totals + segment * width, wide_totals + wide_rows[segment] * width, 0
            while at < width:
                left = width - at
                before = select(is_first, -0.0, load(wide + at, left, lanes))
                store(wide + at, left, before + load(narrow + at, left, lanes))
                store(narrow + at, left, splat(np.float32(-0.0), lanes))
                at += lanes

    @inline
    def add_flushed(acc: Accumulators, first: int, last: int, width: int) -> None:
        totals, wide_rows, counts, wide_totals, num_wide = acc
        first = first if num_wide[0] else last
        while first < last:
            if counts[first] >= MAX_FLOAT32_TERMS:
                narrow, wide, at = totals + first * width, wide_totals + wide_rows[first] * width, 0
                while at < width:
                    left = width - at
                    total = load(wide + at, left, lanes) + load(narrow + at, left, lanes)
                    store(narrow + at, left, total / counts[first] if mean else total)
                    at += lanes
                counts[first] = 1
            first += 1

    return count_and_flush, add_flushed
