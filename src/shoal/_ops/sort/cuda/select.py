"""The launches of `select.cuh`, the radix select of the first `k` of long slices."""

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import Arena, ceil_div, round_up
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.slices import DIGITS, Slices, Stage
from shoal._runtime.cuda.module import WARP, Module
from shoal._runtime.cuda.queue import Kernel, Launch

_MODULE = Module(__file__, "select.cuh")


def _kernel(name: str, slices: Slices, grouped: bool = False, sorts: bool = False) -> Kernel:
    index = counter_dtype(slices.length)
    items = tuning.GROUPED_ITEMS if grouped else tuning.SELECT_ITEMS
    threads, items = tuning.BLOCK_SELECT_SHAPE if sorts else (tuning.SELECT_THREADS, items)
    settings = slices.settings(
        index=index, grouped=grouped, sorts=sorts, threads=threads, items=items
    )
    return Kernel(_MODULE, name, settings)


def block_select(
    props: DeviceProps, arena: Arena, slices: Slices, k: int, kth_only: bool
) -> list[Stage]:
    """Write the first `k` of each slice, sorted, or only the `k`-th, with one block per slice.

    If the slices are long and few, an earlier launch selects `k` from each of their pieces.
    """
    num_slices, length = slices.num_slices, slices.length
    if length <= tuning.BLOCK_SELECT_UNCUT_LENGTH or 2 * num_slices > props.multiprocessors:
        return [_select_in_blocks(slices, k, kth_only, 1)]
    # This balances the length of a piece against the number of candidates from all pieces.
    balanced = ceil_div(length, 1 << (length * k).bit_length() // 2)
    pieces = min(balanced, props.multiprocessors // num_slices)
    count, candidates = num_slices * pieces * k, slices._replace(length=pieces * k)
    chosen, payloads = (arena.take(count * each.size) for each in (slices.dtype, slices.out_index))
    return [
        _select_in_blocks(slices, k, False, pieces).using(values=chosen, indices=payloads),
        _select_in_blocks(candidates, k, kth_only, 1).using(x=chosen, payloads=payloads),
    ]


def _select_in_blocks(slices: Slices, k: int, kth_only: bool, pieces: int) -> Stage:
    kernel = _kernel("radix_select", slices, sorts=True)
    warp_length = round_up(ceil_div(slices.length, pieces * kernel.settings.threads // WARP), WARP)
    sizes = slices.sizes(k=k, kth_only=kth_only, pieces=pieces, warp_length=warp_length)
    return Stage("block_select", [Launch(kernel, slices.num_slices * pieces, sizes)])


def radix_select(
    props: DeviceProps, arena: Arena, slices: Slices, k: int, kth_only: bool = False
) -> list[Stage]:
    """Write the first `k` of each sorted slice in their original order, or only the `k`-th.

    If it pays, earlier stages narrow each slice to the `k` groups with the smallest minima.
    """
    if not (bits := _group_bits(slices, k)):
        return [_select(props, arena, slices, k, kth_only, 0)]
    num_slices, groups = slices.num_slices, ceil_div(slices.length, 1 << bits)
    minima = arena.take(num_slices * groups * slices.dtype.size)
    best, chosen = (arena.take(num_slices * k * x.size) for x in (slices.dtype, slices.payload))
    parts = ceil_div(groups, tuning.SELECT_THREADS // WARP * tuning.GROUPED_ITEMS)
    kernel = _kernel("find_group_minima", slices, grouped=True)
    find = Launch(kernel, num_slices * parts, slices.sizes(group_bits=bits, parts=parts))
    of_minima = slices._replace(length=groups, out_index=slices.payload)
    return [
        Stage("group_leaders", [find]).using(values=minima),
        _select(props, arena, of_minima, k, False, 0).using(x=minima, values=best, indices=chosen),
        _select(props, arena, slices, k, kth_only, bits).using(groups=chosen),
    ]


def _group_bits(slices: Slices, k: int) -> int:
    """Return log2 of the length of a group, or 0 if filtering by groups does not pay."""
    (min_bits, max_bits), length = tuning.GROUP_BITS, slices.length
    large = length > tuning.SELECT_UNSPLIT_LENGTH or slices.num_slices >= tuning.GROUPED_SLICES
    if not large or length < tuning.GROUPED_LENGTH:
        return 0
    if (k << min_bits) * tuning.GROUPED_RATIO > length:
        return 0
    # This balances the number of groups against the number of elements in `k` of them.
    return min(max((length // k).bit_length() // 2, min_bits), max_bits)


def _select(
    props: DeviceProps, arena: Arena, slices: Slices, k: int, kth_only: bool, group_bits: int
) -> Stage:
    """Select from whole slices or, unless `group_bits` is 0, from `k` groups of each."""
    kernel, num_slices = _kernel("radix_select", slices, bool(group_bits)), slices.num_slices
    length, parts = k << group_bits if group_bits else slices.length, 1
    if length > tuning.SELECT_UNSPLIT_LENGTH:
        max_blocks = tuning.SELECT_BLOCKS_PER_SM * props.multiprocessors
        parts = min(ceil_div(max_blocks, num_slices), ceil_div(length, tuning.SELECT_PART_LENGTH))
    warps, passes = parts * tuning.SELECT_THREADS // WARP, slices.dtype.size
    count_bytes = counter_dtype(slices.length).size
    histogram_bytes = num_slices * passes * DIGITS * count_bytes if parts > 1 else 0
    offsets = {
        "histogram": arena.take(histogram_bytes),
        "warp_counts": arena.take(num_slices * warps * 2 * count_bytes),
    }
    sizes = slices.sizes(k=k, kth_only=kth_only, group_bits=group_bits, parts=parts)
    sizes["warp_length"] = round_up(ceil_div(length, warps), WARP)
    steps = range(passes + 2 if parts > 1 else 1)
    launches = [Launch(kernel, num_slices * parts, sizes | {"step": n}, offsets) for n in steps]
    cleared = (offsets["histogram"], histogram_bytes) if parts > 1 else None
    return Stage("radix_select", launches, cleared)
