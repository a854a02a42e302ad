"""Maps the slices of a gather or a scatter to blocks. `slices.cuh` is the device side."""

from collections.abc import Sequence
from math import prod
from typing import Any

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec, coalesce_axes, contiguous_strides
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import ceil_div, next_power_of_2
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.op import drop_axis
from shoal._ops.segment.cuda.privatization import Privatization, privatize
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch, pack_axes


def module(name: str) -> Module:
    return Module(__file__, name)


class SliceGrid:
    """The launch geometry for the slices along `axis` of an index, its values and a target.

    Parameters
    ----------
    element_bytes : int
        The shared memory that a block would need for each element of the target.
    wanted_blocks : int, optional
        If it is given, each block takes its slices whole, and writes their results itself. A block
        then takes fewer slices side by side, to come nearer to this number of blocks.
    """

    def __init__(
        self,
        axis: int,
        index: Spec,
        values: Spec,
        target: Spec,
        element_bytes: int = 0,
        wanted_blocks: int | None = None,
    ) -> None:
        shape, self.length, self.dim_size = index.shape, index.shape[axis], target.shape[axis]
        self._dtypes = {"value": values.dtype, "element": target.dtype, "id": index.dtype}
        slice_bytes = self.dim_size * element_bytes
        self._items = _items(shape, axis, slice_bytes)
        self.num_slices = prod(drop_axis(shape, axis))
        whole_slices = self.num_slices if wanted_blocks else 0
        threads = self._threads = _threads(self._items, slice_bytes, whole_slices)
        strides = [each.full_strides for each in (index, values, target)]
        strides.append(contiguous_strides(shape))
        self._strides = [each[axis] for each in strides]
        others = zip(*(drop_axis(each, axis) for each in (shape, *strides)), strict=True)
        ordered = sorted(others, key=lambda other: _distance(other[1:]), reverse=True)
        self._axes = coalesce_axes(*zip(*ordered, strict=True)) if ordered else []
        self.index = counter_dtype(self.length, self.dim_size)

        # Neighboring threads take neighboring slices if those are closer than a slice's elements.
        size, *steps = self._axes[-1] if self._axes else (1, *self._strides)
        self.across = _distance(steps) < _distance(self._strides)
        items = tuning.MAX_ITEMS if self.across else self._items
        slice_threads = min(next_power_of_2(ceil_div(self.length, items)), threads)
        self.block_slices = min(threads // slice_threads, self.num_slices)
        if self.across:
            side = _side_by_side(size, slice_bytes)
            if wanted_blocks:
                side = min(side, max(self.num_slices // wanted_blocks, tuning.MIN_ACROSS_SLICES))
            self.block_slices = max(self.block_slices, side)
            slice_threads = threads // self.block_slices
        self._slice_threads = slice_threads
        self.tiles = ceil_div(self.num_slices, self.block_slices)
        self.slot_bytes = element_bytes * self.block_slices
        self._batch = slice_threads * items  # positions that a block loads at once

    def kernel(self, module: Module, name: str, **changes: Any) -> Kernel:
        """Return a kernel. No setting depends on a stride, so a plan can load its kernels early."""
        resident = tuning.RESIDENT_BLOCKS[self._items] * tuning.THREADS // self._threads
        usual: dict[str, Any] = {**self._dtypes, "index": self.index, "op": "sum", "counts": False}
        usual |= {"threads": self._threads, "items": self._items, "resident_blocks": resident}
        return Kernel(module, name, Settings(**usual | changes))

    def slots(self, props: DeviceProps) -> Privatization:
        sizes = self.slot_bytes, self.index.size * self.block_slices
        return privatize(props, self.length, self.dim_size, self._batch, self.tiles, *sizes)

    def launch(self, kernel: Kernel, slots: Privatization | None = None, **sizes: int) -> Launch:
        part_length, count, shared_bytes = slots or (self._batch * tuning.BATCHES, 0, 0)
        parts = ceil_div(self.length, part_length)
        sizes |= {"num_slices": self.num_slices, "length": self.length, "dim_size": self.dim_size}
        sizes |= {"block_slices": self.block_slices, "slice_threads": self._slice_threads}
        sizes |= {"across": self.across, "slots": count, "part_length": part_length}
        sizes["inner_blocks"] = self.tiles if self.across else parts
        layout: dict[str, Any] = {"axes": pack_axes(self._axes), "steps": self._strides}
        return Launch(kernel, self.tiles * parts, sizes | layout, None, shared_bytes)


def _distance(steps: Sequence[int]) -> tuple[int, int]:
    """Return a sort key for an axis: its strides in the index and values, then in the target."""
    index, values, target, _ = map(abs, steps)
    return index + values, target


def _items(shape: tuple[int, ...], axis: int, slice_bytes: int) -> int:
    """Return the loads in flight for each thread, tuned for C-contiguous arrays of `shape`."""
    if shape[axis] <= tuning.SHORT_LENGTH:
        return tuning.SHORT_ITEMS if shape[axis] > 1 else 1
    low_occupancy = prod(shape[axis:][1:]) > 1 or slice_bytes > tuning.LOW_OCCUPANCY_BYTES
    return tuning.MAX_ITEMS if low_occupancy else tuning.ITEMS


def _threads(items: int, slice_bytes: int, whole_slices: int) -> int:
    low, high = tuning.LARGE_SLICE_BYTES
    if items == tuning.MAX_ITEMS and low < slice_bytes < high:
        return tuning.MAX_THREADS
    small = items == tuning.ITEMS and slice_bytes <= tuning.SMALL_SLICE_BYTES
    return tuning.MIN_THREADS if small and whole_slices >= tuning.MANY_SLICES else tuning.THREADS


def _side_by_side(slices: int, slice_bytes: int) -> int:
    """Return how many of these neighboring slices one block takes."""
    most = tuning.MAX_ACROSS_SLICES
    if tuning.MIN_ACROSS_SLICES * slice_bytes <= tuning.MAX_ACROSS_BYTES:
        most = tuning.ACROSS_SLICES
        while most > tuning.MIN_ACROSS_SLICES and most * slice_bytes > tuning.ACROSS_BYTES:
            most //= 2
    return most if slices > 4 * most else ceil_div(slices, ceil_div(slices, most))
