"""Launches the GPU's element-wise gathers and its two kinds of atomic scatter."""

from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec, coalesce_axes
from shoal._core.dtypes import FLOAT32, UINT32, UINT64, counter_dtype, opmath_dtype
from shoal._core.sizes import WORKSPACE_ALIGNMENT, ceil_div, round_up
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.cuda.slices import SliceGrid, module
from shoal._ops.scatter.op import Scatter, drop_axis
from shoal._ops.segment.cuda.layout import atomic_dtype, wrapping_dtype
from shoal._ops.segment.cuda.privatization import Privatization
from shoal._ops.segment.cuda.problem import FusedLoad
from shoal._runtime.cuda.module import Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue

_GATHER, _BLOCK = module("gather.cuh"), module("block.cuh")
_ATOMIC, _WIDEN = module("atomic.cuh"), module("widen.cuh")
_FLAT = module("gather_flat.cuh")
_MAX_FACTORS = 2**23  # the exponents of this many float32s add up to less than 2^31


class GatherElements(KernelSequence):
    name, operands = "gather_cells", ("target", "index", "values")

    def __init__(
        self, props: DeviceProps, axis: int, target: Spec, index: Spec, output: Spec
    ) -> None:
        self.accumulator = target.dtype
        grid = SliceGrid(axis, index, output, target, target.dtype.size)
        kernel, slots = grid.kernel(_GATHER, "gather_elements"), grid.slots(props)
        stages = slots.size == grid.dim_size <= slots.rows // tuning.GATHERS_PER_ELEMENT
        self.launches = [grid.launch(kernel, slots if grid.across and stages else None)]
        if grid.across:
            is_cached = target.nbytes <= tuning.CACHED_TARGET_BYTES
            is_narrow = grid.slot_bytes <= tuning.SECTOR_BYTES
            straddles = is_narrow and grid.num_slices * target.dtype.size % tuning.SECTOR_BYTES != 0
            is_long = grid.dim_size >= tuning.MIN_STAGED_ELEMENTS
            self.beats_flat = stages and is_long and not is_cached and not straddles
        else:
            is_large = prod(index.shape) >= tuning.LARGE_GATHER
            self.beats_flat = is_large and grid.length >= tuning.LONG_LENGTH


class GatherFlat(KernelSequence):
    """Gathers an output that has at most two axes once they are merged. It must be `suitable`."""

    name, operands = "gather_flat", ("target", "index", "values")

    def __init__(self, axis: int, target: Spec, index: Spec, output: Spec) -> None:
        self.accumulator, count, steps = target.dtype, prod(index.shape), [*target.full_strides]
        dim_step, steps[axis] = steps[axis], 0
        axes = coalesce_axes(index.shape, index.full_strides, output.full_strides, steps)
        self.suitable = len(axes) <= 2 and count < 2**31
        (_, *row_steps), (columns, *column_steps) = [(1, 0, 0, 0), (1, 0, 0, 0), *axes][-2:]
        sizes: dict[str, Any] = {"row_steps": row_steps, "column_steps": column_steps}
        sizes |= {"count": count, "columns": columns}
        sizes |= {"dim_size": target.shape[axis], "dim_step": dim_step}
        settings = Settings(value=target.dtype, id=index.dtype, items=tuning.ITEMS)
        blocks = ceil_div(count, settings.threads * tuning.ITEMS)
        self.launches = [Launch(Kernel(_FLAT, "gather_flat", settings), blocks, sizes)]


class AtomicScatter(Algorithm):
    """Scatters by atomics on the target, or on a copy if that needs a wider dtype.

    The workspace holds that copy and the counts of a mean. It cannot multiply floats, because their
    partial products might overflow or underflow.

    Attributes
    ----------
    private_slices : int
        The number of whole slices of the target that a block privatizes in shared memory.
    """

    def __init__(
        self, props: DeviceProps, params: Scatter, target: Spec, index: Spec, updates: Spec
    ) -> None:
        (axis, op, include_self), value = params, wrapping_dtype(target.dtype, params.op)
        wide, mean = atomic_dtype(op, opmath_dtype(value)), op == "mean"
        updates = updates._replace(dtype=value)
        # A maximum cannot tell which of two tied zeros came first.
        self.deterministic = not value.is_float
        self.accumulator = wide if wide.is_float else target.dtype
        counts = Spec(target.shape, UINT32 if index.shape[axis] < 2**32 - 1 else UINT64)
        self._widened = self.copies_input = wide is not value
        copy_bytes = Spec(target.shape, wide).nbytes * self._widened
        self._counts = round_up(copy_bytes, WORKSPACE_ALIGNMENT)
        self._count_bytes = counts.nbytes * mean
        self.workspace_bytes = self._counts + self._count_bytes

        totals = Spec(target.shape, wide) if self._widened else target._replace(dtype=wide)
        grid = SliceGrid(axis, index, updates, totals, wide.size)
        kernel = grid.kernel(_ATOMIC, "accumulate", op="sum" if mean else op)
        self._launches = [grid.launch(kernel, slots := grid.slots(props))]
        if not include_self:
            self._launches.insert(0, grid.launch(kernel._replace(name="reset")))
        self.private_slices = grid.block_slices * (slots.size == grid.dim_size)
        self.name = "shared_atomics" if self.private_slices else "atomics"

        # A mean counts its updates in a second scatter, and divides in the final pass.
        self._count = None
        if mean:
            ones = index._replace(dtype=counts.dtype)
            grid = SliceGrid(axis, index, ones, counts, counts.dtype.size)
            kernel = grid.kernel(_ATOMIC, "accumulate", counts=True)
            self._count = grid.launch(kernel, grid.slots(props))
        if self.workspace_bytes:
            axes = coalesce_axes(target.shape, target.full_strides) or [(1, 1)]
            sizes, strides = zip(*axes, strict=True)
            merged = Spec(sizes, value, strides)
            grid = SliceGrid(-1, merged, merged, merged)
            variant: dict[str, Any] = {"op": "mean" if mean else "sum", "element": wide}
            variant |= {"id": counts.dtype, "index": counter_dtype(prod(target.shape))}
            variant |= {"items": tuning.ITEMS, "resident_blocks": 1}  # whatever the strides are
            self._widen, self._finish = (
                grid.launch(grid.kernel(_WIDEN, name, **variant), include_self=include_self)
                for name in ("widen_target", "finish_target")
            )

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        target, index, updates, output = operands
        counts = workspace + self._counts
        widening = {"values": target, "contiguous": workspace, "aux": counts, "target": output}
        if self._widened:
            queue.launch(self._widen, workspace, widening)
        elif self._count:
            queue.clear(counts, self._count_bytes)
        args = {"index": index, "values": updates, "target": workspace if self._widened else target}
        for launch in self._launches:
            queue.launch(launch, workspace, args)
        if self._count:
            queue.launch(self._count, workspace, {"index": index, "target": counts})
        if self._widened or self._count:
            queue.launch(self._finish, workspace, widening)


class BlockScatter(KernelSequence):
    """Scatters in one pass, in which each block takes whole slices. It must be `suitable`."""

    name, operands = "owned_lines", ("target", "index", "values", "aux")

    def __init__(
        self, props: DeviceProps, params: Scatter, target: Spec, index: Spec, updates: Spec
    ) -> None:
        (axis, op, include_self), value = params, wrapping_dtype(target.dtype, params.op)
        wide, counted = opmath_dtype(value), op == "mean" or not include_self
        self.deterministic = not value.is_float
        self.accumulator = FusedLoad(updates).accumulator
        self.copies_input = drop_axis(index.shape, axis) == drop_axis(target.shape, axis)

        values, totals = updates._replace(dtype=value), target._replace(dtype=wide)
        # A float32 sum keeps its rounding error beside it, and a product its exponent.
        element_bytes = 8 if wide.is_float and op not in ("max", "min") else wide.size
        slot_bytes = element_bytes + 4 * counted
        grid = SliceGrid(axis, index, values, totals, slot_bytes, props.multiprocessors)
        elements = grid.dim_size * grid.block_slices
        size = round_up(elements, 2) * (element_bytes + grid.index.size * counted)
        kernel = grid.kernel(_BLOCK, "scatter_slices", op=op)
        slots = Privatization(grid.length, grid.dim_size, size)
        self.launches = [grid.launch(kernel, slots, include_self=include_self)]

        # If this saves only the copy of the target, that must be large, or the whole job small.
        quick = op == "sum" and element_bytes == 4
        most = tuning.BLOCK_SUMMANDS_PER_ELEMENT if quick else tuning.BLOCK_UPDATES_PER_ELEMENT
        sizable = grid.length <= most * grid.dim_size
        widens = counted or element_bytes > value.size
        saves = widens or sizable or updates.nbytes <= tuning.BLOCK_UPDATE_BYTES
        busy = grid.tiles >= props.multiprocessors
        brief = (grid.length + grid.dim_size) * grid.block_slices <= tuning.BLOCK_BRIEF_ELEMENTS
        if wide.is_float and op not in ("max", "min"):
            brief &= grid.length <= tuning.BLOCK_SWAPPED_UPDATES
        whole = grid.slots(props).rows >= grid.length
        well_used = grid.dim_size <= tuning.BLOCK_ELEMENTS_PER_UPDATE * grid.length
        fits = 0 < size <= props.shared_bytes
        if op == "prod" and wide.is_float:
            fits &= wide is FLOAT32 and grid.length <= _MAX_FACTORS
        self.suitable = fits and well_used and saves and (busy or brief or whole)
