"""The CPU kernel that sorts or selects from short slices, with one slice in each vector lane.

A group of slices is copied to the stack, so that each vector holds the same position of all of
them. No step then shuffles lanes or branches on the data, and the slices may lie along any axis.
"""

import numpy as np

from shoal._core.dtypes import DTYPES, INT64, DType
from shoal._ops.sort.cpu.records import Problem
from shoal._ops.sort.cpu.tuning import MAX_SHORT_LENGTH, group_slices
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import minimum, select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, as_bits, prefetch, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import key_at, keys_of


def sort_groups(value: DType, index: DType, selects: bool) -> Source:
    """Sort the groups [begin, end) of slices, whose elements are `stride` apart.

    An element's rank is the number of smaller keys plus the number of equal keys before it. With
    `selects`, each rank is instead found by a pass for the minimum, which then becomes `greatest`.
    """
    key, lanes = DTYPES[f"int{8 * value.size}"], group_slices(value)
    zero, greatest = np.dtype(key.name).type(0), np.iinfo(key.name).max
    new_elements, new_table = (stack_array(each, MAX_SHORT_LENGTH * lanes) for each in (value, key))
    new_vector, new_offsets = stack_array(key, lanes), stack_array(INT64, lanes)

    @inline
    def write(
        problem: Problem, target: int, elements: Pointer, order: Pointer, rank: int, lane: int
    ) -> None:
        at = order[rank * lanes + lane]
        problem.indices[target] = at
        if address_of(problem.values):
            as_bits(problem.values)[target] = as_bits(elements)[at * lanes + lane]

    @no_unroll
    @kernel(x=value, values=value, indices=index)
    def run(begin: int, end: int, problem: Problem, stride: int, flip: int) -> None:
        x, values, indices, num_slices, length, first, last = problem
        elements, keys, order, found = new_elements(), new_table(), new_table(), new_vector()
        sources, targets, unseen = new_offsets(), new_offsets(), new_offsets()
        matrix, column = begin * lanes // stride, begin * lanes % stride
        for group in range(begin, end):
            count = minimum(lanes, num_slices - group * lanes)
            for lane in range(count):
                sources[lane] = matrix * length * stride + column
                targets[lane] = (matrix * (last - first) - first) * stride + column
                unseen[lane], wraps = 0, column + 1 == stride
                matrix, column = matrix + wraps, select(wraps, 0, column + 1)
            later = x + (sources[0] + 2 * lanes * select(stride == 1, length, 1))
            for at in range(length):
                prefetch(later + at * select(stride == 1, lanes, stride), lanes)
                source, copy = as_bits(x) + at * stride, as_bits(elements) + at * lanes
                for lane in range(count):
                    copy[lane] = source[sources[lane]]
            for at in range(0, length * lanes, lanes):
                store(
                    keys + at, lanes, keys_of(x, load(as_bits(elements) + at, lanes, lanes), flip)
                )

            if not selects:
                for at in range(length):
                    own, ranks = load(keys + at * lanes, lanes, lanes), splat(zero, lanes) + at
                    for other in range(at):
                        overtakes = own < load(keys + other * lanes, lanes, lanes)
                        ranks = ranks + select(overtakes, -1, splat(zero, lanes))
                    for other in range(at + 1, length):
                        yields = own > load(keys + other * lanes, lanes, lanes)
                        ranks = ranks - select(yields, -1, splat(zero, lanes))
                    store(found, lanes, ranks)
                    for lane in range(count):
                        order[found[lane] * lanes + lane] = at
            else:
                for rank in range(last):
                    chosen = order + rank * lanes
                    lows, places = load(keys, lanes, lanes), splat(zero, lanes)
                    place = places
                    for at in range(1, length):
                        own, place = load(keys + at * lanes, lanes, lanes), place + 1
                        lows, places = minimum(lows, own), select(own < lows, place, places)
                    store(chosen, lanes, places)
                    store(found, lanes, lows)
                    for lane in range(count):
                        if found[lane] == greatest:  # Find the next key that was so from the start.
                            at = unseen[lane]
                            while key_at(elements, at * lanes + lane, flip) != greatest:
                                at += 1
                            chosen[lane], unseen[lane] = at, at + 1
                        keys[chosen[lane] * lanes + lane] = greatest

            # Write the outputs in the order of their addresses.
            if stride == 1:
                for lane in range(count):
                    for rank in range(first, last):
                        write(problem, targets[lane] + rank, elements, order, rank, lane)
            else:
                for rank in range(first, last):
                    ahead = targets[0] + rank * stride + 2 * lanes
                    prefetch(indices + ahead, lanes)
                    prefetch(values + ahead, lanes)
                    for lane in range(count):
                        write(problem, targets[lane] + rank * stride, elements, order, rank, lane)

    return run
