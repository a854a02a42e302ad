"""CPU kernels with a result for each row that a recipe makes. A thread owns a range of rows."""

import numpy as np

from shoal._core.dtypes import DType
from shoal._ops.segment.cpu.kernels.reader import reader, terms
from shoal._ops.segment.cpu.recipes import Feed, Fit, Recipe
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.gathers import gather
from shoal._runtime.cpu.lib.intrinsics import fill_range, in_range, minimum, prefetch_part, select
from shoal._runtime.cpu.lib.lanes import converter, lane_sum, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.tuning import LANES


def write_rows(recipe: Recipe, index: DType, fit: Fit) -> Source:
    """Write the rows [first, last), with zeros for those that are dropped."""
    lanes, exact, tiled = fit
    read = reader(recipe, lanes).read

    @no_unroll
    @kernel(ids=index, output=recipe.value, **recipe.elements)
    def write(
        first: int, last: int, feed: Feed, ids: Pointer, output: Pointer, segments: int, width: int
    ) -> None:
        width = lanes if exact else width
        for row in range(first, last):
            segment = np.int64(ids[row])
            if in_range(segment, 0, segments):
                for column in range(0, width if tiled else 1, lanes):
                    values = read(feed, row, segment, column, width)
                    store(output + (row * width + column), width - column, values)
            else:
                fill_range(output, row * width, (row + 1) * width, np.float32(0))

    return write


def write_scalars(recipe: Recipe, index: DType, result: DType) -> Source:
    """`write_rows` for the terms of rows of one element, which share a vector."""
    term, weighted = terms(recipe), recipe.weighting is not None

    @no_unroll
    @kernel(ids=index, output=result, **recipe.elements)
    def write(
        first: int, last: int, feed: Feed, ids: Pointer, output: Pointer, segments: int, width: int
    ) -> None:
        for row in range(first, last, LANES):
            left = last - row
            segment = splat(0, LANES) + load(ids + row, left, LANES)
            pivots = gather(feed.pivots, segment, segments)
            summaries = gather(feed.summaries, segment, segments)
            values = term(load(feed.data + row, left, LANES), pivots, summaries)
            if weighted:
                values = values * load(feed.weights + row, left, LANES)
            store(output + row, left, select((segment < 0) | (segment > segments - 1), 0.0, values))

    return write


def dot_rows(
    recipe: Recipe, index: DType, result: DType, accumulator: DType, cellwise: bool, fit: Fit
) -> Source:
    """Multiply the rows [first, last) by their entries, and sum each head unless it is one cell."""
    sourced, zero = recipe.source is not None, reducer("sum", accumulator).identity
    lanes, exact, tiled = fit
    (_, _, fetch, lead), as_totals = reader(recipe, lanes), converter(accumulator)

    @no_unroll
    @kernel(ids=index, table=recipe.value, products=result, **recipe.elements)
    def dot(
        first: int,
        last: int,
        feed: Feed,
        ids: Pointer,
        table: Pointer,
        products: Pointer,
        segments: int,
        width: int,
    ) -> None:
        spans = 1 if cellwise else feed.heads
        span = lanes if exact else width // spans
        for row in range(first, last):
            segment, source = np.int64(ids[row]), np.int64(feed.sources[row]) if sourced else row
            results, ahead = products + row * feed.heads, minimum(row + lead, last - 1)
            if not (in_range(segment, 0, segments) & in_range(source, 0, feed.length)):
                fill_range(results, 0, feed.heads, zero)
                continue
            values, entries = feed.data + source * width, table + segment * width
            next_entries = table + np.int64(ids[ahead]) * width
            for head in range(spans):
                total = splat(zero, lanes)
                for at in range(0, span if tiled else 1, lanes):
                    column, left = head * span + at, span - at
                    fetch(feed, ahead, last, column, width)
                    prefetch_part(next_entries + column, width - column, lanes)
                    factors = as_totals(load(values + column, left, lanes))
                    product = factors * load(entries + column, left, lanes)
                    if cellwise:
                        store(results + column, left, product)
                    else:
                        total = total + product if tiled else product
                if not cellwise:
                    results[head] = lane_sum(total)

    return dot
