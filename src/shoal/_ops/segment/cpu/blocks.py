"""How a CPU kernel reduces a run of rows that lie anywhere in the data: a block at a time.

The end of a block is found first, so that the loop over its rows does little but load them. Rows
that are wider than a vector take that loop once for each vector of columns.
"""

from collections.abc import Callable

import numpy as np

from shoal._core.dtypes import FLOAT32, INT32, DType
from shoal._cpu.compiler import inline
from shoal._cpu.intrinsics import greater, keep_branch, select
from shoal._cpu.lanes import load, repeat, store
from shoal._cpu.pointers import Pointer
from shoal._cpu.reducer import reducer
from shoal._ops.segment.cpu.reader import reader
from shoal._ops.segment.cpu.recipes import Feed, Fit, Recipe
from shoal._ops.segment.params import Op

# Longer blocks spill their totals less often, but round more, and search more ids in a short run.
BLOCK_ROWS = 32
# Rows with sources are often cached, and then widening them takes longer than loading them. So from
# this width on, a block of float32 ones is summed in that type.
MIN_SUBTOTAL_LANES = 16
# Data up to this size stays in the second-level cache, where prefetching it only costs time.
MAX_CACHED_BYTES = 1 << 18


def run_in_blocks(
    op: Op,
    recipe: Recipe,
    accumulator: DType,
    position: DType | None,
    extent: Callable[..., int],
    fit: Fit,
) -> Callable[..., tuple[int, int]]:
    """What `runs.run_in_registers` gives, for scattered rows. That at `begin` is not dropped."""
    located, mean, (lanes, _, tiled) = position is not None, op == "mean", fit
    identity, absorb = reducer(op, accumulator)
    as_position = np.int32 if position is INT32 else np.int64
    (keeps, read, fetch, lead), permuted = reader(recipe, lanes), recipe.order is not None
    copied = recipe.source is not None and recipe.working is FLOAT32
    subtotalled = copied and op in ("sum", "mean") and lanes >= MIN_SUBTOTAL_LANES
    opening, reloads = np.float32(0) if subtotalled else identity, not subtotalled
    cached_elements = MAX_CACHED_BYTES // recipe.value.size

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
        top, entry = begin, greater(segment, 0)  # the total of dropped rows is never used
        far, count = permuted | (feed.length * width > cached_elements), 0
        while True:
            bottom = extent(ids, segment, top, end, BLOCK_ROWS)
            ended, resumed = bottom < top + BLOCK_ROWS, top > begin
            ahead, column = select(bottom + lead <= end, lead, 0), 0
            count += bottom - top
            while True:
                left, row = width - column, top
                total = repeat(opening, lanes)
                found = repeat(as_position(feed.order[begin] if permuted else begin), lanes)
                if reloads:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
                    if resumed:
                        total = load(totals + column, left, lanes)
                        if located:
                            found = load(founds + column, left, lanes)
                while row < bottom:
                    if far:
                        fetch(feed, row + ahead, end, column, width)
                    origin = np.int64(feed.order[row]) if permuted else row
                    if keeps(feed, origin):
                        values = read(feed, origin, entry, column, width)
                        total, found = absorb(total, found, values, origin)
                    elif mean:
                        keep_branch()
                        count -= column == 0
                    row += 1
                if completes & ended & (not (resumed | mean)):
                    store(table + column, left, total)
                else:
                    whole = total
                    if subtotalled:
                        whole = load(totals + column, left * resumed, lanes) + total
                    if completes & ended:
                        store(table + column, left, whole / count if mean else whole)
                    else:
                        store(totals + column, left, whole)
                if located:
                    store((positions if completes & ended else founds) + column, left, found)
                column += lanes
                if not (tiled and column < width):
                    break
            if ended:
                return bottom, count
            top = bottom

    return reduce_run
