"""The CPU's algorithms for `unique`. The files in `kernels/` explain their steps.

The general method is to sort the items and then run-length encode them. When values repeat often,
tables remove the duplicates first.
"""

import functools
import operator
import os

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, INT32_MAX, INT64, bits_dtype
from shoal._core.options import current_options
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.sort.cpu import sort, sort_cutoffs
from shoal._ops.sort.cpu.algorithms import KeyStats
from shoal._ops.sort.cpu.tuning import MAX_PARTS
from shoal._ops.sort.op import Sort
from shoal._ops.unique.cpu import tuning
from shoal._ops.unique.cpu.kernels import digits, lexsort, run_length, tables
from shoal._ops.unique.cpu.records import DirectTables, Outputs, Runs
from shoal._ops.unique.op import Unique
from shoal._runtime.cpu.elements import compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.native import c_function
from shoal._runtime.symbols import isqrt, sym_max, sym_min

# A random seed ensures that no input collides in every process. No result depends on it.
_HASH_SEED = int.from_bytes(os.urandom(7))
# Hashing an element takes about as long as moving this many bytes.
_HASH_TRAFFIC = 32


class RunLengthEncode(Algorithm):
    """Find the runs of equal neighbors. Subclasses first bring equal items together."""

    name = "runs"

    def __init__(self, params: Unique, x: Spec) -> None:
        self.accumulator, self._params, self._value = x.dtype, params, compare_dtype(x.dtype)
        self._count, self._width = count, width = params.items(x)
        self._position = INT32 if count <= INT32_MAX else INT64
        self._arena = Arena()
        self._part_runs = self._reserve(MAX_PARTS * INT64.size)
        self._ends = self._reserve(ceil_div(count, tuning.MASK_BITS) * INT64.size)
        rows = width != 1
        self._flag = Kernel(
            run_length.flag_ends, self._value, self._position if rows else None, params.equal_nan
        )
        variant = bits_dtype(x.dtype), self._position, params.index_dtype, rows
        self._write = Kernel(run_length.write_runs, *variant)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        params, count, index_bytes = self._params, self._count, self._params.index_dtype.size
        named = dict(zip(params.outputs, operands[1:], strict=True))
        inverse, counts, first = (named.get(name, 0) for name in ("inverse", "counts", "first"))
        outputs = Outputs(named["values"], inverse, counts, first, params.size)
        found = self.find(queue, workspace, operands[0], count, outputs) if count else 0
        queue.fill(named["counter"], 1, index_bytes, found)
        for output, width, size, bits in (
            (outputs.values, self._width, self._value.size, params.fill),
            (counts, 1, index_bytes, 0),
            (first, 1, index_bytes, count),
        ):
            if params.padded and output:
                padding = sym_max(params.size - found, 0)
                queue.fill(output + found * width * size, padding * width, size, bits)

    def find(self, queue: Queue, workspace: int, x: int, count: int, outputs: Outputs) -> int:
        """Write the outputs for `count` > 0 items, unpadded, and return the number of values."""
        return self._encode(queue, self._runs(workspace, x, 0, count), outputs)

    def _reserve(self, size: int) -> int:
        offset = self._arena.take(size)
        self.workspace_bytes = self._arena.size
        return offset

    def _traffic(self, count: int) -> int:
        return count * (self._width * self._value.size + INT64.size)

    def _runs(self, workspace: int, items: int, order: int, count: int) -> Runs:
        threads = min(current_options().threads, MAX_PARTS)
        parts = sym_min(ceil_div(count, tuning.MASK_BITS), threads)
        ends, part_runs = workspace + self._ends, workspace + self._part_runs
        return Runs(items, order, ends, part_runs, parts, count, self._width)

    def _encode(self, queue: Queue, runs: Runs, outputs: Outputs, flagged: bool = False) -> int:
        """Flag the ends of the runs if needed, write the runs, and return their number."""
        traffic = self._traffic(runs.num_items)
        if not flagged:
            queue.parallel(self._flag, runs.parts, traffic, *runs)
        queue.parallel(self._write, runs.parts, traffic, *runs, *outputs)
        found: int = queue.fold(operator.add, runs.part_runs, runs.parts)
        return found


class SortAndEncode(RunLengthEncode):
    """Sort one key per item: the element itself, or an int64 for a row.

    If the number of items is known only at run time, `cutoffs` lists, in ascending order, the
    numbers past which the choice of sort changes. A sort is prepared for each range.
    """

    name = "sorted_runs"

    def __init__(self, props: DeviceProps, params: Unique, x: Spec, *cutoffs: int) -> None:
        super().__init__(params, x)
        key = x.dtype if self._width == 1 else INT64
        self._sorts = [
            (limit, next(sort(props, Sort(False, self._position), Spec((limit,), key))))
            for limit in (*(each for each in cutoffs if each < self._count), self._count)
        ]
        self._keys = self._reserve(self._count * key.size)
        self._order = self._reserve(self._count * self._position.size)
        scratch = functools.reduce(sym_max, (each.workspace_bytes for _, each in self._sorts))
        self._scratch = self._reserve(scratch)

    def _sort(self, queue: Queue, workspace: int, keys: int, count: int) -> Runs:
        outputs, previous = (workspace + self._keys, workspace + self._order), 0
        for limit, algorithm in self._sorts:
            with queue.program.when((previous < count) & (count <= limit)):
                algorithm.with_length(count).run(queue, workspace + self._scratch, keys, *outputs)
            previous = limit
        return self._runs(workspace, *outputs, count)

    def find(self, queue: Queue, workspace: int, x: int, count: int, outputs: Outputs) -> int:
        return self._encode(queue, self._sort(queue, workspace, x, count), outputs)


class SortRows(SortAndEncode):
    """Sort rows by their leading columns, packed into an int64, and break ties by the others."""

    name = "sorted_rows"

    def __init__(self, props: DeviceProps, params: Unique, x: Spec) -> None:
        super().__init__(props, params, x)
        self._packed = self._reserve(sym_max(self._count * INT64.size, KeyStats.workspace_bytes))
        self._stats = KeyStats(self._value)
        self._pack = Kernel(lexsort.pack_columns, self._value)
        self._break_ties = Kernel(lexsort.break_ties, self._value, self._position)
        self._flag_packed = Kernel(run_length.flag_ends, INT64, None, True)

    def find(self, queue: Queue, workspace: int, x: int, count: int, outputs: Outputs) -> int:
        width, packed, traffic = self._width, workspace + self._packed, self._traffic(count)
        low, high, _ = self._stats(queue, packed, x, count * width)
        bits = sym_max((high - low).bit_length(), 1)
        columns = sym_min(sym_max(63 // bits, 1), width)  # as many as fit below the sign bit
        packing = columns, low * (columns > 1), bits * (columns > 1)
        queue.parallel(self._pack, count, traffic, x, packed, width, *packing)
        keys = self._sort(queue, workspace, packed, count)
        rows = keys._replace(items=x)
        compares_keys = (columns == width) & self._params.equal_nan  # the keys of NaNs are equal
        with queue.program.when(compares_keys):
            queue.parallel(self._flag_packed, keys.parts, traffic, *keys)
        with queue.program.when(columns < width):
            queue.parallel(self._break_ties, count, traffic, *rows, keys.items, packed)
        with queue.program.when(compares_keys == 0):
            queue.parallel(self._flag, rows.parts, traffic, *rows)
        return self._encode(queue, rows, outputs, flagged=True)


class CountElements(SortAndEncode):
    """Look at the data, and take the first of these methods that applies.

    1. Elements that are already sorted are only run-length encoded.
    2. Keys in a short range are counted in direct-address tables, with no hash and no sort.
    3. Otherwise everything is sorted.

    The tables reuse the workspace of the sort.
    """

    name = "counted_runs"

    def __init__(self, props: DeviceProps, params: Unique, x: Spec) -> None:
        super().__init__(props, params, x)
        dtypes = self._value, self._position, params.index_dtype
        self.workspace_bytes = sym_max(self.workspace_bytes, KeyStats.workspace_bytes)
        self._stats = KeyStats(self._value)
        self._count_keys = Kernel(tables.count_keys, self._value, self._position)
        self._write_keys = Kernel(tables.write_keys, *dtypes)
        self._look_up = Kernel(tables.look_up_ranks, *dtypes)

    def _sort(self, queue: Queue, workspace: int, keys: int, count: int) -> Runs:
        """Equal integers are interchangeable, so they need no order unless it is an output."""
        needs_order = self._value.is_float or self._params.inverse or self._params.first
        if (
            needs_order
            or self._value.size != INT32.size
            or not (tuning.MIN_DIGIT_SORT_ELEMENTS <= count < tuning.MAX_DIGIT_SORT_ELEMENTS)
        ):
            return super()._sort(queue, workspace, keys, count)
        result, spare = workspace + self._keys, workspace + self._order
        queue.call(Kernel(digits.sort_values, self._value), keys, result, spare, count)
        return self._runs(workspace, result, 0, count)

    @property
    def _num_tables(self) -> int:
        threads = min(current_options().threads, MAX_PARTS)
        return sym_max(sym_min(threads, self._count // tuning.MIN_TABLE_ELEMENTS), 1)

    def find(self, queue: Queue, workspace: int, x: int, count: int, outputs: Outputs) -> int:
        program = queue.program
        found = program.words([0])  # This stays 0 until a method has succeeded.
        low, high, descents = self._stats(queue, workspace, x, count)
        num_keys = high - low + 1  # A range that wraps is not positive.
        fitting = count // tuning.MIN_ELEMENTS_PER_SLOT // sym_max(num_keys, 1)
        with program.when(descents == 0):
            program.store(found, self._encode(queue, self._runs(workspace, x, 0, count), outputs))
        with program.when((descents > 0) & (num_keys > 0) & (fitting > 0)):
            direct = DirectTables(x, workspace, low, num_keys, sym_min(self._num_tables, fitting))
            program.store(found, self._count_directly(queue, direct, outputs))
        with program.when(program.load(found) == 0):
            self._try_hashing(queue, workspace, x, outputs, found)
        with program.when(program.load(found) == 0):
            program.store(found, super().find(queue, workspace, x, count, outputs))
        num_values: int = program.load(found)
        return num_values

    def _count_directly(self, queue: Queue, direct: DirectTables, outputs: Outputs) -> int:
        count, traffic = self._count, self._traffic(self._count)
        queue.parallel(self._count_keys, direct.parts, traffic, *direct, count)
        found: int = queue.call(self._write_keys, *direct, *outputs)
        if outputs.inverse:
            queue.parallel(self._look_up, count, traffic, *direct, outputs.inverse)
        return found

    def _try_hashing(
        self, queue: Queue, workspace: int, x: int, outputs: Outputs, found: int
    ) -> None:
        """If this writes the outputs, store the number of values at `found`."""


class HashElements(CountElements):
    """Before the sort, try hash tables, if a sample predicts few distinct values.

    Only the tables' entries are then sorted. If a table fills, everything is sorted after all.
    """

    name = "hashed_runs"

    def __init__(self, props: DeviceProps, params: Unique, x: Spec) -> None:
        super().__init__(props, params, x)
        entries = sym_min(self._count // tuning.MIN_ELEMENTS_PER_ENTRY, tuning.MAX_ENTRIES)
        self._max_entries, position, index = entries, self._position, params.index_dtype
        arena = Arena()
        arena.take(MAX_PARTS * INT64.size)  # each table's number of entries
        self._entries = [arena.take(entries * each.size) for each in (x.dtype, position, position)]
        self._ranks = arena.take(entries * index.size)
        self._slots = arena.size  # The sort of the entries then overwrites the slots.
        distinct, cutoffs = Spec((entries,), self._value), sort_cutoffs(self._value)
        self._merge = SortAndEncode(props, params._replace(rows=False), distinct, *cutoffs)
        slot_bytes = entries * tuning.SLOTS_PER_ENTRY * position.size
        needed = self._slots + sym_max(slot_bytes, self._merge.workspace_bytes)
        self.workspace_bytes = sym_max(self.workspace_bytes, needed)
        self._insert = Kernel(tables.insert, self._value, position, index)
        self._add_entries = Kernel(tables.add_entries, position, index)
        self._remap = Kernel(tables.remap_inverse, index)

    def _try_hashing(
        self, queue: Queue, workspace: int, x: int, outputs: Outputs, found: int
    ) -> None:
        def insert(inverse: int, parts: int, elements: int, capacity: int) -> None:
            """Insert this many evenly spaced elements of `x` into `parts` hash tables."""
            arrays = x, inverse, *(workspace + at for at in (0, self._slots, *self._entries))
            sizes = parts, elements, count // elements, capacity, capacity * tuning.SLOTS_PER_ENTRY
            traffic = elements * _HASH_TRAFFIC
            queue.parallel(self._insert, parts, traffic, *arrays, _HASH_SEED, *sizes)

        program, count, parts = queue.program, self._count, self._num_tables
        capacity = self._max_entries // parts
        sample = sym_min(tuning.SAMPLE_FACTOR * isqrt(count), count // tuning.MIN_SAMPLE_STEP)
        insert(0, 1, sample, 2 * sample)
        with program.when(program.load(workspace) <= capacity):
            insert(outputs.inverse, parts, count, capacity)
            with program.when(queue.fold(sym_max, workspace, parts) <= capacity):
                program.store(found, self._merge_tables(queue, workspace, parts, outputs))

    def _merge_tables(self, queue: Queue, workspace: int, parts: int, outputs: Outputs) -> int:
        """Write the outputs from the tables' entries, and return the number of distinct values."""
        values, positions, counts = (workspace + offset for offset in self._entries)
        program, index_bytes = queue.program, self._params.index_dtype.size
        capacity, value_bytes = self._max_entries // parts, self._value.size
        # Concatenate the tables' values, and find the rank of each among the distinct ones.
        total = program.words([0])
        with program.loop(parts) as part:
            start, entries = program.load(total), program.load(workspace + part * INT64.size)
            target, source = values + start * value_bytes, values + part * capacity * value_bytes
            program.call(c_function("memmove"), target, source, entries * value_bytes)
            program.store(total, start + entries)
        ranks = workspace + self._ranks if outputs.inverse or outputs.counts or outputs.first else 0
        merged, count = Outputs(outputs.values, ranks, 0, 0, outputs.size), program.load(total)
        found = self._merge.find(queue, workspace + self._slots, values, count, merged)

        if outputs.counts:
            queue.clear(outputs.counts, sym_min(found, outputs.size) * index_bytes)
        if outputs.counts or outputs.first:
            with program.loop(parts) as turn:  # Go backwards, so that the first occurrence wins.
                entries = program.load(workspace + (part := parts - 1 - turn) * INT64.size)
                program.store(total, start := program.load(total) - entries)
                offset = part * capacity * self._position.size
                arrays = ranks + start * index_bytes, positions + offset, counts + offset
                queue.call(self._add_entries, *arrays, entries, *outputs)
        if outputs.inverse:
            arguments = outputs.inverse, workspace, ranks, parts, self._count
            queue.parallel(self._remap, parts, self._traffic(self._count), *arguments)
        return found
