"""Reads the ends of sorted edges into the arrays of a `Block`, a vector of edges at a time."""

from typing import Any

import numpy as np

from shoal._ops.attention.cpu.arguments import BLOCK_EDGES, LEAD_EDGES, Edges
from shoal._runtime.cpu.lib.compiler import forceinline
from shoal._runtime.cpu.lib.integers import in_range, maximum, minimum, select, trailing_zeros
from shoal._runtime.cpu.lib.lanes import ballot, lane_ids, load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, as_bits, prefetch
from shoal._runtime.cpu.lib.pointers import Pointer

LANES = 8
# The rows of the nodes crowd these streams out of the hardware's prefetcher.
_LEAD_INDICES = 4 * BLOCK_EDGES
_ONE = int(np.float32(1).view(np.int32))  # LLVM would choose between two floats with a branch.


@forceinline
def _indices_at(indices: Pointer, at: int, count: int) -> Any:
    """Load a vector of an array of `count` indices, which may be null."""
    if address_of(indices):
        prefetch(indices + (at + _LEAD_INDICES), 1)
        return splat(0, LANES) + load(indices + at, count - at, LANES)
    return lane_ids(LANES) + at


@forceinline
def stage_edges(
    edges: Edges, span: tuple[int, int, int, int], arrays: Any, zeroed: Pointer, zeroed_bytes: int
) -> tuple[int, int]:
    """Stage those of the edges [at, limit) that belong to `num_runs` segments from `segment`.

    Return their number, and the number that are not skipped. A skipped edge's row of `zeroed` is
    set to 0.
    """
    segments, order, neighbors, num_edges, num_segments, num_neighbors = edges
    (at, limit, segment, num_runs), (runs, ends, staged, positions, continues) = span, arrays
    taken, stop = 0, segment + num_runs
    while at + taken < limit:
        own = _indices_at(segments, at + taken, num_edges)
        store(runs + taken, LANES, own - segment)
        later = ballot(own >= stop)
        if later != 0:
            taken += trailing_zeros(later)
            break
        taken += LANES
    taken = minimum(taken, limit - at)

    ahead = minimum(taken + LEAD_EDGES, num_edges - at)
    strays = taken > 0 and (runs[0] + segment < 0) | (stop > num_segments)
    for i in range(0, ahead, LANES):
        store(positions + i, LANES, _indices_at(order, at + i, num_edges))
    for i in range(ahead):
        staged[i] = neighbor = (
            np.int64(neighbors[positions[i]]) if address_of(neighbors) else positions[i]
        )
        strays |= not in_range(neighbor, 0, num_neighbors)
    if address_of(order):
        for i in range(at + ahead, minimum(at + ahead + taken, num_edges)):
            prefetch(neighbors + order[i], 1)

    count = taken
    if strays:
        count = 0
        for i in range(taken):
            if in_range(segment + runs[i], 0, num_segments) & in_range(staged[i], 0, num_neighbors):
                runs[count], staged[count], positions[count] = runs[i], staged[i], positions[i]
                count += 1
            else:
                for byte in range(zeroed_bytes):
                    zeroed[positions[i] * zeroed_bytes + byte] = 0

    store(ends, BLOCK_EDGES, splat(0, BLOCK_EDGES))
    previous, end = -1, 0
    for i in range(count):
        run = runs[i]
        ends[run], as_bits(continues)[i], previous = i + 1, select(run == previous, _ONE, 0), run
    for run in range(num_runs):
        ends[run] = end = maximum(ends[run], end)
    return taken, count
