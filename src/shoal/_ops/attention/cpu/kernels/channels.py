"""The kernels that loop over channels. Each takes one tile of heads of one block of edges.

An `own` array has a row for each run, and a `far` array one for each neighbor. All pointers point
to the first head of the tile.
"""

from typing import NamedTuple

import numpy as np

from shoal._core.dtypes import FLOAT64, INT64, DType, opmath_dtype
from shoal._ops.attention.cpu.arguments import BLOCK_POINTERS, LEAD_EDGES, Block, Layout
from shoal._ops.attention.cpu.kernels.arithmetic import from_bits, head_sums
from shoal._ops.attention.op import Score
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import multiply_add
from shoal._runtime.cpu.lib.gathers import repeat_lanes
from shoal._runtime.cpu.lib.integers import select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, prefetch, prefetch_part
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES

# How far ahead to prefetch the rows of the runs, if they fill whole cache lines.
_LEAD_ROWS = 4


class Tile(NamedTuple):
    heads: int
    dim: int
    width: int  # the elements in a row of all heads
    slope: int


def score_edges(value: DType, score: Score, layout: Layout) -> Source:
    """Write the unscaled scores, `stride` apart. Swapping `own` and `far` changes no bit."""
    (heads, channels, split), wide = layout, opmath_dtype(value)
    lanes, sum_heads, as_wide = heads * channels, head_sums(heads), getattr(np, wide.name)
    is_dot, has_vector = score == "dot", score == "gatv2"
    whole_lines = lanes - lanes % (CACHE_LINE_BYTES // value.size)

    @no_unroll
    @kernel(runs=INT64, neighbors=INT64, own=value, far=value, vector=wide, scores=wide)
    def run(
        num_edges: int,
        runs: Pointer,
        neighbors: Pointer,
        tile: Tile,
        own: Pointer,
        far: Pointer,
        vector: Pointer,
        scores: Pointer,
        stride: int,
    ) -> None:
        dim, width = tile.dim if split else channels, tile.width
        slope = from_bits(tile.slope, as_wide(0))
        for at in range(num_edges):
            own_row, far_row = own + runs[at] * width, far + neighbors[at] * width
            ahead, head = far + neighbors[at + LEAD_EDGES] * width, 0
            while True:
                total, column = splat(as_wide(-0.0), lanes), head * dim
                while True:
                    left = (head + 1) * dim - column if split else lanes
                    prefetch_part(ahead + column, left, lanes)
                    prefetch(own_row + (column + _LEAD_ROWS * width), whole_lines)
                    first = load(own_row + column, left, lanes)
                    second = load(far_row + column, left, lanes)
                    if is_dot:
                        total = multiply_add(first, second, total)
                    else:
                        sums = first + second
                        rectified = select(sums > 0, sums, sums * slope)
                        if has_vector:
                            factors = load(vector + column, left, lanes)
                            total = multiply_add(factors, rectified, total)
                        else:
                            total = rectified
                    if left <= lanes:
                        break
                    column += lanes
                store(scores + (at * stride + head), heads, sum_heads(total))
                head += heads
                if head == tile.heads:
                    break

    return run


def sum_runs(value: DType, score: Score, layout: Layout, adds_values: bool) -> Source:
    """Sum `weights` times the derivative of the score by `own`, over each run.

    For dot products that is a weighted sum of `far`. With `adds_values`, a weighted sum of `values`
    is added. The result goes to `output`, or to the block's carry, at `carried`.

    GATv2 scores also add this end's share of the attention vector's gradient to `totals`. That
    gradient is the sum of `r * (q + k)` over the edges, where `r` is the weight times the slope.
    So each node's share is its own row times the sum of its `r`.
    """
    (heads, channels, split), wide = layout, opmath_dtype(value)
    lanes, as_wide = heads * channels, getattr(np, wide.name)
    is_dot, has_vector = score == "dot", score == "gatv2"
    whole_lines = lanes - lanes % (CACHE_LINE_BYTES // value.size)
    rows = dict.fromkeys(("own", "far", "values", "output"), value)
    factors = dict.fromkeys(("weights", "value_weights", "vector"), wide)

    @no_unroll
    @kernel(**BLOCK_POINTERS, **rows, **factors, totals=FLOAT64)
    def run(
        block: Block,
        tile: Tile,
        carried: int,
        output: Pointer,
        far: Pointer,
        weights: Pointer,
        own: Pointer,
        vector: Pointer,
        totals: Pointer,
        values: Pointer,
        value_weights: Pointer,
    ) -> None:
        dim, width, neighbors = tile.dim if split else channels, tile.width, block.neighbors
        slope, end = from_bits(tile.slope, as_wide(0)), 0
        for row in range(block.num_runs):
            begin, end, head, column = end, block.ends[row], 0, 0
            while head < tile.heads:
                left = (head + 1) * dim - column if split else lanes
                total, at = splat(as_wide(0), lanes), begin
                prefetch(output + ((row + _LEAD_ROWS) * width + column), whole_lines)
                if not is_dot:
                    prefetch(own + ((row + _LEAD_ROWS) * width + column), whole_lines)
                mine = total if is_dot else load(own + (row * width + column), left, lanes)
                while at < end:
                    prefetch_part(far + (neighbors[at + LEAD_EDGES] * width + column), left, lanes)
                    theirs = load(far + (neighbors[at] * width + column), left, lanes)
                    weight = load(weights + (at * tile.heads + head), heads, heads)
                    spread = repeat_lanes(weight, channels)
                    if is_dot:
                        total = multiply_add(spread, theirs, total)
                    else:
                        total = total + select(mine + theirs > 0, spread, spread * slope)
                    at += 1
                if has_vector and begin < end:
                    share = load(totals + column, left, lanes) + total * mine
                    store(totals + column, left, share)
                    total = total * load(vector + column, left, lanes)
                if adds_values:
                    for at in range(begin, end):
                        theirs = load(values + (neighbors[at] * width + column), left, lanes)
                        weight = load(value_weights + (at * tile.heads + head), heads, heads)
                        total = multiply_add(repeat_lanes(weight, channels), theirs, total)
                if address_of(block.carry):
                    store(block.carry + (carried + column), left, total)
                else:
                    store(output + (row * width + column), left, total)
                if left > lanes:
                    column += lanes
                else:
                    head += heads
                    column = head * dim

    return run
