"""How a CPU kernel reduces a run of rows that lie anywhere in the data: a block at a time.

The end of a block is found first, so that the loop over its rows does little but load them. Rows
that are wider than a vector take that loop once for each vector of columns.
"""

from collections.abc import Callable

import numpy as np

from shoal._core.dtypes import FLOAT32, DType
from shoal._ops.segment.cpu.kernels.partials import partials
from shoal._ops.segment.cpu.kernels.reader import reader
from shoal._ops.segment.cpu.recipes import Feed, Fit, Recipe
from shoal._ops.segment.op import Op
from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.lib.intrinsics import keep_branch, maximum, select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer

# Longer blocks spill their totals less often, but round more, and search more ids in a short run.
BLOCK_ROWS = 32
# Widening rows to float64 takes longer than loading them if they have 16 bits, or have sources and
# so are often cached. From this width on, a block of those is summed in float32.
MIN_SUBTOTAL_LANES = 16
# Data up to this size stays in the second-level cache, where prefetching it only costs time.
MAX_CACHED_BYTES = 1 << 18


def has_subtotals(op: Op, recipe: Recipe, lanes: int) -> bool:
    light = recipe.source is not None or recipe.value.size == 2
    adds = op in ("sum", "mean") and recipe.working is FLOAT32
    return light and adds and lanes >= MIN_SUBTOTAL_LANES


def run_in_blocks(
    op: Op,
    recipe: Recipe,
    accumulator: DType,
    position: DType | None,
    extent: Callable[..., int],
    fit: Fit,
) -> Callable[..., tuple[int, int]]:
    """What `runs.run_in_registers` gives, in blocks. The row at `begin` is not dropped."""
    mean, (lanes, _, tiled) = op == "mean", fit
    identity, absorb, _ = reducer(op, accumulator)
    tracked, opening, write = partials(op, accumulator, position)
    (keeps, read, fetch, lead), permuted = reader(recipe, lanes), recipe.order is not None
    subtotalled = has_subtotals(op, recipe, lanes)
    start, reloads = np.float32(0) if subtotalled else identity, not subtotalled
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
        top, entry = begin, maximum(segment, 0)  # the total of dropped rows is never used
        far, count = permuted | (feed.length * width > cached_elements), 0
        while True:
            bottom = extent(ids, segment, top, end, BLOCK_ROWS)
            ended, resumed = bottom < top + BLOCK_ROWS, top > begin
            ahead, column = select(bottom + lead <= end, lead, 0), 0
            count += bottom - top
            while True:
                left, row = width - column, top
                total = splat(start, lanes)
                found = splat(opening(feed.order[begin] if permuted else begin), lanes)
                if reloads:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
                    if resumed:
                        total = load(totals + column, left, lanes)
                        if tracked:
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
                    write(table + column, positions + column, left, total, found)
                else:
                    whole = total
                    if subtotalled:
                        whole = load(totals + column, left * resumed, lanes) + total
                    if completes & ended:
                        result = whole / count if mean else whole
                        write(table + column, positions + column, left, result, found)
                    else:
                        store(totals + column, left, whole)
                        if tracked:
                            store(founds + column, left, found)
                column += lanes
                if not (tiled and column < width):
                    break
            if ended:
                return bottom, count
            top = bottom

    return reduce_run
