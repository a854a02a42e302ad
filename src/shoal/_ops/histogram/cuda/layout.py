"""Plans a histogram on the GPU: how bins are found, and how samples are divided among blocks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import FLOAT32, FLOAT64, INT32_COUNTER_LIMIT, DType, promote_types
from shoal._core.sizes import ceil_div, next_power_of_2, prev_power_of_2, round_up
from shoal._ops.histogram import op
from shoal._ops.histogram.cuda import tuning
from shoal._ops.histogram.op import Dimension, Histogram, bits_of_float
from shoal._ops.search.cuda.buckets import BUCKET_SLOTS, STATIC_BYTES
from shoal._runtime.cuda.module import WARP
from shoal._runtime.symbols import sym_max, sym_min

_TAG_BYTES = 4
_TILE_BYTES_PER_SAMPLE = 6  # the shared memory of `partition_bins`


class Binning(NamedTuple):
    """How `binning.cuh` finds the bins of each dimension."""

    real: DType  # the dtype that it computes in
    searched: int  # a bit for each dimension whose edges are searched
    tree_bytes: int  # the shared memory for their search trees, or 0 if those do not fit
    words: list[int]  # an `Axis` for each dimension


def plan_binning(props: DeviceProps, params: Histogram, value: DType) -> Binning:
    dimensions, real = params.dimensions, promote_types(value, FLOAT32)
    most = bits_of_float(tuning.FLOAT32_MARGIN, FLOAT32)
    if real is FLOAT32 and any(d.range and _formula(d, real).margin > most for d in dimensions):
        real = FLOAT64
    words, searched, nodes = [], 0, 0
    for at, dimension in enumerate(dimensions):
        formula, leaves = _formula(dimension, real), next_power_of_2(dimension.bins)
        words += [*dimension.linspace, *formula, nodes, leaves.bit_length() - 1]
        if formula.margin > bits_of_float(tuning.MAX_MARGIN, real) and not params.integers:
            searched, nodes = searched | 1 << at, nodes + leaves + 1
    fits = nodes * real.size <= props.shared_bytes * tuning.TREE_SHARE
    return Binning(real, searched, round_up(nodes * real.size * fits, 16), words)


def _formula(dimension: Dimension, real: DType) -> op.BinFormula:
    if not isinstance(span := dimension.range, op.FloatRange):
        return op.NO_FORMULA[real]
    return span.single if real is FLOAT32 else span.double


class Parts(NamedTuple):
    """Fields of `Args`. A block has a slot for every bin, or else for a sample of the bins."""

    block_slices: int
    parts: int
    part_length: int
    slots: int = 0
    replicas: int = 1

    def is_whole(self, bins: int) -> bool:
        return self.slots == self.block_slices * bins

    def shared_bytes(self, bins: int, slot_bytes: int) -> int:
        return self.slots * (self.replicas * slot_bytes + _TAG_BYTES * (not self.is_whole(bins)))


def plan_parts(
    props: DeviceProps,
    sizes: Sequence[int],
    threads: int,
    items: int,
    slot_bytes: int,
    room: int,
    weighted: bool,
) -> Parts:
    """Divide the samples among blocks, whose threads load `items` each. Slots get `room` bytes."""
    slices, length, bins = sizes
    blocks = props.multiprocessors * (tuning.RESIDENT_THREADS // threads)
    # A block takes several short slices whole.
    dense = bins <= tuning.BINS_PER_SAMPLE * length
    most = sym_min(threads * items * tuning.SHORT_SLICE_BATCHES // length, ceil_div(slices, blocks))
    if dense and room:
        budget = sym_min(room, tuning.SHORT_SLICE_BYTES)
        most = sym_min(most, budget // (sym_max(bins, 1) * slot_bytes))
    if (block_slices := sym_min(most, INT32_COUNTER_LIMIT // sym_max(bins, 1))) > 1:
        return Parts(block_slices, 1, length, block_slices * bins if dense and room else 0)

    # Otherwise it takes a part of one slice, and privatizes as much as fits.
    least = threads * (tuning.MIN_WEIGHTED_ITEMS if weighted else tuning.MIN_ITEMS)
    wanted = sym_max(ceil_div(length, ceil_div(blocks, slices)), least)
    part = sym_min(sym_min(round_up(wanted, threads), INT32_COUNTER_LIMIT), length)
    parts = Parts(1, ceil_div(length, part), part)
    if bins * slot_bytes <= room and bins <= tuning.BINS_PER_SAMPLE * part:
        budget = sym_min(room, tuning.REPLICATED_BYTES * threads // tuning.RESIDENT_THREADS)
        limit, samples = WARP, tuning.SAMPLES_PER_COPIED_COUNT
        if weighted:
            limit = sym_max(threads // sym_max(bins, tuning.THREADS_PER_WEIGHT_REPLICA), WARP)
            samples = tuning.SAMPLES_PER_COPIED_WEIGHT
        copies = sym_min(budget // slot_bytes, part // samples)
        replicas = prev_power_of_2(sym_min(copies // sym_max(bins, 1), limit))
        return parts._replace(slots=bins, replicas=sym_max(replicas, 1))
    most = sym_min(tuning.SAMPLED_SLOTS, room // (slot_bytes + _TAG_BYTES))
    return parts._replace(slots=sym_min(most, part // tuning.SAMPLES_PER_SLOT))


class Partition(NamedTuple):
    """How `partitioned.cuh` divides the bins and the samples."""

    buckets: int
    slots: int  # the bins of one bucket
    threads: int
    tile_rows: int  # the samples of a tile for each thread
    resident_blocks: int


def plan_buckets(props: DeviceProps, params: Histogram, inputs: Any) -> Partition | None:
    """Return the partition of one large histogram without weights, or None if it would not pay."""
    (sample, *_), _, weights = params.split(inputs)
    slices, length, bins = params.sizes(sample)
    least = tuning.MIN_PARTITIONED_SAMPLES * len(params.dimensions)
    if weights or not least <= length <= INT32_COUNTER_LIMIT or slices > 1:
        return None
    _, searched, tree_bytes, _ = plan_binning(props, params, sample.dtype)
    if 4 * bins <= props.shared_bytes - tree_bytes or bins > tuning.PASS_BINS_PER_SAMPLE * length:
        return None
    is_costly = searched or len(params.dimensions) > tuning.MAX_PARTITIONED_DIMENSIONS
    if is_costly and 8 * bins <= props.cache_bytes * tuning.PASS_CACHE_SHARE:
        return None
    threads, most_rows, resident = tuning.PARTITION_SHAPE
    room = props.shared_bytes // resident - STATIC_BYTES
    rows = min(
        prev_power_of_2(max(room - tree_bytes, 0) // (threads * _TILE_BYTES_PER_SAMPLE)), most_rows
    )
    wanted = next_power_of_2(ceil_div(bins, prev_power_of_2(room // 4)))
    buckets = sym_min(sym_max(wanted, tuning.MIN_BUCKETS), BUCKET_SLOTS)
    slots = round_up(ceil_div(bins, buckets), WARP)
    fits = 2 * rows >= most_rows and 4 * slots <= props.shared_bytes - STATIC_BYTES
    return Partition(buckets, slots, threads, rows, resident) if fits else None


def count_passes(
    props: DeviceProps, histograms: int, length: int, bins: int, bin_bytes: int, sample_bytes: int
) -> int:
    """Return the number of passes over the samples, if this many histograms are live at once."""
    room = int(props.cache_bytes * tuning.PASS_CACHE_SHARE)
    passes = ceil_div(histograms * bins * bin_bytes, room)
    dense = 0 < bins <= tuning.PASS_BINS_PER_SAMPLE * length
    return passes if dense and passes * sample_bytes <= tuning.PASS_SAMPLE_BYTES else 1
