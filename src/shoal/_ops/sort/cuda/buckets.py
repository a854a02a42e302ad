"""The launches of the `bucket_*.cuh` kernels, which save Onesweep most of its passes."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.slices import DIGITS, RANKER_BYTES, STATIC_BYTES, Slices, blocks_per_sm
from shoal._runtime.cuda.module import WARP, Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch
from shoal._runtime.symbols import sym_max, sym_min

_COUNTS = Module(__file__, "bucket_counts.cuh")
_PASS = Module(__file__, "bucket_pass.cuh")
_SORT = Module(__file__, "bucket_sort.cuh")
_MAP_BYTES = 16 + 4 * 2048  # the size of `BucketMap`
_STATE_BYTES = 12  # the size of `SliceState`
_TILE_SLACK = 256  # what a tile needs beside its keys and bins
_MAX_COUNT = 2**31 - 2**16  # The kernels index all slices together, with room for a tile, in int32.
_BLOCK_SAMPLES, _COUNTED_CHUNK = 1024, 8192  # the least keys for a block to sample, and to count


class Sweep(NamedTuple):
    """The launch of a step of Onesweep, which the passes over buckets imitate."""

    settings: Settings
    blocks: int
    sizes: dict[str, int]
    offsets: dict[str, int]
    shared_bytes: int


class Buckets(NamedTuple):
    """Slices that are each cut into `buckets`, for one pass or for two."""

    slices: Slices
    buckets: int
    passes: int

    def launches(
        self, props: DeviceProps, arena: Arena, sweep: Sweep
    ) -> tuple[list[Launch], list[Launch]]:
        """Return the launches before and after Onesweep's own.

        The caller must zero the workspace that this takes.
        """
        slices, num_slices = self.slices, self.slices.num_slices
        bits = (self.buckets - 1).bit_length()
        digits = {"bucket_shift": 32 - bits, "bucket_digit_bits": ceil_div(bits, self.passes)}
        own = {
            "maps": arena.take(num_slices * _MAP_BYTES),
            "step_tickets": arena.take(4 * self.passes),
        }
        kernel = Kernel(_PASS, "bucket_pass", sweep.settings)
        sizes, offsets = sweep.sizes | digits, sweep.offsets | own
        shared_bytes = max(sweep.shared_bytes, sweep.settings.threads * RANKER_BYTES + _MAP_BYTES)
        passes = [
            Launch(kernel, sweep.blocks, sizes | {"step": step}, offsets, shared_bytes)
            for step in range(self.passes)
        ]

        offsets = {name: at for name, at in offsets.items() if name in _SORT.fields}
        offsets["states"] = arena.take(num_slices * _STATE_BYTES)
        offsets["starts"] = arena.take(num_slices * self.buckets * 4)
        sizes = slices.sizes(num_slices=num_slices, buckets=self.buckets, **digits)
        sizes["capacity"] = _capacity(slices)
        return self._counts(props, sizes, offsets), [*passes, self._sort(props, sizes, offsets)]

    def _counts(
        self, props: DeviceProps, sizes: dict[str, int], offsets: dict[str, int]
    ) -> list[Launch]:
        num_slices, length = self.slices.num_slices, self.slices.length
        # The counters for two passes may fill a multiprocessor, and take long to add up.
        threads, per_sm = (256, 16) if self.passes == 1 else (1024, sym_min(num_slices, 4))
        items, index = _BLOCK_SAMPLES // threads, counter_dtype(length)
        settings = self.slices.settings(index=index, threads=threads, items=items)
        dense, sparse = (length // period for period in tuning.SAMPLE_PERIODS)
        sampling = sym_max(sym_min(dense, tuning.SAMPLES), sparse) // _BLOCK_SAMPLES
        counting = sym_min(per_sm * props.multiprocessors // num_slices, length // _COUNTED_CHUNK)

        def launch(name: str, parts: int, shared_bytes: int) -> Launch:
            kernel, parts = Kernel(_COUNTS, name, settings), sym_max(parts, 1)
            return Launch(
                kernel, num_slices * parts, sizes | {"parts": parts}, offsets, shared_bytes
            )

        count_bytes = 4 * (self.buckets + 1)  # with a spare bucket
        return [
            launch("sample_slices", sampling, 0),
            launch("count_buckets", counting, count_bytes),
        ]

    def _sort(self, props: DeviceProps, sizes: dict[str, int], offsets: dict[str, int]) -> Launch:
        slices, threads = self.slices, tuning.BUCKET_THREADS
        items, shared_bytes = tuning.BUCKET_ITEMS[slices.dtype.size], _tile_bytes(slices)
        registers = items * (1 + slices.dtype.size // 4) + tuning.BUCKET_SPARE_REGISTERS
        occupancy = blocks_per_sm(props, threads, registers, shared_bytes)
        settings = slices.settings(
            index=counter_dtype(slices.length),
            writes_indices=slices.writes_indices,
            threads=threads,
            items=items,
            bin_vectors=tuning.BUCKET_BIN_VECTORS,
            blocks_per_sm=occupancy,
        )
        # A group is likely to fit in one tile.
        group = _capacity(slices) * self.buckets * 7 // (8 * slices.length)
        group = sym_min(sym_max(group, 1), WARP - 1)
        groups = ceil_div(self.buckets, group)
        sizes = sizes | {"parts": groups, "group": group, "writes_values": slices.writes_values}
        max_blocks = tuning.BUCKET_WAVES * occupancy * props.multiprocessors
        blocks = sym_min(slices.num_slices * groups, max_blocks)
        return Launch(Kernel(_SORT, "sort_buckets", settings), blocks, sizes, offsets, shared_bytes)


def choose_buckets(props: DeviceProps, slices: Slices) -> Buckets | None:
    """Return the buckets of these slices, or None if they cannot pay or would not fit."""
    size, count = slices.dtype.size, slices.num_slices * slices.length
    if size < 4 or slices.payload.size > 4 or not tuning.BUCKETS_COUNT[size] <= count < _MAX_COUNT:
        return None
    if _tile_bytes(slices) + STATIC_BYTES > props.shared_bytes:
        return None
    wanted = slices.length // tuning.BUCKET_LENGTH[size] + 2
    needed = ceil_div(slices.length, tuning.MAX_BUCKET_LENGTH[size])
    if needed <= DIGITS:
        return Buckets(slices, sym_min(wanted, DIGITS), 1)
    most = min((props.shared_bytes - _MAP_BYTES - STATIC_BYTES) // 4, DIGITS**2)
    return Buckets(slices, sym_min(wanted, most), 2) if needed <= most else None


def _capacity(slices: Slices) -> int:
    return tuning.BUCKET_THREADS * tuning.BUCKET_ITEMS[slices.dtype.size]


def _tile_bytes(slices: Slices) -> int:
    """Return the shared memory for either of the sorts of a tile."""
    items = tuning.BUCKET_ITEMS[slices.dtype.size]
    others = max(4 * items + 16 * tuning.BUCKET_BIN_VECTORS, RANKER_BYTES)
    return tuning.BUCKET_THREADS * (items * slices.dtype.size + others) + _TILE_SLACK
