"""The CPU algorithms that find distinct items: each brings equals together, and then finds runs."""

import functools
import operator
from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, INT32_MAX, INT64, DType
from shoal._core.options import current_options
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.sort.cpu import sort
from shoal._ops.sort.cpu.shared import Survey
from shoal._ops.sort.cpu.tuning import MAX_PARTS, WORD_BITS
from shoal._ops.sort.op import Sort
from shoal._ops.unique.cpu.kernels import classes, rows as rows_kernels
from shoal._ops.unique.cpu.tuning import GROUP
from shoal._ops.unique.op import Unique
from shoal._runtime.cpu.elements import bits_dtype, compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.symbols import sym_max, sym_min


class Outputs(NamedTuple):
    """Addresses, with 0 for what is not wanted."""

    values: int
    inverse: int = 0
    counts: int = 0
    first: int = 0


class Runs(Algorithm):
    name = "runs"

    def __init__(self, params: Unique, x: Spec) -> None:
        self.accumulator, self._params, self._value = x.dtype, params, compare_dtype(x.dtype)
        self._count, self._width = count, width = params.items(x)
        self._position = INT32 if count <= INT32_MAX else INT64
        self._arena = Arena()
        self._tallies = self._take(MAX_PARTS * INT64.size)
        self._tails = self._take(ceil_div(count, GROUP) * INT64.size)
        rows = width != 1
        self._mark = Kernel(classes.mark_tails, self._value, self._position if rows else None)
        variant = bits_dtype(x.dtype), self._position, params.index_dtype, rows
        self._write = Kernel(classes.write_classes, *variant)

    def _take(self, size: int) -> int:
        offset = self._arena.take(size)
        self.workspace_bytes = self._arena.size
        return offset

    def _traffic(self, count: int) -> int:
        return count * (self._width * self._value.size + INT64.size)

    def find(self, queue: Queue, workspace: int, x: int, count: int, outputs: Outputs) -> int:
        """Write the classes of at least one item, without padding, and give their number."""
        return self._runs(queue, workspace, x, 0, count, outputs)

    def _runs(
        self, queue: Queue, workspace: int, items: int, order: int, count: int, outputs: Outputs
    ) -> int:
        """`find` for items whose equals are neighbours."""
        self._in_parts(queue, self._mark, workspace, items, order, count)
        return self._classes(queue, workspace, items, order, count, outputs)

    def _classes(
        self, queue: Queue, workspace: int, items: int, order: int, count: int, outputs: Outputs
    ) -> int:
        """`_runs`, once the tails are marked."""
        rest = *outputs, self._params.size
        parts = self._in_parts(queue, self._write, workspace, items, order, count, *rest)
        found: int = queue.fold(operator.add, workspace + self._tallies, parts)
        return found

    def _in_parts(
        self,
        queue: Queue,
        kernel: Kernel,
        workspace: int,
        items: int,
        order: int,
        count: int,
        *rest: int,
    ) -> int:
        """Run a kernel of `classes.py`, and give the number of parts."""
        parts = sym_min(ceil_div(count, GROUP), min(current_options().threads, MAX_PARTS))
        shared = workspace + self._tails, workspace + self._tallies, parts, count, self._width
        queue.parallel(kernel, parts, self._traffic(count), items, order, *shared, *rest)
        return parts

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        params, count, index = self._params, self._count, self._params.index_dtype.size
        named = dict(zip(params.outputs, operands[1:], strict=True))
        counter, outputs = named.pop("counter"), Outputs(**named)
        found = self.find(queue, workspace, operands[0], count, outputs) if count else 0
        queue.fill(counter, 1, index, found)
        for output, width, size, bits in (
            (outputs.values, self._width, self._value.size, params.fill),
            (outputs.counts, 1, index, 0),
            (outputs.first, 1, index, count),
        ):
            if params.padded and output:
                spare = sym_max(params.size - found, 0)
                queue.fill(output + found * width * size, spare * width, size, bits)


class _Sorted(Runs):
    """It has a sort for all the items, and one for up to each of the rising numbers `fewer`."""

    def __init__(
        self, props: DeviceProps, params: Unique, x: Spec, keys: DType, *fewer: int
    ) -> None:
        super().__init__(params, x)
        self._sorts = [
            (most, next(sort(props, Sort(False, self._position), Spec((most,), keys))))
            for most in (*(each for each in fewer if each < self._count), self._count)
        ]
        self._keys = self._take(self._count * keys.size)
        self._order = self._take(self._count * self._position.size)
        scratch = functools.reduce(sym_max, (each.workspace_bytes for _, each in self._sorts))
        self._scratch = self._take(scratch)

    def _sorted(self, queue: Queue, workspace: int, keys: int, count: int) -> tuple[int, int]:
        outputs, least = (workspace + self._keys, workspace + self._order), 0
        for most, algorithm in self._sorts:
            with queue.program.when((least < count) & (count <= most)):
                algorithm.shortened(count).run(queue, workspace + self._scratch, keys, *outputs)
            least = most
        return outputs


class SortedElements(_Sorted):
    name = "sorted_runs"

    def __init__(self, props: DeviceProps, params: Unique, x: Spec, *fewer: int) -> None:
        super().__init__(props, params, x, x.dtype, *fewer)

    def find(self, queue: Queue, workspace: int, x: int, count: int, outputs: Outputs) -> int:
        keys, order = self._sorted(queue, workspace, x, count)
        return self._runs(queue, workspace, keys, order, count, outputs)


class SortedRows(_Sorted):
    name = "sorted_rows"

    def __init__(self, props: DeviceProps, params: Unique, x: Spec) -> None:
        super().__init__(props, params, x, INT64)
        self._packed = self._take(sym_max(self._count * INT64.size, Survey.workspace_bytes))
        self._survey = Survey(self._value)
        self._pack = Kernel(rows_kernels.pack_columns, self._value)
        self._settle = Kernel(rows_kernels.settle_ties, self._value, self._position)
        self._mark_packed = Kernel(classes.mark_tails, INT64, None)

    def find(self, queue: Queue, workspace: int, x: int, count: int, outputs: Outputs) -> int:
        width, packed, traffic = self._width, workspace + self._packed, self._traffic(count)
        low, high, _ = self._survey(queue, packed, x, count * width)
        bits = sym_max((high - low).bit_length(), 1)
        columns = sym_min(sym_max((WORD_BITS - 1) // bits, 1), width)
        packing = columns, low * (columns > 1), bits * (columns > 1)
        queue.parallel(self._pack, count, traffic, x, packed, width, *packing)
        keys, order = self._sorted(queue, workspace, packed, count)
        with queue.program.when(columns == width):
            self._in_parts(queue, self._mark_packed, workspace, keys, order, count)
        with queue.program.when(columns < width):
            queue.parallel(self._settle, count, traffic, x, keys, order, packed, count, width)
            self._in_parts(queue, self._mark, workspace, x, order, count)
        return self._classes(queue, workspace, x, order, count, outputs)
