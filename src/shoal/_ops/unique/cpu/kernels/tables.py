"""CPU kernels that remove duplicate elements with tables. Each part of the input has its own table.

Keys in a short range index a direct-address table. A scan of it then finds the distinct values in
ascending order, as in a counting sort.

Other keys go into a hash table with linear probing. A slot is 0, or holds the 1-based number of an
entry. The entries are the part's distinct values in order of first occurrence, each with its first
position and its count. The caller sorts the entries of all tables to find their ranks.
"""

from shoal._core.dtypes import INT64, DType, bits_dtype
from shoal._ops.unique.cpu.records import DirectTables, Outputs
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import hash_mix, minimum, select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, as_bits, fill_range, prefetch, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import key_at, keys_of

# This many slots are prefetched together, before any is probed. More hide more latency.
_BATCH = 32
# Up to this many entries stay in the cache, where prefetching them only costs time.
_CACHED_ENTRIES = 2048


def count_keys(value: DType, position: DType) -> Source:
    """Fill the direct-address tables of the parts [begin, end) of `count` elements."""

    @no_unroll
    @kernel(x=value, slots=position)
    def run(begin: int, end: int, tables: DirectTables, count: int) -> None:
        x, slots, low, num_keys, parts = tables
        for part in range(begin, end):
            table = slots + 2 * part * num_keys
            fill_range(table, 0, 2 * num_keys, 0)
            # Go backwards, so that the first position of a key is written last.
            for at in range(count * (part + 1) // parts - 1, count * part // parts - 1, -1):
                slot = table + 2 * (key_at(x, at, 0) - low)
                slot[0], slot[1] = slot[0] + 1, at

    return run


def write_keys(value: DType, position: DType, index: DType) -> Source:
    """Write all outputs but `inverse`, put each rank in `slots[key]`, and return their number."""

    @no_unroll
    @kernel(x=value, slots=position, values=value, counts=index, first=index)
    def run(tables: DirectTables, outputs: Outputs) -> int:
        x, slots, _, num_keys, parts = tables
        found = 0
        for key in range(num_keys):
            total = first = 0
            for part in range(parts):
                slot = slots + 2 * (part * num_keys + key)
                first, total = select(total == 0, slot[1], first), total + slot[0]
            if (total > 0) & (found < outputs.size):
                as_bits(outputs.values)[found] = as_bits(x)[first]
                if address_of(outputs.counts):
                    outputs.counts[found] = total
                if address_of(outputs.first):
                    outputs.first[found] = first
            slots[key] = found  # This overwrites only slots that have already been read.
            found += total > 0
        return found

    return run


def look_up_ranks(value: DType, position: DType, index: DType) -> Source:
    """Write the inverse of the elements [begin, end), from the ranks that `write_keys` left."""

    @no_unroll
    @kernel(x=value, slots=position, inverse=index)
    def run(begin: int, end: int, tables: DirectTables, inverse: Pointer) -> None:
        for at in range(begin, end):
            inverse[at] = tables.slots[key_at(tables.x, at, 0) - tables.low]

    return run


def insert(value: DType, position: DType, index: DType) -> Source:
    """Fill the hash tables of the parts [begin, end) of `count` elements that lie `step` apart.

    `num_entries` receives each table's size, or more than `capacity` if the table filled up.
    `inverse` receives each element's entry number within its table. If `step` > 1, the elements are
    a sample, and `num_entries` receives Chao's estimate of the number of distinct values in `x`.
    """
    new_batch, new_int64s = stack_array(bits_dtype(value), _BATCH), stack_array(INT64, _BATCH)
    arrays = dict.fromkeys(("slots", "positions", "counts"), position)

    @no_unroll
    @kernel(x=value, inverse=index, num_entries=INT64, entries=value, **arrays)
    def run(
        begin: int,
        end: int,
        x: Pointer,
        inverse: Pointer,
        num_entries: Pointer,
        slots: Pointer,
        entries: Pointer,
        positions: Pointer,
        counts: Pointer,
        seed: int,
        parts: int,
        count: int,
        step: int,
        capacity: int,
        table_size: int,
    ) -> None:
        batch, keys, hashes = new_batch(), new_int64s(), new_int64s()
        for part in range(begin, end):
            table, base, found = slots + part * table_size, part * capacity - 1, 0
            fill_range(table, 0, table_size, 0)
            stop = count * (part + 1) // parts
            for start in range(count * part // parts, stop, _BATCH):
                if found + _BATCH > capacity:
                    found = capacity + 1
                    break
                # Hash a batch of elements in vectors, prefetch their slots, and then probe.
                filled = minimum(_BATCH, stop - start)
                if step > 1:
                    for lane in range(filled):
                        batch[lane] = as_bits(x)[(start + lane) * step]
                source = batch if step > 1 else as_bits(x) + start
                wide = splat(0, _BATCH) + keys_of(x, load(source, filled, _BATCH), 0)
                store(keys, _BATCH, wide)
                store(hashes, _BATCH, hash_mix(wide ^ seed, table_size))
                if found > _CACHED_ENTRIES:
                    for lane in range(_BATCH):
                        prefetch(table + hashes[lane], 1)
                    for lane in range(_BATCH):
                        prefetch(entries + (base + table[hashes[lane]]), 1)
                        prefetch(counts + (base + table[hashes[lane]]), 1)
                for lane in range(filled):
                    at, slot = start + lane, hashes[lane]
                    while table[slot] and key_at(entries, base + table[slot], 0) != keys[lane]:
                        slot = slot + 1 if slot + 1 < table_size else 0
                    entry = table[slot]
                    if not entry:
                        found += 1
                        table[slot] = entry = found
                        as_bits(entries)[base + entry] = source[lane]
                        positions[base + entry], counts[base + entry] = at, 0
                    counts[base + entry] += 1
                    if address_of(inverse):
                        inverse[at] = entry - 1
            # The estimate adds a term for unseen values, from those seen once and twice.
            once = twice = 0
            for at in range(base + 1, base + 1 + minimum(found, capacity) * (step > 1)):
                once, twice = once + (counts[at] == 1), twice + (counts[at] == 2)
            num_entries[part] = found + once * (once - 1) // (2 * twice + 2)

    return run


def add_entries(position: DType, index: DType) -> Source:
    """Add the `n` entries of one table to the outputs `counts` and `first`, at their `ranks`."""

    @no_unroll
    @kernel(ranks=index, positions=position, repeats=position, counts=index, first=index)
    def run(ranks: Pointer, positions: Pointer, repeats: Pointer, n: int, outputs: Outputs) -> None:
        for at in range(n - 1, -1, -1):
            if ranks[at] < outputs.size:
                if address_of(outputs.counts):
                    outputs.counts[ranks[at]] += repeats[at]
                if address_of(outputs.first):
                    outputs.first[ranks[at]] = positions[at]

    return run


def remap_inverse(index: DType) -> Source:
    """Replace the entry numbers in the parts [begin, end) of `inverse` with their ranks."""

    @no_unroll
    @kernel(inverse=index, num_entries=INT64, ranks=index)
    def run(
        begin: int,
        end: int,
        inverse: Pointer,
        num_entries: Pointer,
        ranks: Pointer,
        parts: int,
        count: int,
    ) -> None:
        for part in range(end):
            if part >= begin:
                for at in range(count * part // parts, count * (part + 1) // parts):
                    inverse[at] = ranks[inverse[at]]
            ranks = ranks + num_entries[part]

    return run
