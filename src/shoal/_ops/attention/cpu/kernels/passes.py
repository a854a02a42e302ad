"""What each pass of attention does with one block of edges, a tile of heads at a time.

These kernels do the arithmetic of the softmax, with a lane for each head, and call the kernels of
`channels.py`. Their loops run over all the block's edges, so no branch depends on a run's length.

Let `p` be an edge's softmax, and `g = sum(cotangent * value)` the gradient of its weight. The
gradient of its score is `p * (g - mean)`, where the mean of `g` under the softmax equals
`sum(cotangent * output)`. The pass by source recomputes `p`, sums the gradients of the keys and
the values, and saves those of the scores. From these, the pass by target sums those of the queries.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import FLOAT64, INT64, UINT8, DType, opmath_dtype
from shoal._ops.attention.cpu.arguments import (
    BLOCK_EDGES,
    BLOCK_POINTERS,
    LEAD_EDGES,
    Arguments,
    Block,
)
from shoal._ops.attention.cpu.kernels.arithmetic import from_bits, interleave, reciprocal
from shoal._runtime.cpu.lib.compiler import Source, forceinline, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import exp_neg
from shoal._runtime.cpu.lib.gathers import shuffler
from shoal._runtime.cpu.lib.integers import minimum, select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, call, prefetch, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer

# Several registers at once hide the latency of exp. This divides `BLOCK_EDGES`.
_EXP_LANES = 32


def _pass_kernel(value: DType, bias: DType) -> Callable[[Callable[..., Any]], Source]:
    rows = "query", "key", "value", "output", "cotangent"
    pointers = dict.fromkeys((*rows, *(f"{name}_gradient" for name in rows[:3])), value)
    wide = "vector", "statistics", "means", "score_gradients"
    pointers |= dict.fromkeys(wide, opmath_dtype(value))
    pointers |= {"bias": bias, "bias_gradient": bias, "keep": UINT8, "vector_gradients": FLOAT64}
    return lambda function: no_unroll(kernel(**BLOCK_POINTERS, **pointers)(function))


def _edge_terms(wide: DType, lanes: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the functions that finish a score, and that apply dropout, at an edge and head."""
    as_wide, largest = getattr(np, wide.name), np.finfo(wide.name).max

    @inline
    def finish_score(args: Arguments, unscaled: Any, element: int) -> Any:
        score = unscaled * from_bits(args.scale, as_wide(0))
        if address_of(args.bias):
            score = score + load(args.bias + element, lanes, lanes)
        return select(score > largest, largest, score)  # Infinite scores share the weight equally.

    @inline
    def dropout_factor(args: Arguments, element: int) -> Any:
        factor = splat(as_wide(1), lanes)
        if address_of(args.keep):
            is_kept = load(args.keep + element, lanes, lanes) != 0
            factor = select(
                is_kept, from_bits(args.keep_scale, as_wide(0)), splat(as_wide(0), lanes)
            )
        return factor

    return finish_score, dropout_factor


@forceinline
def _exponentiate(values: Pointer, count: int) -> None:
    for at in range(0, count, _EXP_LANES):
        store(values + at, _EXP_LANES, exp_neg(load(values + at, count - at, _EXP_LANES)))


def attend(value: DType, bias: DType, lanes: int) -> Source:
    """Write the output and the statistics of a block of targets."""
    wide = opmath_dtype(value)
    finish_score, dropout_factor = _edge_terms(wide, lanes)
    new_array, pair = stack_array(wide, BLOCK_EDGES * lanes), 2 * lanes
    lowest, zero = np.finfo(wide.name).min, getattr(np, wide.name)(0)

    @_pass_kernel(value, bias)
    def run(block: Block, args: Arguments) -> None:
        weights, maxima, factors = new_array(), new_array(), new_array()
        count, runs, edges, heads = block.num_edges, block.runs, block.edges, args.heads
        keys = lanes, args.key_dim, heads * args.key_dim, args.slope
        values = lanes, args.value_dim, heads * args.value_dim, 0
        for tile in range(heads // lanes):
            head = tile * lanes
            own, column = block.segment * heads + head, head * args.key_dim
            rows = args.query + own * args.key_dim, args.key + column, args.vector + column
            call(args.score_keys, (count, runs, block.neighbors, keys, rows, weights, lanes))

            # The greatest score stays finite, so that a score of -inf gets the weight 0, not NaN.
            greatest, total = splat(lowest, lanes), splat(zero, lanes)
            for row in range(block.num_runs):
                store(maxima + row * lanes, lanes, greatest)
                store(factors + row * lanes, lanes, total)
            for at in range(count):
                unscaled = load(weights + at * lanes, lanes, lanes)
                score = finish_score(args, unscaled, edges[at] * heads + head)
                greatest = select(block.continues[at] > 0, greatest, splat(lowest, lanes))
                greatest = select(score > greatest, score, greatest)
                store(weights + at * lanes, lanes, score)
                store(maxima + runs[at] * lanes, lanes, greatest)
            for at in range(count):
                greatest = load(maxima + runs[at] * lanes, lanes, lanes)
                store(
                    weights + at * lanes, lanes, load(weights + at * lanes, lanes, lanes) - greatest
                )
            _exponentiate(weights, count * lanes)
            for at in range(count):
                total = select(block.continues[at] > 0, total, splat(zero, lanes))
                total = total + load(weights + at * lanes, lanes, lanes)
                store(factors + runs[at] * lanes, lanes, total)
            for row in range(block.num_runs):
                factor = reciprocal(load(factors + row * lanes, lanes, lanes))
                store(factors + row * lanes, lanes, factor)
                statistics = interleave(load(maxima + row * lanes, lanes, lanes), factor)
                if address_of(block.carry):
                    store(block.carry + (heads * args.value_dim + 2 * head), pair, statistics)
                elif address_of(args.statistics):
                    store(args.statistics + 2 * (own + row * heads), pair, statistics)
            for at in range(count):
                weight = load(weights + at * lanes, lanes, lanes)
                weight = weight * load(factors + runs[at] * lanes, lanes, lanes)
                weight = weight * dropout_factor(args, edges[at] * heads + head)
                store(weights + at * lanes, lanes, weight)

            column = head * args.value_dim
            terms = args.output + own * args.value_dim, args.value + column, weights
            call(args.sum_values, (block, values, column, terms, (0, 0, 0, 0, 0)))

    return run


def find_means(value: DType) -> Source:
    """Write the `means` of the targets [first, last)."""
    new_rows = stack_array(INT64, BLOCK_EDGES + LEAD_EDGES)

    @_pass_kernel(value, value)
    def run(first: int, last: int, args: Arguments) -> None:
        rows, width = new_rows(), args.heads * args.value_dim
        for at in range(BLOCK_EDGES + LEAD_EDGES):
            rows[at] = at
        while first < last:
            count, tile = minimum(last - first, BLOCK_EDGES), (args.heads, args.value_dim, width, 0)
            factors = args.cotangent + first * width, args.output + first * width, 0
            means = args.means + first * args.heads
            call(args.dot_values, (count, rows, rows, tile, factors, means, args.heads))
            first += count

    return run


def differentiate_sources(value: DType, bias: DType, lanes: int) -> Source:
    """Write the gradients of a block of sources, and those of their edges' scores and bias."""
    wide = opmath_dtype(value)
    as_wide = getattr(np, wide.name)
    finish_score, dropout_factor = _edge_terms(wide, lanes)
    new_array, pair = stack_array(wide, BLOCK_EDGES * lanes), 2 * lanes
    evens, odds = (shuffler(range(first, pair, 2)) for first in (0, 1))

    @_pass_kernel(value, bias)
    def run(block: Block, args: Arguments) -> None:
        weights, gradients = new_array(), new_array()
        count, targets, edges, heads = block.num_edges, block.neighbors, block.edges, args.heads
        keys = lanes, args.key_dim, heads * args.key_dim, args.slope
        values = lanes, args.value_dim, heads * args.value_dim, 0
        for tile in range(heads // lanes):
            head = tile * lanes
            own, column = block.segment * heads + head, head * args.key_dim
            key, query = args.key + own * args.key_dim, args.query + column
            vector, cotangent = args.vector + column, args.cotangent + head * args.value_dim
            rows = key, query, vector
            call(args.score_keys, (count, block.runs, targets, keys, rows, weights, lanes))
            factors = args.value + own * args.value_dim, cotangent, 0
            call(args.dot_values, (count, block.runs, targets, values, factors, gradients, lanes))

            for at in range(count):
                ahead = targets[at + LEAD_EDGES] * heads + head
                prefetch(args.statistics + 2 * ahead, pair)
                prefetch(args.means + ahead, lanes)
                element, target = edges[at] * heads + head, targets[at] * heads + head
                prefetch(args.score_gradients + element, lanes)
                score = finish_score(args, load(weights + at * lanes, lanes, lanes), element)
                greatest = evens(load(args.statistics + 2 * target, pair, pair))
                store(weights + at * lanes, lanes, score - greatest)
            _exponentiate(weights, count * lanes)
            for at in range(count):
                element, target = edges[at] * heads + head, targets[at] * heads + head
                factor = odds(load(args.statistics + 2 * target, pair, pair))
                softmax = load(weights + at * lanes, lanes, lanes) * factor
                kept = dropout_factor(args, element)
                gradient = kept * load(gradients + at * lanes, lanes, lanes)
                gradient = softmax * (gradient - load(args.means + target, lanes, lanes))
                if address_of(args.bias_gradient):
                    store(args.bias_gradient + element, lanes, gradient)
                gradient = gradient * from_bits(args.scale, as_wide(0))
                store(args.score_gradients + element, lanes, gradient)
                store(gradients + at * lanes, lanes, gradient)
                store(weights + at * lanes, lanes, softmax * kept)

            totals = args.vector_gradients + (block.chunk * heads * args.key_dim + column)
            terms = args.key_gradient + own * args.key_dim, query, gradients, key, vector, totals
            call(args.sum_keys, (block, keys, column, terms, cotangent, weights))
            if args.sum_values:
                carried = heads * args.key_dim + head * args.value_dim
                value_terms = args.value_gradient + own * args.value_dim, cotangent, weights
                call(args.sum_values, (block, values, carried, value_terms, (0, 0, 0, 0, 0)))

    return run


def differentiate_targets(value: DType, lanes: int) -> Source:
    """Write the gradients of a block of targets."""
    new_array = stack_array(opmath_dtype(value), BLOCK_EDGES * lanes)

    @_pass_kernel(value, value)
    def run(block: Block, args: Arguments) -> None:
        gradients, heads, dim = new_array(), args.heads, args.key_dim
        for tile in range(heads // lanes):
            head = tile * lanes
            for at in range(block.num_edges):
                saved = args.score_gradients + (block.edges[at] * heads + head)
                store(gradients + at * lanes, lanes, load(saved, lanes, lanes))
            own, column = (block.segment * heads + head) * dim, head * dim
            totals = args.vector_gradients + (block.chunk * heads * dim + column)
            terms = args.query_gradient + own, args.key + column, gradients, args.query + own
            keys = lanes, dim, heads * dim, args.slope
            call(args.sum_keys, (block, keys, column, terms, args.vector + column, totals, 0, 0))

    return run
