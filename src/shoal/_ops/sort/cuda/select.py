"""Launches `select.cuh`: the first k of long rows."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div, round_up
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.slices import DIGITS, Slices
from shoal._runtime.cuda.module import WARP, Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "select.cuh")


class _Settings(NamedTuple):
    value: DType
    label: DType
    position: DType
    index_: DType
    grouped: bool
    light: bool
    threads: int
    items: int


def _kernel(name: str, rows: Slices, grouped: bool = False, light: bool = False) -> Kernel:
    types = rows.dtype, rows.label, rows.position, counter_dtype(rows.length)
    items = tuning.GROUPED_ITEMS if grouped else tuning.SELECT_ITEMS
    shape = tuning.LIGHT_SHAPE if light else (tuning.SELECT_THREADS, items)
    return Kernel(_MODULE, name, _Settings(*types, grouped, light, *shape))


def light_select(rows: Slices, k: int, kth_only: bool, pieces: int = 1) -> Launch:
    """Writes the first `k` of each piece of each row, sorted, or only the `k`-th."""
    kernel = _kernel("select_rows", rows, light=True)
    sizes = {"length": rows.length, "descending": rows.descending, "k": k, "kth_only": kth_only}
    span = round_up(ceil_div(rows.length, pieces * kernel.settings.threads // WARP), WARP)
    return Launch(kernel, rows.batch * pieces, sizes | {"pieces": pieces, "span": span})


class RadixSelect:
    """Writes the first `k` of each sorted row in their order in the row, or only the `k`-th.

    With `group_bits`, it first narrows each row to `k` groups of that power of two.
    """

    def __init__(
        self,
        props: DeviceProps,
        arena: Arena,
        rows: Slices,
        k: int,
        kth_only: bool,
        group_bits: int,
    ) -> None:
        self.name = "group_leaders+" * bool(group_bits) + "radix_select"
        self._groups = _GroupChoice(props, arena, rows, k, group_bits) if group_bits else None
        kernel = _kernel("select_rows", rows, bool(group_bits))
        length, parts = k << group_bits if group_bits else rows.length, 1
        if length > tuning.SELECT_UNSPLIT_LENGTH:
            busy = tuning.SELECT_BLOCKS_PER_MULTIPROCESSOR * props.multiprocessors
            parts = min(ceil_div(busy, rows.batch), ceil_div(length, tuning.SELECT_PART_LENGTH))
        spans, passes = parts * tuning.SELECT_THREADS // WARP, rows.dtype.size
        count_bytes = kernel.settings.index_.size
        total_bytes = rows.batch * passes * DIGITS * count_bytes if parts > 1 else 0
        places = {
            "totals": arena.take(total_bytes),
            "tallies": arena.take(rows.batch * spans * 2 * count_bytes),
        } | ({"groups": self._groups.chosen} if self._groups else {})
        self._cleared = places["totals"], total_bytes
        sizes = {"length": rows.length, "descending": rows.descending, "k": k, "parts": parts}
        sizes |= {"kth_only": kth_only, "group_bits": group_bits}
        sizes["span"] = round_up(ceil_div(length, spans), WARP)
        self._launches = [
            Launch(kernel, rows.batch * parts, sizes | {"step": step}, places)
            for step in range(passes + 2 if parts > 1 else 1)
        ]

    def run(self, queue: Queue, workspace: int, x: int, values: int, positions: int) -> None:
        if self._groups:
            self._groups.run(queue, workspace, x)
        start, size = self._cleared
        if size:
            queue.clear(workspace + start, size)
        operands = {"x": x, "values": values, "positions": positions}
        for launch in self._launches:
            queue.launch(launch, workspace, operands)


def group_bits_for(rows: Slices, k: int) -> int:
    """Balances the number of groups against the elements of `k` of them. 0 if groups do not pay."""
    (least, most), length = tuning.GROUP_BITS, rows.length
    heavy = length > tuning.SELECT_UNSPLIT_LENGTH or rows.batch >= tuning.GROUPED_ROWS
    if not heavy or length < tuning.GROUPED_LENGTH or (k << least) * tuning.GROUPED_RATIO > length:
        return 0
    return min(max((length // k).bit_length() // 2, least), most)


class _GroupChoice:
    """Leaves the numbers of each row's `k` best groups at the offset `chosen`."""

    def __init__(self, props: DeviceProps, arena: Arena, rows: Slices, k: int, bits: int) -> None:
        leaders = rows._replace(length=ceil_div(rows.length, 1 << bits), position=rows.label)
        self._leaders = arena.take(rows.batch * leaders.length * rows.dtype.size)
        self._best = arena.take(rows.batch * k * rows.dtype.size)
        self.chosen = arena.take(rows.batch * k * rows.label.size)
        parts = ceil_div(leaders.length, tuning.SELECT_THREADS // WARP * tuning.GROUPED_ITEMS)
        sizes = {"length": rows.length, "descending": rows.descending}
        sizes |= {"group_bits": bits, "parts": parts}
        kernel = _kernel("find_leaders", rows, grouped=True)
        self._find = Launch(kernel, rows.batch * parts, sizes, {"values": self._leaders})
        self._select = RadixSelect(props, arena, leaders, k, False, 0)

    def run(self, queue: Queue, workspace: int, x: int) -> None:
        queue.launch(self._find, workspace, {"x": x})
        places = self._leaders, self._best, self.chosen
        self._select.run(queue, workspace, *(workspace + place for place in places))
