"""How blocks cover the lines of an array. `lines.cuh` is the kernels' side of it."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec, coalesce_axes, contiguous_strides
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import ceil_div, next_power_of_2
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.op import drop_axis
from shoal._ops.segment.cuda.privatization import Privatization, privatize
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, pack_axes


class Settings(NamedTuple):
    """No stride enters them, so that a plan can load its kernels before it has seen any."""

    value: DType  # of the listed array
    entry: DType  # of the table
    id: DType
    index_: DType
    threads: int
    items: int
    resident_blocks: int
    op: str = "sum"
    counts: bool = False


def module(name: str) -> Module:
    return Module(__file__, name, args="lines.cuh")


class Lines:
    """The lines along `axis` of an index, of the array that is listed beside it, and of a table.

    Args:
        cell_bytes: What a block would keep in shared memory for each cell of the table.
        owned: Whether a block takes its lines whole, and writes them itself.
    """

    def __init__(
        self,
        axis: int,
        index: Spec,
        listed: Spec,
        table: Spec,
        cell_bytes: int = 0,
        owned: bool = False,
    ) -> None:
        shape, self.length, self.extent = index.shape, index.shape[axis], table.shape[axis]
        self._types, line_bytes = (listed.dtype, table.dtype, index.dtype), self.extent * cell_bytes
        self._items, self._count = _items(shape, axis, line_bytes), prod(drop_axis(shape, axis))
        threads = self._threads = _threads(self._items, line_bytes, self._count if owned else 0)
        strides = (
            index.full_strides,
            listed.full_strides,
            table.full_strides,
            contiguous_strides(shape),
        )
        self._steps = [each[axis] for each in strides]
        others = zip(*(drop_axis(each, axis) for each in (shape, *strides)), strict=True)
        ordered = sorted(others, key=lambda other: _distance(other[1:]), reverse=True)
        self._axes = coalesce_axes(*zip(*ordered, strict=True)) if ordered else []
        self.index = counter_dtype(self.length, self.extent)

        size, *steps = self._axes[-1] if self._axes else (1, *self._steps)
        self.across = _distance(steps) < _distance(self._steps)
        items = tuning.MOST_ITEMS if self.across else self._items
        line_threads = min(next_power_of_2(ceil_div(self.length, items)), threads)
        self.block_lines = min(threads // line_threads, self._count)
        if self.across:
            side = _side_by_side(size, line_bytes)
            self.block_lines = max(self.block_lines, side)
            line_threads = threads // self.block_lines
        self._line_threads = line_threads
        self.tiles = ceil_div(self._count, self.block_lines)
        self.slot_bytes = cell_bytes * self.block_lines
        self._batch = line_threads * items  # the length that a block takes at once

    def settings(self, **changes: Any) -> Settings:
        resident = tuning.RESIDENT_BLOCKS[self._items] * tuning.THREADS // self._threads
        shape = self._threads, self._items, resident
        return Settings(*self._types, self.index, *shape)._replace(**changes)

    def slots(self, props: DeviceProps) -> Privatization:
        sizes = self.slot_bytes, self.index.size * self.block_lines
        return privatize(props, self.length, self.extent, self._batch, self.tiles, *sizes)

    def launch(self, kernel: Kernel, slots: Privatization | None = None, **sizes: int) -> Launch:
        part_length, sizes["slots"], shared_bytes = slots or (self._batch * tuning.BATCHES, 0, 0)
        parts = ceil_div(self.length, part_length)
        fields: dict[str, int | Sequence[int]] = {
            **{"axes": pack_axes(self._axes), "steps": self._steps, "num_lines": self._count},
            **{"length": self.length, "extent": self.extent, "across": self.across},
            **{"block_lines": self.block_lines, "line_threads": self._line_threads},
            **{"part_length": part_length, "inner_blocks": self.tiles if self.across else parts},
        }
        return Launch(kernel, self.tiles * parts, fields | sizes, None, shared_bytes)


def _distance(steps: Sequence[int]) -> tuple[int, int]:
    """How far apart neighbours on an axis lie: in the index and the listed array; in the table."""
    index, listed, table, _ = map(abs, steps)
    return index + listed, table


def _items(shape: tuple[int, ...], axis: int, line_bytes: int) -> int:
    """The loads that a thread has in flight, as suits C-contiguous arrays of `shape`."""
    if shape[axis] <= tuning.SHORT_LENGTH:
        return tuning.SHORT_ITEMS if shape[axis] > 1 else 1
    crowded = prod(shape[axis:][1:]) > 1 or line_bytes > tuning.CROWDED_LINE_BYTES
    return tuning.MOST_ITEMS if crowded else tuning.ITEMS


def _threads(items: int, line_bytes: int, owned_lines: int) -> int:
    low, high = tuning.LARGE_LINE_BYTES
    if items == tuning.MOST_ITEMS and low < line_bytes < high:
        return tuning.MOST_THREADS
    small = items == tuning.ITEMS and line_bytes <= tuning.SMALL_LINE_BYTES
    return tuning.LEAST_THREADS if small and owned_lines >= tuning.MANY_LINES else tuning.THREADS


def _side_by_side(lines: int, line_bytes: int) -> int:
    """How many of `lines` neighbouring lines a block takes."""
    most = tuning.MOST_ACROSS_LINES
    if tuning.LEAST_ACROSS_LINES * line_bytes <= tuning.MOST_ACROSS_TABLE_BYTES:
        most = tuning.ACROSS_LINES
        while most > tuning.LEAST_ACROSS_LINES and most * line_bytes > tuning.ACROSS_TABLE_BYTES:
            most //= 2
    return most if lines > 4 * most else ceil_div(lines, ceil_div(lines, most))
