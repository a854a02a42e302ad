"""The CPU kernel that sorts each slice of a batch, in the way that suits its length.

A slice that fits a vector is sorted by counting: an element's rank is the number of smaller keys,
plus that of the equal keys before it. Longer ones go to the kernels of `sort/cpu`: a sorting
network, then the quicksort, or block selection if only a few ranks are wanted.
"""

from shoal._core.dtypes import INT64, DType
from shoal._ops.segment_sort.cpu.kernels.batches import start_of
from shoal._ops.segment_sort.cpu.records import Batch, Layout, Sorters
from shoal._ops.sort.cpu.records import UNPACKED
from shoal._ops.sort.cpu.tuning import BLOCK_LANES, NETWORK_PAIRS
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import bit_count, leading_zeros, maximum, minimum, select
from shoal._runtime.cpu.lib.lanes import ballot, load
from shoal._runtime.cpu.lib.memory import as_bits, call
from shoal._runtime.cpu.lib.sort_keys import key_at, keys_of
from shoal._runtime.cpu.tuning import LANES


@forceinline
def pair_sorter(sorters: Sorters, length: int) -> tuple[int, int, int, int]:
    """Return the fields of the `PairSorter` for a slice."""
    network = select(length > NETWORK_PAIRS // 2, sorters.network, sorters.half_network)
    sort_pairs = select(length > NETWORK_PAIRS, sorters.quicksort, network)
    return sorters.sort_elements, sort_pairs, sorters.flip, 64 - leading_zeros(length)


def sort_slices(value: DType) -> Source:
    """Write at least the first `k` ranks of each slice to the batch's `values` and `pairs`."""

    @no_unroll
    @kernel(offsets=INT64, x=value, values=value, pairs=INT64)
    def run(layout: Layout, batch: Batch, sorters: Sorters) -> None:
        flip, k = sorters.flip, sorters.k
        for column in range(batch.width):
            stop = 0
            for segment in range(batch.first, batch.last):
                start, stop = stop, start_of(layout, segment + 1) - batch.start
                at, length = column * batch.span + start, stop - start
                x, values, pairs = batch.x + at, batch.values + at, batch.pairs + at
                if length == 1:
                    as_bits(values)[0], pairs[0] = as_bits(x)[0], start
                elif length <= LANES:
                    keys = keys_of(x, load(as_bits(x), batch.rows - start, LANES), flip)
                    for lane in range(length):
                        key = key_at(x, lane, flip)
                        earlier = ballot(keys < key) | ballot(keys == key) & (1 << lane) - 1
                        rank = bit_count(earlier & (1 << length) - 1)
                        as_bits(values)[rank], pairs[rank] = as_bits(x)[lane], start + lane
                elif (k != 0) | (length <= NETWORK_PAIRS):
                    sorter, last = pair_sorter(sorters, length), minimum(k, length) if k else length
                    if length < sorters.min_block_select_length:
                        outputs = values, pairs, UNPACKED
                        call(sorters.sort_elements, (sorter, x, pairs, outputs, length, 0, last))
                    else:
                        problem = x, values, pairs, 1, length, 0, k
                        # The best length of a block is near the square root of `length / k`.
                        root = 1 << (64 - leading_zeros(length // k)) // 2
                        size = maximum(root, BLOCK_LANES)
                        blocks = values + k, length // size, size
                        call(sorters.block_minima, (0, length // size, problem, blocks, flip))
                        scratch = pairs, 1, 0
                        call(sorters.select_from_blocks, (0, 1, sorter, problem, blocks, scratch))
                    for rank in range(last):
                        pairs[rank] += start

    return run
