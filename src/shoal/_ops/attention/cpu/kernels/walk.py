"""A load-balanced walk over sorted edges, in a fixed order. All three passes use it.

The edges and the ends of the segments form one sequence (a merge path), which is cut into chunks of
about equal length. A thread takes a range of chunks, and hands each to its pass a block at a time.
A block holds whole segments, or else a part of one that is too long or that crosses an end of the
chunk. Parts are merged in float64 carries. Those at the ends of the chunks are merged last, by one
thread. So the result does not depend on the number of threads, and all of them share one hub.
"""

from typing import Any

from llvmlite import ir
from numba import types

from shoal._core.dtypes import FLOAT32, FLOAT64, INT64, UINT8, DType, opmath_dtype
from shoal._ops.attention.cpu.arguments import (
    BLOCK_EDGES,
    CHUNK_CARRIES,
    LEAD_EDGES,
    Arguments,
    Carries,
    Edges,
)
from shoal._ops.attention.cpu.kernels.arithmetic import reciprocal
from shoal._ops.attention.cpu.kernels.staging import LANES, stage_edges
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import exp_neg
from shoal._runtime.cpu.lib.instructions import LONG
from shoal._runtime.cpu.lib.integers import clamp, maximum, minimum, select
from shoal._runtime.cpu.lib.lanes import lane_max, lane_sum, load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, call, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer, typed

_WORDS = len(Arguments._fields)
_new_pairs = stack_array(FLOAT64, 4)


@typed(lambda address: types.UniTuple(types.int64, _WORDS)(types.int64))
def _load_arguments(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, ir.ArrayType(LONG, _WORDS).as_pointer()))


@forceinline
def _index_at(indices: Pointer, at: int, count: int) -> int:
    """Return an element of an array that may be null, clamped to [-1, `count`]."""
    return clamp(indices[at], -1, count) if address_of(indices) else at


@forceinline
def _cut(edges: Edges, item: int, low: int, high: int) -> tuple[int, int]:
    """Return the numbers of edges and of segments before an item of the merge path.

    The former is known to be from `low` to `high`. It moves back to the start of its segment if
    that is near, which saves two carries.
    """
    segments, _, _, num_edges, num_segments, _ = edges
    item, high = minimum(item, num_edges + num_segments), minimum(high, num_edges)
    while low < high:
        middle = (low + high) >> 1
        is_before = middle + maximum(_index_at(segments, middle, num_segments), 0) < item
        low, high = select(is_before, middle + 1, low), select(is_before, high, middle)
    segment = item - low
    if segment < num_segments:
        for start in range(low, maximum(low - BLOCK_EDGES, 0), -1):
            if _index_at(segments, start - 1, num_segments) != segment:
                return start, segment
    return low, segment


def walk_chunks(segment_id: DType, neighbor_id: DType) -> Source:
    """Call `step(block, *arguments)` for each block of the chunks [first, last).

    A skipped edge's row of `zeroed`, which has `zeroed_bytes` bytes, is set to 0.
    """
    new_indices = stack_array(INT64, BLOCK_EDGES + LEAD_EDGES + LANES)
    new_flags, ids = (
        stack_array(FLOAT32, BLOCK_EDGES),
        {"segments": segment_id, "order": segment_id},
    )

    @no_unroll
    @kernel(**ids, neighbors=neighbor_id, partials=FLOAT64, owners=INT64, zeroed=UINT8)
    def walk(
        first: int,
        last: int,
        chunk_items: int,
        edges: Edges,
        carries: Carries,
        step: int,
        arguments: int,
        merge: int,
        zeroed: Pointer,
        zeroed_bytes: int,
    ) -> None:
        segments, _, _, num_edges, num_segments, _ = edges
        arrays = new_indices(), new_indices(), new_indices(), new_indices(), new_flags()
        owners = carries.owners
        carry_size = carries.heads * (carries.first_dim + carries.second_dim)
        at, segment = _cut(edges, first * chunk_items, 0, num_edges)
        for chunk in range(first, last):
            end, tail = _cut(edges, (chunk + 1) * chunk_items, at, at + chunk_items + BLOCK_EDGES)
            is_shared = at > 0 and maximum(_index_at(segments, at - 1, num_segments), 0) == segment
            is_open = is_shared
            for slot in range(CHUNK_CARRIES):
                owners[CHUNK_CARRIES * chunk + slot] = -1

            while (at < end) | (segment < tail):
                # The segments before `unfinished` end in this block.
                limit = minimum(at + BLOCK_EDGES, end)
                unfinished = _index_at(segments, limit, num_segments) if limit < end else tail
                finishes = unfinished > segment
                is_part = is_open | (not finishes)
                num_runs = 1 if is_part else minimum(unfinished - segment, BLOCK_EDGES)

                span = at, limit, segment, num_runs
                taken, count = stage_edges(edges, span, arrays, zeroed, zeroed_bytes)
                at += taken
                if segment == num_segments:
                    continue

                # The first part of a segment starts a carry, and later parts use the next slot.
                slot = CHUNK_CARRIES * chunk + (not is_shared)
                free = slot + (owners[slot] >= 0)
                carry = address_of(carries.partials + free * carry_size) if is_part else 0
                block = count, num_runs, arrays, segment, chunk
                call(step, (block, carry, _load_arguments(arguments)))
                if is_part:
                    owners[free] = segment
                    call(merge, (slot, slot + 2, select(finishes & (not is_shared), 1, 0), carries))
                is_open, is_shared = not finishes, is_shared & (not finishes)
                segment += num_runs * finishes

    return walk


def merge_carries(value: DType, is_softmax: bool) -> Source:
    """Merge the carries [begin, end) that share a segment into the first, and free the others.

    If `writes`, then write each segment and free that carry too. The parts of a softmax are each
    normalized, so they are averaged by their sums of weights.
    """

    @no_unroll
    @kernel(
        partials=FLOAT64,
        owners=INT64,
        first=value,
        second=opmath_dtype(value) if is_softmax else value,
    )
    def merge(begin: int, end: int, writes: int, carries: Carries) -> None:
        partials, owners, first, second, heads, first_dim, second_dim = carries
        split, size = heads * first_dim, heads * (first_dim + second_dim)
        for leader in range(begin, end):
            segment, total = owners[leader], partials + leader * size
            if segment < 0:
                continue
            for slot in range(leader + 1, end):
                if owners[slot] > segment:
                    break
                if owners[slot] == segment:
                    owners[slot] = -1
                    if is_softmax:
                        _average(total, partials + slot * size, heads, first_dim)
                    else:
                        _combine(total, 1.0, partials + slot * size, 1.0, size)
            if writes:
                owners[leader] = -1
                _copy(first + segment * split, total, split)
                if address_of(second):
                    _copy(second + segment * (size - split), total + split, size - split)

    return merge


@forceinline
def _average(total: Pointer, part: Pointer, heads: int, dim: int) -> None:
    pair = _new_pairs()
    for head in range(heads):
        ours, theirs = total + (heads * dim + 2 * head), part + (heads * dim + 2 * head)
        pair[0], pair[1], pair[2], pair[3] = ours[0], theirs[0], ours[1], theirs[1]
        maxima = load(pair, 2, 2)
        ours[0] = lane_max(maxima)
        weights = exp_neg(maxima - ours[0]) * reciprocal(load(pair + 2, 2, 2))
        factor = reciprocal(splat(lane_sum(weights), 2))
        store(ours + 1, 1, factor)
        store(pair, 2, weights * factor)
        _combine(total + head * dim, pair[0], part + head * dim, pair[1], dim)


@forceinline
def _combine(total: Pointer, factor: float, part: Pointer, part_factor: float, size: int) -> None:
    for at in range(0, size, LANES):
        left = size - at
        ours, theirs = load(total + at, left, LANES), load(part + at, left, LANES)
        store(total + at, left, ours * factor + theirs * part_factor)


@forceinline
def _copy(target: Pointer, source: Pointer, size: int) -> None:
    for at in range(0, size, LANES):
        store(target + at, size - at, load(source + at, size - at, LANES))
