"""The CPU algorithms that find distinct items: each brings equals together, and then finds runs."""

from typing import Any, NamedTuple

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import INT32, INT32_MAX, INT64, DType
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena, ceil_div
from shoal._cpu.elements import bits_of, ordered_as, view
from shoal._cpu.jit import Kernel, kernels_in
from shoal._cpu.threads import parallel
from shoal._ops.sort.cpu import sort
from shoal._ops.sort.cpu.shared import Survey
from shoal._ops.sort.cpu.tuning import MAX_PARTS, WORD_BITS
from shoal._ops.sort.params import Sort
from shoal._ops.unique.cpu.tuning import GROUP
from shoal._ops.unique.params import Unique

kernel_in = kernels_in(__package__)


class Outputs(NamedTuple):
    """Addresses, with 0 for what is not wanted."""

    values: int
    inverse: int = 0
    counts: int = 0
    first: int = 0


class Runs(Algorithm):
    name = "runs"

    def __init__(self, params: Unique, x: Spec) -> None:
        self.accumulator, self._params, self._value = x.dtype, params, ordered_as(x.dtype)
        self._count, self._width = count, width = params.items(x)
        self._position = INT32 if count <= INT32_MAX else INT64
        groups = ceil_div(count, GROUP)
        self._parts, self._traffic = min(groups, MAX_PARTS), x.nbytes + count * INT64.size
        self._arena = Arena()
        self._tallies, self._tails = (
            self._take(MAX_PARTS * INT64.size),
            self._take(groups * INT64.size),
        )
        rows = width != 1
        self._mark = kernel_in("classes.mark_tails", self._value, self._position if rows else None)
        variant = bits_of(x.dtype), self._position, params.index_dtype, rows
        self._write = kernel_in("classes.write_classes", *variant)

    def _take(self, size: int) -> int:
        offset = self._arena.take(size)
        self.workspace_bytes = self._arena.size
        return offset

    def find(self, queue: Any, workspace: int, x: int, outputs: Outputs) -> int:
        """Write the classes of at least one item, without padding, and give their number."""
        return self._runs(workspace, x, 0, outputs)

    def _runs(
        self,
        workspace: int,
        items: int,
        order: int,
        outputs: Outputs,
        compared: tuple[Kernel, int] | None = None,
    ) -> int:
        """`find` for items whose equals are neighbours. A kernel may mark other items instead."""
        mark, marked = compared or (self._mark, items)
        parts, traffic, tallies = self._parts, self._traffic, workspace + self._tallies
        shared = order, workspace + self._tails, tallies, parts, self._count, self._width
        parallel(mark, parts, traffic, marked, *shared)
        parallel(self._write, parts, traffic, items, *shared, *outputs, self._params.size)
        return sum(view(tallies, parts, INT64).tolist())

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        params = self._params
        named = dict(zip(params.outputs, operands[1:], strict=True))
        counter, outputs = named.pop("counter"), Outputs(**named)
        found = self.find(queue, workspace, operands[0], outputs) if self._count else 0
        view(counter, 1, params.index_dtype)[0] = found
        if params.padded and found < params.size:
            bits = bits_of(self._value)
            self._pad(outputs.values, bits, found, params.fill % 256**bits.size, self._width)
            self._pad(outputs.counts, params.index_dtype, found, 0)
            self._pad(outputs.first, params.index_dtype, found, self._count)

    def _pad(self, output: int, dtype: DType, found: int, fill: int, width: int = 1) -> None:
        if output:
            view(output, self._params.size * width, dtype)[found * width :] = fill


class _Sorted(Runs):
    def __init__(self, facts: DeviceFacts, params: Unique, x: Spec, keys: DType) -> None:
        super().__init__(params, x)
        self._sort = next(sort(facts, Sort(False, self._position), Spec((self._count,), keys)))
        self._keys = self._take(self._count * keys.size)
        self._order = self._take(self._count * self._position.size)
        self._scratch = self._take(self._sort.workspace_bytes)

    def _sorted(self, queue: Any, workspace: int, keys: int) -> tuple[int, int]:
        outputs = workspace + self._keys, workspace + self._order
        self._sort.run(queue, workspace + self._scratch, keys, *outputs)
        return outputs


class SortedElements(_Sorted):
    name = "sorted_runs"

    def __init__(self, facts: DeviceFacts, params: Unique, x: Spec) -> None:
        super().__init__(facts, params, x, x.dtype)

    def find(self, queue: Any, workspace: int, x: int, outputs: Outputs) -> int:
        return self._runs(workspace, *self._sorted(queue, workspace, x), outputs)


class SortedRows(_Sorted):
    name = "sorted_rows"

    def __init__(self, facts: DeviceFacts, params: Unique, x: Spec) -> None:
        super().__init__(facts, params, x, INT64)
        self._packed = self._take(max(self._count * INT64.size, Survey.workspace_bytes))
        self._survey = Survey(self._value, self._count * self._width, 0)
        self._pack = kernel_in("rows.pack_columns", self._value)
        self._settle = kernel_in("rows.settle_ties", self._value, self._position)
        self._mark_packed = kernel_in("classes.mark_tails", INT64, None)

    def find(self, queue: Any, workspace: int, x: int, outputs: Outputs) -> int:
        count, width, packed = self._count, self._width, workspace + self._packed
        low, high, _ = self._survey(packed, x)
        bits = max((high - low).bit_length(), 1)
        columns = min(max((WORD_BITS - 1) // bits, 1), width)
        packing = (low, bits) if columns > 1 else (0, 0)
        parallel(self._pack, count, self._traffic, x, packed, width, columns, *packing)
        keys, order = self._sorted(queue, workspace, packed)
        if columns == width:
            return self._runs(workspace, x, order, outputs, (self._mark_packed, keys))
        parallel(self._settle, count, self._traffic, x, keys, order, packed, count, width)
        return self._runs(workspace, x, order, outputs)
