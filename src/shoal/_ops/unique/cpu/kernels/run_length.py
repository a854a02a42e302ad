"""CPU kernels for run-length encoding.

In the first pass, each part flags the items that differ from the next one, and counts them. In the
second, it writes the runs that end at those flags, so a long run costs little more than reading it.
"""

from shoal._core.dtypes import INT64, DType
from shoal._ops.unique.cpu.records import Outputs, Runs
from shoal._ops.unique.cpu.tuning import MASK_BITS
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import bit_count, leading_zeros, minimum, trailing_zeros
from shoal._runtime.cpu.lib.lanes import ballot, lane_ids, load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, as_bits, fill_range, prefetch
from shoal._runtime.cpu.lib.sort_keys import key_at, keys_of


def flag_ends(value: DType, position: DType | None, equal_nan: bool) -> Source:
    """Flag the ends of runs in the parts [begin, end). With a `position` dtype, items are rows."""
    rows = position is not None

    @no_unroll
    @kernel(items=value, order=position or INT64, ends=INT64, part_runs=INT64)
    def run(begin: int, end: int, runs: Runs) -> None:
        items, order, ends, part_runs, parts, count, width = runs
        masks = (count + MASK_BITS - 1) // MASK_BITS
        for part in range(begin, end):
            total = 0
            for mask in range(masks * part // parts, masks * (part + 1) // parts):
                start = mask * MASK_BITS
                pairs = count - 1 - start
                bits = 1 << pairs if pairs < MASK_BITS else 0
                if rows:
                    for at in range(start, start + minimum(pairs, MASK_BITS)):
                        row = items + (order[at] if address_of(order) else at) * width
                        after = items + (order[at + 1] if address_of(order) else at + 1) * width
                        column = 0
                        while column < width and key_at(row, column, 0) == key_at(after, column, 0):
                            if not equal_nan and row[column] != row[column]:
                                break
                            column += 1
                        bits |= (column < width) << (at - start)
                else:
                    keys = keys_of(items, load(as_bits(items) + start, pairs, MASK_BITS), 0)
                    later = keys_of(items, load(as_bits(items) + (start + 1), pairs, MASK_BITS), 0)
                    bits |= ballot(keys != later)
                    if not equal_nan:
                        elements = load(items + start, pairs, MASK_BITS)
                        bits |= ballot(elements != elements)
                ends[mask], total = bits, total + bit_count(bits)
            part_runs[part] = total

    return run


def write_runs(value: DType, position: DType, index: DType, rows: bool) -> Source:
    """Write the outputs of the runs that end in the parts [begin, end)."""
    dtypes = {"values": value, "inverse": index, "counts": index, "first": index}

    @no_unroll
    @kernel(items=value, order=position, ends=INT64, part_runs=INT64, **dtypes)
    def run(begin: int, end: int, runs: Runs, outputs: Outputs) -> None:
        items, order, ends, part_runs, parts, count, width = runs
        values, inverse, counts, first, size = outputs
        masks, done = (count + MASK_BITS - 1) // MASK_BITS, 0
        # If a mask's elements all differ and need no position, they are copied at once.
        copies_whole = (not rows) & (address_of(first) == 0)
        # Count the earlier runs, and find the head of the one that is open where this part starts.
        for part in range(begin):
            done += part_runs[part]
        before = masks * begin // parts
        while before and not ends[before - 1]:
            before -= 1
        head = before * MASK_BITS - leading_zeros(ends[before - 1]) if before else 0

        for mask in range(masks * begin // parts, masks * end // parts):
            start, bits = mask * MASK_BITS, ends[mask]
            filled, rank = minimum(MASK_BITS, count - start), done
            if address_of(inverse) and not address_of(order):
                earlier = (splat(1, MASK_BITS) << lane_ids(MASK_BITS)) - 1
                store(inverse + start, filled, bit_count(earlier & bits) + done)
            elif address_of(inverse):
                for at in range(start, start + filled):
                    prefetch(inverse + order[at], 1)
                for lane in range(filled):
                    inverse[order[start + lane]] = rank
                    rank += bits >> lane & 1
            if (bits == -1) & (head == start) & copies_whole & (done < size):
                store(values + done, size - done, load(items + start, MASK_BITS, MASK_BITS))
                if address_of(counts):
                    fill_range(counts, done, minimum(done + MASK_BITS, size), 1)
                head, bits = start + MASK_BITS, 0
            for rank in range(done, minimum(done + bit_count(bits), size)):
                stop = start + trailing_zeros(bits) + 1
                if rows:
                    source = items + (order[head] if address_of(order) else head) * width
                    for column in range(width):
                        values[rank * width + column] = source[column]
                else:
                    values[rank] = items[head]
                if address_of(counts):
                    counts[rank] = stop - head
                if address_of(first):
                    first[rank] = order[head] if address_of(order) else head
                head, bits = stop, bits ^ (1 << (stop - 1 - start))
            done += bit_count(ends[mask])

    return run
