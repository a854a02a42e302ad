"""The CPU algorithms that gather and scatter: on the table itself, or on copies of its tiles."""

from math import prod
from typing import NamedTuple

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, INT64, DType
from shoal._core.sizes import Arena, next_power_of_2
from shoal._ops.scatter.cpu import tuning
from shoal._ops.scatter.cpu.kernels import staging, visits, walk as walk_kernels
from shoal._ops.scatter.cpu.records import PLACES, ROWS, TASKS, Axis, Steps, Walk
from shoal._ops.scatter.cpu.tiling import Tiling
from shoal._ops.scatter.op import Scatter
from shoal._runtime.cpu.elements import bits_dtype, has_exponent, reduce_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import BYTES_PER_THREAD, Queue
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES, LANES
from shoal._runtime.native import Word
from shoal._runtime.symbols import sym_max, sym_min

EXACT_FLOAT32_COUNTS = 2**24


class Problem(NamedTuple):
    """`scatter` is None for a gather. The index `covers` the table if it has all of its lines."""

    scatter: Scatter | None
    element: DType
    indices: Spec
    covers: bool = False

    def stored(self, dtype: DType) -> DType:
        """What kernels see `dtype` as."""
        return reduce_dtype(self.scatter.op, dtype) if self.scatter else bits_dtype(dtype)


class Direct(Algorithm):
    """Works on the table where it lies, so that only the cells that are named cost anything."""

    def __init__(self, problem: Problem, tiling: Tiling, accumulator: DType) -> None:
        self.name, self.accumulator = tiling.order, accumulator
        self._problem, self._tiling = problem, tiling
        table_bytes = tiling.extent * tiling.width * accumulator.size
        owned = problem.scatter and table_bytes >= tuning.MIN_SHARED_TABLE_BYTES
        self._narrow = tiling.width <= tuning.MAX_NARROW_WIDTH and not owned
        self._visited, self._offsets = tiling.steps, dict[str, int]()
        self._kernels = self._visits(problem.element, problem.indices.dtype, None)
        self._walk = Kernel(walk_kernels.walk_tiles, False)
        self._tiles = self._tasks = tiling.tiles
        self._slot_bytes = 0
        self._traffic = prod(problem.indices.shape) * _bytes_per_update(problem, tiling)
        divisible = not problem.scatter or (tiling.order == "rows" and not self._narrow)
        self._divided = divisible and self._tiles < tuning.MIN_TILES

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        initial, index, listed = operands[:3]
        table = operands[3] if self.copies_input else initial
        shared = TASKS if not self._divided else PLACES if self._problem.scatter else ROWS
        size = (self._tasks, self._tiling.extent, self._tiling.line.size)[shared]
        arguments = table, index, listed, workspace, self._record(queue, shared), initial - table
        queue.parallel(self._walk, size, self._traffic, *arguments)

    def _visits(self, total: DType, index: DType, counter: DType | None) -> dict[str, Kernel]:
        """The kernels that visit a table of `total`, by their names in a `Walk`."""
        (scatter, element, *_), order, steps = self._problem, self._tiling.order, self._visited
        types = self._problem.stored(element), self._problem.stored(total), index
        if order == "rows":
            builder = visits.visit_narrow_rows if self._narrow else visits.visit_rows
            shape = [min(next_power_of_2(self._tiling.width), LANES)]
        else:
            across = order == "across"
            dense = steps.index_inner == steps.listed_inner == 1
            unit = (steps.table_inner if across else steps.place) == 1
            builder, shape = visits.visit_elements, [across, dense, unit]
        if not scatter:
            return {"visit": Kernel(builder, "read", "sum", *types, None, *shape)}
        kernels = {"visit": Kernel(builder, "fold", scatter.op, *types, counter, *shape)}
        if not scatter.include_self:
            kernels["reset"] = Kernel(builder, "reset", scatter.op, *types, None, *shape)
        return kernels

    def _record(self, queue: Queue, shared: int) -> Word:
        """The address of the `Walk`."""
        tiling, (_, element, indices, _) = self._tiling, self._problem
        units, words = (1, element.size, indices.dtype.size, element.size), queue.program.words

        def in_bytes(*axes: Axis) -> Word:
            return words([n * unit for axis in axes for n, unit in zip(axis, units, strict=True)])

        walk = Walk(
            shared=shared,
            tiles=self._tiles,
            tasks=self._tasks,
            slot_bytes=self._slot_bytes,
            extent=tiling.extent,
            line=in_bytes(tiling.line),
            grid=in_bytes(*tiling.grid),
            rank=len(tiling.axes),
            split=tiling.split,
            width=tiling.width,
            columns=tiling.columns.size,
            along=tiling.order == "along",
            by_lines=tiling.by_lines,
            steps=words(tiling.steps),
            visited_steps=words(self._visited),
            **self._offsets,
            **{name: queue.address(kernel) for name, kernel in self._kernels.items()},
        )
        return words(walk)


class Staged(Direct):
    """Works on a compact copy of each tile's cells, which may be wider than they.

    The copy has every cell of the tile's lines, or only those that it names if `hashed`. At most
    `slots` threads have room for one. Its `counts` serve a mean, or are a product's exponents.
    """

    def __init__(
        self, problem: Problem, tiling: Tiling, accumulator: DType, hashed: bool, slots: int
    ) -> None:
        super().__init__(problem, tiling, accumulator)
        (scatter, element, indices, covers), order = problem, tiling.order
        self.copies_input = covers and not hashed
        self.name += "_hashed" if hashed else "_staged"
        width, length, rows = tiling.width, tiling.line.size, order == "rows"
        self._visited = _staged_steps(tiling, hashed)
        self._walk = Kernel(walk_kernels.walk_tiles, True)

        scaled = scatter is not None and has_exponent(scatter.op, element)
        counter = INT64 if scaled else None
        if scatter and scatter.op == "mean":
            counter = FLOAT32 if length < EXACT_FLOAT32_COUNTS else FLOAT64
        places = sym_min(length, tiling.extent) if hashed else tiling.extent
        keys, arena = 1 if rows else width, Arena()
        arena.take(places * width * accumulator.size)
        counts = places * (width if scaled else keys)
        self._offsets["counts"] = arena.take(counts * counter.size if counter else 0)
        if hashed:
            words = {"labels": length, "cells": places}
            words["buckets"] = tuning.BUCKETS_PER_UPDATE * length
            self._offsets |= {name: arena.take(n * keys * INT64.size) for name, n in words.items()}
        self._divided = self._divided and scatter is not None and not hashed
        slots = (
            1 if self._divided else sym_min(slots, sym_max(self._traffic // BYTES_PER_THREAD, 1))
        )
        self._tasks, self._slot_bytes = sym_min(self._tiles, slots), arena.size
        self.workspace_bytes = self._tasks * arena.size

        self._kernels = self._visits(accumulator, INT64 if hashed else indices.dtype, counter)
        cell_step = tiling.line.table if tiling.by_lines else tiling.columns.table
        lanes = LANES if cell_step == 1 and (rows or not hashed) else 1
        own = int(scatter.include_self) if scatter and counter else 0
        types = problem.stored(element), problem.stored(accumulator), counter
        guards = element.is_float and scatter is not None and scatter.op not in ("max", "min")
        copy = *types, own, guards, hashed, rows, lanes
        self._kernels["open"] = Kernel(staging.copy_cells, False, *copy)
        if scatter:
            self._kernels["close"] = Kernel(staging.copy_cells, True, *copy)
        if hashed:
            self._kernels["label"] = Kernel(staging.label_cells, indices.dtype, rows)


def _bytes_per_update(problem: Problem, tiling: Tiling) -> int:
    size = problem.element.size
    if tiling.order == "rows":
        return 2 * size
    table_bytes = sym_min(tiling.extent * size // tiling.line.size, CACHE_LINE_BYTES)
    return problem.indices.dtype.size + size + sym_max(table_bytes, size)


def _staged_steps(tiling: Tiling, hashed: bool) -> Steps:
    """With the copy in place of the table, and the labels in place of `index` if it is `hashed`."""
    steps, along = tiling.steps, tiling.order == "along"
    if hashed and tiling.order == "rows":
        return steps._replace(place=tiling.width, index_outer=1)
    if hashed:
        steps = steps._replace(index_outer=tiling.line.size if along else tiling.width)
        return steps._replace(place=1, table_outer=0, table_inner=0, index_inner=1)
    place, columns = (1, tiling.extent) if tiling.by_lines else (tiling.width, 1)
    return steps._replace(place=place, **{"table_outer" if along else "table_inner": columns})
