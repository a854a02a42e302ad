"""CPU kernels that thin out repeated elements with hash tables, so that only the rest are sorted.

Each part has its own table, with linear probing. A slot is 0, or counts from 1 to one of the part's
survivors: the first occurrences, in order, each with its position and the number of its equals.
"""

from shoal._core.dtypes import INT64, DType
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.elements import bits_dtype
from shoal._runtime.cpu.lib.intrinsics import (
    address_of,
    as_bits,
    fill_range,
    hash_mix,
    minimum,
    prefetch,
    stack_array,
)
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import key_at, keys_of

# The slots that are fetched together, before any is probed. More hide more of each one's latency.
_BATCH = 32
# Up to this many survivors stay in the cache, where fetching them ahead only costs time.
_CACHED = 2048


def thin_parts(value: DType, position: DType, index: DType) -> Source:
    """Find the survivors of the parts [begin, end) of `count` elements that lie `step` apart.

    `tallies` gets their number, or more than `capacity` if the part was given up. `inverse` gets
    each element's place among the survivors of its part. With a `step` they are a sample, and the
    tally estimates the classes of the whole, from how many were seen once and twice (Chao).
    """
    new_batch, new_lanes = stack_array(bits_dtype(value), _BATCH), stack_array(INT64, _BATCH)
    tables = dict.fromkeys(("slots", "origins", "weights"), position)

    @no_unroll
    @kernel(x=value, inverse=index, tallies=INT64, survivors=value, **tables)
    def thin(
        begin: int,
        end: int,
        x: Pointer,
        inverse: Pointer,
        tallies: Pointer,
        slots: Pointer,
        survivors: Pointer,
        origins: Pointer,
        weights: Pointer,
        seed: int,
        parts: int,
        count: int,
        step: int,
        capacity: int,
        table_size: int,
    ) -> None:
        batch, keys, homes = new_batch(), new_lanes(), new_lanes()
        for part in range(begin, end):
            table, base, found = slots + part * table_size, part * capacity - 1, 0
            fill_range(table, 0, table_size, 0)
            stop = count * (part + 1) // parts
            for start in range(count * part // parts, stop, _BATCH):
                if found + _BATCH > capacity:
                    found = capacity + 1
                    break
                held = minimum(_BATCH, stop - start)
                if step > 1:
                    for lane in range(held):
                        batch[lane] = as_bits(x)[(start + lane) * step]
                source = batch if step > 1 else as_bits(x) + start
                wide = splat(0, _BATCH) + keys_of(x, load(source, held, _BATCH), 0)
                store(keys, _BATCH, wide)
                store(homes, _BATCH, hash_mix(wide ^ seed, table_size))
                if found > _CACHED:
                    for lane in range(_BATCH):
                        prefetch(table + homes[lane], 1)
                    for lane in range(_BATCH):
                        prefetch(survivors + (base + table[homes[lane]]), 1)
                        prefetch(weights + (base + table[homes[lane]]), 1)
                for lane in range(held):
                    at, slot = start + lane, homes[lane]
                    while table[slot] and key_at(survivors, base + table[slot], 0) != keys[lane]:
                        slot = slot + 1 if slot + 1 < table_size else 0
                    entry = table[slot]
                    if not entry:
                        found += 1
                        table[slot] = entry = found
                        as_bits(survivors)[base + entry] = source[lane]
                        origins[base + entry], weights[base + entry] = at, 0
                    weights[base + entry] += 1
                    if address_of(inverse):
                        inverse[at] = entry - 1
            once = twice = 0
            for at in range(base + 1, base + 1 + minimum(found, capacity) * (step > 1)):
                once, twice = once + (weights[at] == 1), twice + (weights[at] == 2)
            tallies[part] = found + once * (once - 1) // (2 * twice + 2)

    return thin


def total_survivors(position: DType, index: DType) -> Source:
    """Add `count` survivors to the classes that `labels` names, the earliest last."""

    @no_unroll
    @kernel(labels=index, origins=position, weights=position, counts=index, firsts=index)
    def total(
        labels: Pointer,
        origins: Pointer,
        weights: Pointer,
        count: int,
        counts: Pointer,
        firsts: Pointer,
        size: int,
    ) -> None:
        for at in range(count - 1, -1, -1):
            if labels[at] < size:
                if address_of(counts):
                    counts[labels[at]] += weights[at]
                if address_of(firsts):
                    firsts[labels[at]] = origins[at]

    return total


def relabel_parts(index: DType) -> Source:
    """Turn the parts [begin, end) of `inverse` from places among survivors into classes."""

    @no_unroll
    @kernel(inverse=index, tallies=INT64, labels=index)
    def relabel(
        begin: int,
        end: int,
        inverse: Pointer,
        tallies: Pointer,
        labels: Pointer,
        parts: int,
        count: int,
    ) -> None:
        for part in range(end):
            if part >= begin:
                for at in range(count * part // parts, count * (part + 1) // parts):
                    inverse[at] = labels[inverse[at]]
            labels = labels + tallies[part]

    return relabel
