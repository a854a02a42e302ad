"""The CPU's tiled gathers and scatters, on the target itself or on staged copies of its tiles."""

import operator
from math import prod
from typing import Any, NamedTuple

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, INT64, DType, bits_dtype
from shoal._core.sizes import Arena, next_power_of_2, prev_power_of_2, round_up
from shoal._ops.scatter.cpu import tuning
from shoal._ops.scatter.cpu.kernels import apply, staging, tiles
from shoal._ops.scatter.cpu.tiling import BY_INDEX, BY_POSITION, BY_TILE, Axis, Job, Tiling, Variant
from shoal._ops.scatter.op import Scatter
from shoal._runtime.cpu.elements import has_exponent, reduce_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import BYTES_PER_TEAM_THREAD, Queue
from shoal._runtime.cpu.threads import WORKERS
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES, LANES
from shoal._runtime.native import Word
from shoal._runtime.native.linker import has_feature
from shoal._runtime.symbols import sym_max, sym_min

EXACT_FLOAT32_COUNTS = 2**24


class Problem(NamedTuple):
    scatter: Scatter | None  # None for a gather
    element: DType
    indices: Spec
    covers: bool = False  # whether the index has a slice for every slice of the target

    def kernel_dtype(self, dtype: DType) -> DType:
        """Return the dtype as which kernels access an array of `dtype`."""
        return reduce_dtype(self.scatter.op, dtype) if self.scatter else bits_dtype(dtype)


class Direct(Algorithm):
    """Works on the target in place, so that only the indexed elements cost anything."""

    def __init__(self, problem: Problem, tiling: Tiling, accumulator: DType) -> None:
        self.name, self.accumulator = tiling.order, accumulator
        self._problem, self._tiling = problem, tiling
        self._narrow = tiling.width <= tuning.MAX_NARROW_WIDTH and not tiling.filters
        self._applied, self._offsets = tiling.strides, dict[str, int]()
        self._kernels = self._apply_kernels(problem.element, problem.indices.dtype, None)
        self._run_tiles = Kernel(tiles.run_tiles, False)
        self._tiles = self._tasks = tiling.tiles
        self._buffer_bytes = 0
        self.traffic = prod(problem.indices.shape) * _bytes_per_update(problem, tiling)
        divisible = not problem.scatter or (tiling.order == "rows" and not self._narrow)
        self._splits_tiles = divisible and self._tiles < tuning.MIN_TILES

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        initial, index, values = operands[:3]
        target = operands[3] if self.copies_input else initial
        partition = BY_TILE
        if self._splits_tiles:
            partition = BY_INDEX if self._problem.scatter else BY_POSITION
            size = self._tiling.dim_size if self._problem.scatter else self._tiling.along.size
        else:  # with one task for each thread, the tiles are shared evenly
            size = queue.count_parts(self._tasks, self.traffic)
        job = self._job(queue, partition, size)
        arguments = target, index, values, workspace, job, initial - target
        queue.parallel(self._run_tiles, size, self.traffic, *arguments)

    def _reserve(self, buffers: int, buffer_bytes: int) -> None:
        """Give each task a buffer in the workspace. There are at most `buffers` tasks."""
        buffers = min(buffers, max(WORKERS, tuning.FEW_BUFFERS))
        buffers = sym_min(buffers, sym_max(self.traffic // BYTES_PER_TEAM_THREAD, 1))
        self._tasks = sym_min(self._tiles, buffers)
        self._buffer_bytes = buffer_bytes + tuning.BUFFER_GAP_BYTES
        self.workspace_bytes = self._tasks * self._buffer_bytes - tuning.BUFFER_GAP_BYTES

    def _apply_kernels(
        self, total: DType, index: DType, counter: DType | None
    ) -> dict[str, Kernel]:
        """Return the kernels that work on a target of dtype `total`, by their names in `Job`."""
        (scatter, element, *_), order, strides = self._problem, self._tiling.order, self._applied
        dtypes = self._problem.kernel_dtype(element), self._problem.kernel_dtype(total), index
        builder: Any
        if order == "rows" and not (scatter or self._narrow):
            lanes = min(prev_power_of_2(self._tiling.width), CACHE_LINE_BYTES // element.size)
            builder, shape = apply.from_rows, [lanes]
        elif order == "rows":
            builder = apply.to_narrow_rows if self._narrow else apply.to_rows
            shape = [min(next_power_of_2(self._tiling.width), LANES)]
        elif self._tiling.shares_indices and (strides.indexed, strides.index_outer) == (1, 0):
            # Vector gathers take elements of 4 or 8 bytes, and before AVX-512 they are often slow.
            vectors = not scatter and element.size >= 4 and has_feature("avx512f")
            builder, shape = apply.from_slices if vectors else apply.to_slices, []
        else:
            across = order == "across"
            contiguous = strides.index_inner == strides.values_inner == 1
            unit = (strides.target_inner if across else strides.indexed) == 1
            builder, shape = apply.to_elements, [across, contiguous, unit]
        if not scatter:
            return {"apply": Kernel(builder, Variant("gather", "sum", *dtypes), *shape)}
        kernels = {
            "apply": Kernel(builder, Variant("reduce", scatter.op, *dtypes, counter), *shape)
        }
        if not scatter.include_self:
            kernels["reset"] = Kernel(builder, Variant("reset", scatter.op, *dtypes), *shape)
        return kernels

    def _job(self, queue: Queue, partition: int, tasks: int) -> Word:
        """Store the `Job` in the program, and return its address."""
        tiling, (_, element, indices, _) = self._tiling, self._problem
        units, words = (1, element.size, indices.dtype.size, element.size), queue.program.words

        def in_bytes(*axes: Axis) -> Word:
            return words([n * unit for axis in axes for n, unit in zip(axis, units, strict=True)])

        job = Job(
            partition=partition,
            tiles=self._tiles,
            tasks=tasks,
            buffer_bytes=self._buffer_bytes,
            dim_size=tiling.dim_size,
            along=in_bytes(tiling.along),
            grid=in_bytes(*tiling.grid),
            rank=len(tiling.axes),
            split=tiling.split,
            width=tiling.width,
            columns=tiling.columns.size,
            inner_is_along=tiling.order == "along",
            slice_major=tiling.slice_major,
            strides=words(tiling.strides),
            applied_strides=words(self._applied),
            **self._offsets,
            **{name: queue.address(kernel) for name, kernel in self._kernels.items()},
        )
        return words(job)


class Staged(Direct):
    """Works on a compact copy of each tile of the target, which may have a wider dtype.

    The copy has every element of the tile's slices, or only the indexed ones if `hashed`. At most
    `buffers` threads have room for a copy. Beside it lie a mean's counts or a product's exponents.
    """

    def __init__(
        self, problem: Problem, tiling: Tiling, accumulator: DType, hashed: bool, buffers: int
    ) -> None:
        super().__init__(problem, tiling, accumulator)
        scatter, element, indices, covers = problem
        self.copies_input = covers and not hashed
        self.name += "_hashed" if hashed else "_staged"
        width, length, rows = tiling.width, tiling.along.size, tiling.order == "rows"
        self._applied = tiling.staged_strides(hashed)
        self._run_tiles = Kernel(tiles.run_tiles, True)

        # Lay out one staging buffer.
        scaled = scatter is not None and has_exponent(scatter.op, element)
        counter = INT64 if scaled else None
        if scatter and scatter.op == "mean":
            counter = FLOAT32 if length < EXACT_FLOAT32_COUNTS else FLOAT64
        height = sym_min(length, tiling.dim_size) if hashed else tiling.dim_size
        keys, arena = 1 if rows else width, Arena()
        arena.take(height * width * accumulator.size)
        counts = height * (width if scaled else keys)
        self._offsets["counts"] = arena.take(counts * counter.size if counter else 0)
        if hashed:
            words = {"labels": length, "offsets": height}
            words["buckets"] = tuning.BUCKETS_PER_UPDATE * length
            self._offsets |= {name: arena.take(n * keys * INT64.size) for name, n in words.items()}
        self._splits_tiles = self._splits_tiles and scatter is not None and not hashed
        self._reserve(1 if self._splits_tiles else buffers, arena.size)

        self._kernels = self._apply_kernels(
            accumulator, INT64 if hashed else indices.dtype, counter
        )
        stride = tiling.along.target if tiling.slice_major else tiling.columns.target
        lanes = LANES if stride == 1 and (rows or not hashed) else 1
        own = int(scatter.include_self) if scatter and counter else 0
        dtypes = problem.kernel_dtype(element), problem.kernel_dtype(accumulator), counter
        keeps_nans = element.is_float and scatter is not None and scatter.op not in ("max", "min")
        copy = *dtypes, own, keeps_nans, hashed, rows, lanes
        self._kernels["copy_in"] = Kernel(staging.copy_tile, False, *copy)
        if scatter:
            self._kernels["copy_out"] = Kernel(staging.copy_tile, True, *copy)
        if hashed:
            self._kernels["label"] = Kernel(staging.label_elements, indices.dtype, rows)


class SplitAmongMany(Algorithm):
    """Runs `split` if it would get at least `threads` threads, and otherwise `whole`.

    Each thread of `split` reads every index, and applies those in one range of the target. Both
    algorithms give the same bits.
    """

    def __init__(self, whole: Direct, split: Direct, threads: int) -> None:
        self.name, self.accumulator = whole.name, whole.accumulator
        self._whole, self._split, self._threads = whole, split, threads
        self.copies_input = whole.copies_input
        self.workspace_bytes = sym_max(whole.workspace_bytes, split.workspace_bytes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        many = queue.count_parts(self._threads, self._split.traffic) // self._threads
        for chosen, algorithm in (1 - many, self._whole), (many, self._split):
            with queue.program.when(chosen):
                algorithm.run(queue, workspace, *operands)


class UnlessHot(Algorithm):
    """Runs `narrow` if no element gets too many updates for a float32 sum, and otherwise `wide`.

    This serves few updates to a large target. Widening the indexed elements to float64 takes
    several times as long as adding to them, and a hashed count usually shows that it is needless.
    """

    def __init__(
        self, problem: Problem, tiling: Tiling, narrow: Algorithm, wide: Algorithm
    ) -> None:
        self.name, self.accumulator = f"{narrow.name}_or_{wide.name}", narrow.accumulator
        self._count, self._narrow, self._wide = _CountUpdates(problem, tiling), narrow, wide
        self.workspace_bytes = max(each.workspace_bytes for each in (self._count, narrow, wide))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        hot = self._count.finds_hot_element(queue, workspace, *operands)
        for chosen, algorithm in (hot == 0, self._narrow), (hot, self._wide):
            with queue.program.when(chosen):
                algorithm.run(queue, workspace, *operands)


class _CountUpdates(Direct):
    """Looks for a hot element. Each task's buffer holds a flag byte and then a tile's counters."""

    def __init__(self, problem: Problem, tiling: Tiling) -> None:
        tiling = tiling.sized(FLOAT32.size, hashed=True)
        if tiling.order == "rows":  # every column has the same index
            tiling = tiling._replace(width=tiling.columns.size)
        super().__init__(problem, tiling, FLOAT32)
        updates = tiling.along.size * (1 if tiling.order == "rows" else tiling.width)
        counters = 2 * (updates // tuning.UPDATES_PER_COUNTER | 1)
        self._splits_tiles = False
        self._reserve(tuning.MAX_BUFFERS, round_up(1 + counters, CACHE_LINE_BYTES))

    def finds_hot_element(self, queue: Queue, workspace: int, *operands: int) -> Word:
        with queue.program.loop(self._tasks) as task:
            queue.program.store(workspace + task * self._buffer_bytes, 0)
        self.run(queue, workspace, *operands)
        return queue.fold(operator.or_, workspace, self._tasks, self._buffer_bytes // 8) & 0xFF

    def _apply_kernels(
        self, total: DType, index: DType, counter: DType | None
    ) -> dict[str, Kernel]:
        return {"apply": Kernel(staging.count_updates, index, self._tiling.order == "rows")}


def _bytes_per_update(problem: Problem, tiling: Tiling) -> int:
    size = problem.element.size
    if tiling.order == "rows":
        return 2 * size
    target_bytes = sym_min(tiling.dim_size * size // tiling.along.size, CACHE_LINE_BYTES)
    index_bytes = problem.indices.dtype.size // (2 if tiling.shares_indices else 1)
    return index_bytes + size + sym_max(target_bytes, size)
