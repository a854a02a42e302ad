"""The CPU algorithm that sorts only what hash tables leave of the elements, if that is little.

Keys that span a short range need neither a hash nor a sort.
"""

import os
from typing import Any

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64
from shoal._core.options import current_options
from shoal._core.sizes import Arena
from shoal._ops.sort.cpu import tuning as sorting
from shoal._ops.sort.cpu.shared import Survey
from shoal._ops.unique.cpu import tuning
from shoal._ops.unique.cpu.algorithms import Outputs, SortedElements
from shoal._ops.unique.cpu.kernels import spans, tables as tables_kernels
from shoal._ops.unique.op import Unique
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.native import c_function
from shoal._runtime.symbols import isqrt, sym_max, sym_min

# No result depends on this, and with it no input makes its keys collide every time.
_SEED = int.from_bytes(os.urandom(7))
# Hashing an element takes about as long as moving this many bytes.
_TRAFFIC_PER_ELEMENT = 32


class HashedElements(SortedElements):
    """The tables, and then the sort of their survivors, use the workspace of the whole sort."""

    name = "hashed_runs"

    def __init__(self, props: DeviceProps, params: Unique, x: Spec) -> None:
        super().__init__(props, params, x)
        self._most = sym_min(self._count // tuning.MIN_REPEATS, tuning.MAX_SURVIVORS)
        position, index = self._position, params.index_dtype
        arena = Arena()
        arena.take(Survey.workspace_bytes)  # and then the tallies
        self._lists = [
            arena.take(self._most * dtype.size) for dtype in (x.dtype, position, position)
        ]
        self._labels, self._spare = arena.take(self._most * index.size), arena.size
        slot_bytes = self._most * tuning.SLOTS_PER_SURVIVOR * position.size
        # Only a run knows how many survive, so each sort that might be chosen is ready.
        fewer = sorting.MAX_COUNTED, sorting.BLOCK, sorting.MIN_SHARED_LENGTH - 1
        survivors = Spec((self._most,), self._value)
        self._rest = SortedElements(props, params._replace(rows=False), survivors, *fewer)
        rest = sym_max(slot_bytes, self._rest.workspace_bytes)
        self.workspace_bytes = sym_max(self.workspace_bytes, self._spare + rest)
        self._survey = Survey(self._value)
        self._thin = Kernel(tables_kernels.thin_parts, self._value, position, index)
        self._total = Kernel(tables_kernels.total_survivors, position, index)
        self._relabel = Kernel(tables_kernels.relabel_parts, index)
        self._count_keys = Kernel(spans.count_keys, self._value, position)
        self._number_keys = Kernel(spans.number_keys, self._value, position, index)
        self._label = Kernel(spans.label_elements, self._value, position, index)

    def find(self, queue: Queue, workspace: int, x: int, count: int, outputs: Outputs) -> int:
        program, threads = queue.program, min(current_options().threads, sorting.MAX_PARTS)
        found = program.words([0])  # until one of the ways has been taken
        parts = sym_min(threads, count // tuning.MIN_HASHED_PART)
        low, high, falls = self._survey(queue, workspace, x, count)
        span, capacity = high - low + 1, self._most // parts  # a span that wraps is not positive
        tables = sym_min(parts, count // tuning.MIN_ELEMENTS_PER_SLOT // sym_max(span, 1))
        with program.when(falls == 0):
            program.store(found, self._runs(queue, workspace, x, 0, count, outputs))
        with program.when((falls > 0) & (span > 0) & (tables > 0)):
            program.store(found, self._by_slots(queue, workspace, x, outputs, low, span, tables))
        with program.when(program.load(found) == 0):
            sample = sym_min(tuning.SAMPLE_ROOTS * isqrt(count), self._most // 2)
            self._survive(queue, workspace, x, 0, 1, sample, 2 * sample)
            with program.when(program.load(workspace) <= capacity):
                self._survive(queue, workspace, x, outputs.inverse, parts, count, capacity)
                with program.when(queue.fold(sym_max, workspace, parts) <= capacity):
                    program.store(found, self._merge(queue, workspace, parts, outputs))
        with program.when(program.load(found) == 0):
            program.store(found, super().find(queue, workspace, x, count, outputs))
        classes: int = program.load(found)
        return classes

    def _by_slots(
        self,
        queue: Queue,
        workspace: int,
        x: int,
        outputs: Outputs,
        low: int,
        span: int,
        parts: int,
    ) -> int:
        (values, inverse, counts, first), count = outputs, self._count
        traffic, written = self._traffic(count), (values, counts, first, self._params.size)
        queue.parallel(self._count_keys, parts, traffic, x, workspace, low, span, parts, count)
        found: int = queue.call(self._number_keys, x, workspace, span, parts, *written)
        if inverse:
            queue.parallel(self._label, count, traffic, x, workspace, low, inverse)
        return found

    def _survive(
        self,
        queue: Queue,
        workspace: int,
        x: int,
        inverse: int,
        parts: int,
        count: int,
        capacity: int,
    ) -> None:
        """Hash `count` elements that are spread over `x`. The workspace starts with the tallies."""
        tables = [workspace + offset for offset in (0, self._spare, *self._lists)]
        sizes = parts, count, self._count // count, capacity, capacity * tuning.SLOTS_PER_SURVIVOR
        traffic = count * _TRAFFIC_PER_ELEMENT
        queue.parallel(self._thin, parts, traffic, x, inverse, *tables, _SEED, *sizes)

    def _merge(self, queue: Queue, workspace: int, parts: int, outputs: Outputs) -> int:
        survivors, origins, weights = (workspace + offset for offset in self._lists)
        program, size, index = queue.program, self._params.size, self._params.index_dtype.size
        capacity, element = self._most // parts, self._value.size
        earlier = program.words([0])  # the survivors of the parts before one
        with program.loop(parts) as part:
            start, tally = program.load(earlier), program.load(workspace + part * INT64.size)
            ends = survivors + start * element, survivors + part * capacity * element
            program.call(c_function("memmove"), *ends, tally * element)
            program.store(earlier, start + tally)
        labels = workspace + self._labels if any(outputs[1:]) else 0
        arguments: Any = survivors, program.load(earlier), Outputs(outputs.values, labels)
        found = self._rest.find(queue, workspace + self._spare, *arguments)

        if outputs.counts:
            queue.clear(outputs.counts, sym_min(found, size) * index)
        if outputs.counts or outputs.first:
            with program.loop(parts) as turn:
                tally = program.load(workspace + (part := parts - 1 - turn) * INT64.size)
                program.store(earlier, start := program.load(earlier) - tally)
                skipped = part * capacity * self._position.size
                lists = labels + start * index, origins + skipped, weights + skipped
                queue.call(self._total, *lists, tally, outputs.counts, outputs.first, size)
        if outputs.inverse:
            arguments = outputs.inverse, workspace, labels, parts, self._count
            queue.parallel(self._relabel, parts, self._traffic(self._count), *arguments)
        return found
