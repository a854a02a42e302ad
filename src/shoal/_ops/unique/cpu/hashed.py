"""The CPU algorithm that sorts only what hash tables leave of the elements, if that is little.

Keys that span a short range need neither a hash nor a sort.
"""

import ctypes
import os
from math import isqrt
from typing import Any

from shoal._core.algorithm import DeviceFacts
from shoal._core.dtypes import INT64
from shoal._core.options import current_options
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena
from shoal._cpu.elements import view
from shoal._cpu.threads import parallel
from shoal._ops.sort.cpu.shared import Survey
from shoal._ops.sort.cpu.tuning import MAX_PARTS
from shoal._ops.unique.cpu import tuning
from shoal._ops.unique.cpu.algorithms import Outputs, SortedElements, kernel_in
from shoal._ops.unique.params import Unique

# No result depends on this, and with it no input makes its keys collide every time.
_SEED = int.from_bytes(os.urandom(7))
# Hashing an element takes about as long as moving this many bytes.
_TRAFFIC_PER_ELEMENT = 32


class HashedElements(SortedElements):
    """The tables, and then the sort of their survivors, use the workspace of the whole sort."""

    name = "hashed_runs"

    def __init__(self, facts: DeviceFacts, params: Unique, x: Spec) -> None:
        super().__init__(facts, params, x)
        self._facts = facts
        self._most = min(self._count // tuning.MIN_REPEATS, tuning.MAX_SURVIVORS)
        position, index = self._position, params.index_dtype
        arena = Arena()
        arena.take(Survey.workspace_bytes)  # and then the tallies
        self._lists = [
            arena.take(self._most * dtype.size) for dtype in (x.dtype, position, position)
        ]
        self._labels, self._spare = arena.take(self._most * index.size), arena.size
        slot_bytes = self._most * tuning.SLOTS_PER_SURVIVOR * position.size
        rest = max(slot_bytes, self._sort_of(self._most).workspace_bytes)
        self.workspace_bytes = max(self.workspace_bytes, self._spare + rest)
        self._survey = Survey(self._value, self._count, 0)
        self._thin = kernel_in("tables.thin_parts", self._value, position, index)
        self._total = kernel_in("tables.total_survivors", position, index)
        self._relabel = kernel_in("tables.relabel_parts", index)
        self._count_keys = kernel_in("spans.count_keys", self._value, position)
        self._number_keys = kernel_in("spans.number_keys", self._value, position, index)
        self._label = kernel_in("spans.label_elements", self._value, position, index)

    def _sort_of(self, survivors: int) -> SortedElements:
        params = self._params._replace(rows=False)
        return SortedElements(self._facts, params, Spec((survivors,), self._value))

    def find(self, queue: Any, workspace: int, x: int, outputs: Outputs) -> int:
        low, high, falls = self._survey(workspace, x)
        if not falls:
            return self._runs(workspace, x, 0, outputs)
        parts = min(current_options().threads, self._count // tuning.MIN_HASHED_PART, MAX_PARTS)
        span, capacity = high - low + 1, self._most // parts
        if tables := min(parts, self._count // (tuning.MIN_ELEMENTS_PER_SLOT * span)):
            return self._by_slots(workspace, x, outputs, low, span, tables)
        if self._estimate(workspace, x) <= capacity:
            tallies = self._survive(workspace, x, outputs.inverse, parts, self._count, capacity)
            if max(tallies) <= capacity:
                sort = self._sort_of(sum(tallies))
                if self._spare + sort.workspace_bytes <= self.workspace_bytes:
                    return self._merge(queue, workspace, sort, tallies, outputs)
        return super().find(queue, workspace, x, outputs)

    def _by_slots(
        self, workspace: int, x: int, outputs: Outputs, low: int, span: int, parts: int
    ) -> int:
        (values, inverse, counts, first), count = outputs, self._count
        parallel(self._count_keys, parts, self._traffic, x, workspace, low, span, parts, count)
        found = self._number_keys(
            x, workspace, span, parts, values, counts, first, self._params.size
        )
        if inverse:
            parallel(self._label, count, self._traffic, x, workspace, low, inverse)
        return found

    def _survive(
        self, workspace: int, x: int, inverse: int, parts: int, count: int, capacity: int
    ) -> list[int]:
        """Hash `count` elements that are spread over `x`, and give each part's survivors."""
        tables = [workspace + offset for offset in (0, self._spare, *self._lists)]
        sizes = parts, count, self._count // count, capacity, capacity * tuning.SLOTS_PER_SURVIVOR
        traffic = count * _TRAFFIC_PER_ELEMENT
        parallel(self._thin, parts, traffic, x, inverse, *tables, _SEED, *sizes)
        tallies: list[int] = view(workspace, parts, INT64).tolist()
        return tallies

    def _estimate(self, workspace: int, x: int) -> int:
        """The number of classes, from how many of a sample's were seen once and twice (Chao)."""
        sample = min(tuning.SAMPLE_ROOTS * isqrt(self._count), self._most // 2)
        (seen,) = self._survive(workspace, x, 0, 1, sample, 2 * sample)
        weights = view(workspace + self._lists[2], seen, self._position)
        once, twice = (int((weights == times).sum()) for times in (1, 2))
        return seen + once * (once - 1) // (2 * twice + 2)

    def _merge(
        self, queue: Any, workspace: int, sort: SortedElements, tallies: list[int], outputs: Outputs
    ) -> int:
        survivors, origins, weights = (workspace + offset for offset in self._lists)
        parts, size, index = len(tallies), self._params.size, self._params.index_dtype
        capacity, element = self._most // parts, self._value.size
        starts = [sum(tallies[:part]) for part in range(parts)]
        for part, start in enumerate(starts):
            source = survivors + part * capacity * element
            ctypes.memmove(survivors + start * element, source, tallies[part] * element)
        labels = workspace + self._labels if any(outputs[1:]) else 0
        found = sort.find(
            queue, workspace + self._spare, survivors, Outputs(outputs.values, labels)
        )

        if outputs.counts:
            ctypes.memset(outputs.counts, 0, min(found, size) * index.size)
        for part in reversed(range(parts if outputs.counts or outputs.first else 0)):
            skipped = part * capacity * self._position.size
            lists = labels + starts[part] * index.size, origins + skipped, weights + skipped
            self._total(*lists, tallies[part], outputs.counts, outputs.first, size)
        if outputs.inverse:
            arguments = outputs.inverse, workspace, labels, parts, self._count
            parallel(self._relabel, parts, self._traffic, *arguments)
        return found
