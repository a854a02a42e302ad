"""The launches of `select.cuh`, the radix select of the first `k` of long slices."""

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
    payload: DType
    out_index: DType
    index_: DType
    grouped: bool
    sorts: bool
    threads: int
    items: int


def _kernel(name: str, slices: Slices, grouped: bool = False, sorts: bool = False) -> Kernel:
    dtypes = *slices.dtypes, counter_dtype(slices.length)
    items = tuning.GROUPED_ITEMS if grouped else tuning.SELECT_ITEMS
    shape = tuning.BLOCK_SELECT_SHAPE if sorts else (tuning.SELECT_THREADS, items)
    return Kernel(_MODULE, name, _Settings(*dtypes, grouped, sorts, *shape))


def block_select(slices: Slices, k: int, kth_only: bool, pieces: int = 1) -> Launch:
    """Return a launch that writes the first `k` of each piece, sorted, or only the `k`-th."""
    kernel = _kernel("radix_select", slices, sorts=True)
    warp_length = round_up(ceil_div(slices.length, pieces * kernel.settings.threads // WARP), WARP)
    sizes = slices.sizes(k=k, kth_only=kth_only, pieces=pieces, warp_length=warp_length)
    return Launch(kernel, slices.num_slices * pieces, sizes)


class RadixSelect:
    """Write the first `k` of each sorted slice in their original order, or only the `k`-th.

    Unless `bits` is 0, each slice is first narrowed to `k` groups of `2**bits` elements.
    """

    def __init__(
        self, props: DeviceProps, arena: Arena, slices: Slices, k: int, kth_only: bool, bits: int
    ) -> None:
        self.name = "group_leaders+" * bool(bits) + "radix_select"
        self._groups = _GroupFilter(props, arena, slices, k, bits) if bits else None
        kernel = _kernel("radix_select", slices, bool(bits))
        length, parts = k << bits if bits else slices.length, 1
        if length > tuning.SELECT_UNSPLIT_LENGTH:
            max_blocks = tuning.SELECT_BLOCKS_PER_SM * props.multiprocessors
            parts = ceil_div(max_blocks, slices.num_slices)
            parts = min(parts, ceil_div(length, tuning.SELECT_PART_LENGTH))
        warps, passes = parts * tuning.SELECT_THREADS // WARP, slices.dtype.size
        count_bytes = kernel.settings.index_.size
        histogram_bytes = slices.num_slices * passes * DIGITS * count_bytes if parts > 1 else 0
        offsets = {
            "histogram": arena.take(histogram_bytes),
            "warp_counts": arena.take(slices.num_slices * warps * 2 * count_bytes),
        } | ({"groups": self._groups.chosen} if self._groups else {})
        self._cleared = offsets["histogram"], histogram_bytes
        sizes = slices.sizes(k=k, kth_only=kth_only, group_bits=bits, parts=parts)
        sizes["warp_length"] = round_up(ceil_div(length, warps), WARP)
        self._launches = [
            Launch(kernel, slices.num_slices * parts, sizes | {"step": step}, offsets)
            for step in range(passes + 2 if parts > 1 else 1)
        ]

    def run(self, queue: Queue, workspace: int, x: int, values: int, indices: int) -> None:
        if self._groups:
            self._groups.run(queue, workspace, x)
        start, size = self._cleared
        if size:
            queue.clear(workspace + start, size)
        operands = {"x": x, "values": values, "indices": indices}
        for launch in self._launches:
            queue.launch(launch, workspace, operands)


def group_bits_for(slices: Slices, k: int) -> int:
    """Return log2 of the length of a group, or 0 if filtering by groups does not pay."""
    (min_bits, max_bits), length = tuning.GROUP_BITS, slices.length
    large = length > tuning.SELECT_UNSPLIT_LENGTH or slices.num_slices >= tuning.GROUPED_SLICES
    if not large or length < tuning.GROUPED_LENGTH:
        return 0
    if (k << min_bits) * tuning.GROUPED_RATIO > length:
        return 0
    # This balances the number of groups against the number of elements in `k` of them.
    return min(max((length // k).bit_length() // 2, min_bits), max_bits)


class _GroupFilter:
    """Write the numbers of each slice's `k` best groups to the workspace offset `chosen`."""

    def __init__(self, props: DeviceProps, arena: Arena, slices: Slices, k: int, bits: int) -> None:
        groups = ceil_div(slices.length, 1 << bits)
        minima = slices._replace(length=groups, out_index=slices.payload)
        self._minima = arena.take(slices.num_slices * groups * slices.dtype.size)
        self._best = arena.take(slices.num_slices * k * slices.dtype.size)
        self.chosen = arena.take(slices.num_slices * k * slices.payload.size)
        parts = ceil_div(groups, tuning.SELECT_THREADS // WARP * tuning.GROUPED_ITEMS)
        sizes = slices.sizes(group_bits=bits, parts=parts)
        kernel = _kernel("find_group_minima", slices, grouped=True)
        self._find = Launch(kernel, slices.num_slices * parts, sizes, {"values": self._minima})
        self._select = RadixSelect(props, arena, minima, k, False, 0)

    def run(self, queue: Queue, workspace: int, x: int) -> None:
        queue.launch(self._find, workspace, {"x": x})
        offsets = self._minima, self._best, self.chosen
        self._select.run(queue, workspace, *(workspace + offset for offset in offsets))
