"""How a CPU kernel reduces consecutive rows of one element: a vector of rows at a time.

A vector's lanes are folded in halves, so no addition waits for the one before it, and no branch
depends on the length of a short run.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import INT32, DType
from shoal._ops.grouping.cpu.kernels.ids import Boundaries
from shoal._ops.segment.cpu.recipes import Feed, Recipe
from shoal._ops.segment.op import Op
from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.lib.intrinsics import minimum, prefetch, select, trailing_zeros
from shoal._runtime.cpu.lib.lanes import (
    ballot,
    converter,
    lane_ids,
    lane_max,
    lane_min,
    lane_sum,
    load,
    splat,
    store,
)
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.tuning import PREFETCH_BYTES

# More lanes end more runs in one step, and waste more on a short one.
LONG_LANES, SHORT_LANES = 32, 8


def shares_vectors(op: Op, recipe: Recipe, lanes: int) -> bool:
    """Whether rows are single elements as they are stored. A product keeps its factors in order."""
    stored = not (recipe.is_scattered or recipe.weighting or recipe.term)
    return lanes == 1 and stored and op != "prod"


def run_in_vectors(
    op: Op,
    recipe: Recipe,
    accumulator: DType,
    position: DType | None,
    extent: Callable[..., int],
    lanes: int = LONG_LANES,
) -> Callable[..., tuple[int, int]]:
    """What `runs.run_in_registers` gives, for rows that share vectors."""
    located, mean, extreme = position is not None, op == "mean", op in ("max", "min")
    value = recipe.value
    (identity, absorb, _), lead = reducer(op, accumulator), PREFETCH_BYTES // value.size
    as_position = np.int32 if position is INT32 else np.int64
    # The roundings of one vector's sum in float32 are nothing beside that of a 16-bit result.
    subtotal = recipe.working if value.size == 2 and recipe.working else accumulator
    as_totals, as_ints = converter(subtotal), converter(INT32)
    padding = reducer(op, value).identity
    best_lane = lane_max if op == "max" else lane_min

    @inline
    def winner(values: Any) -> Any:
        """The first lane with a NaN, or else with the best value."""
        nans = ballot(values != values)
        return trailing_zeros(select(nans != 0, nans, ballot(values == best_lane(values))))

    @inline
    def reduce_run(
        feed: Feed,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        founds: Pointer,
        segment: int,
        begin: int,
        end: int,
        width: int,
        completes: bool,
    ) -> tuple[int, int]:
        total, found, top = splat(identity, 1), splat(as_position(begin), 1), begin
        while True:
            bottom = extent(ids, segment, top, end, lanes)
            prefetch(feed.data + (top + lead), lanes)
            inside = as_ints(lane_ids(lanes)) < bottom - top
            values = load(feed.data + top, end - top, lanes)
            values = select(inside, values, splat(padding, lanes))
            if extreme:
                row = minimum(top + winner(values), bottom - 1)  # the last vector may be empty
                total, found = absorb(total, found, as_totals(load(feed.data + row, 1, 1)), row)
            else:
                total = total + lane_sum(as_totals(values))
            if bottom < top + lanes:
                break
            top = bottom
        if completes:
            store(table, 1, total / (bottom - begin) if mean else total)
        else:
            store(totals, 1, total)
        if located:
            store(positions if completes else founds, 1, found)
        return bottom, bottom - begin

    return reduce_run


def short_runs(
    op: Op, recipe: Recipe, accumulator: DType, position: DType | None, boundaries: Boundaries
) -> Callable[..., int]:
    """What `runs.runs_by_scan` gives, for rows that share vectors and have no ids to scan."""
    _, reaches, extent = boundaries
    reduce_run = run_in_vectors(op, recipe, accumulator, position, extent, SHORT_LANES)

    @inline
    def reduce_runs(
        feed: Feed,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        begin: int,
        end: int,
        head: int,
        tail: int,
        width: int,
    ) -> int:
        for segment in range(head + 1, tail):
            if reaches(ids, segment, begin, end):
                entry, place = table + segment, positions + segment
                begin, _ = reduce_run(
                    feed, ids, entry, place, entry, place, segment, begin, end, 1, True
                )
        return begin

    return reduce_runs
