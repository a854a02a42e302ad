"""Selects and launches the GPU's histogram kernels."""

import functools
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT32, INT64, DType, bits_dtype, counter_dtype
from shoal._core.sizes import Arena, ceil_div, prev_power_of_2
from shoal._ops.histogram import op
from shoal._ops.histogram.cuda import tuning
from shoal._ops.histogram.cuda.layout import (
    Partition,
    count_passes,
    plan_binning,
    plan_buckets,
    plan_parts,
)
from shoal._ops.histogram.op import Histogram
from shoal._ops.search.cuda.buckets import HEADERS, Buckets
from shoal._ops.search.rounding import is_64bit_integer, lossless_dtype
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue
from shoal._runtime.symbols import sym_min

_COUNT = Module(__file__, "count.cuh", HEADERS)
_LABEL = Module(__file__, "label.cuh", HEADERS)
_PARTITIONED = Module(__file__, "partitioned.cuh", HEADERS)
_EDGES = Module(__file__, "edges.cuh")


@op.HISTOGRAM.register("cuda")
def histogram(props: DeviceProps, params: Histogram, *inputs: Any) -> Iterator[Algorithm]:
    if partition := plan_buckets(props, params, inputs):
        yield PartitionedCounts(props, params, inputs, partition)
    yield AtomicCounts(props, params, *inputs)
    if params.output_dtype(inputs[-1]).is_float:
        yield SortedWeights(props, params, *inputs)


def _bit_mask(edges: Sequence[Spec | None], test: Callable[[DType], bool]) -> int:
    """Return a bit for each dimension that has edges whose dtype passes the test."""
    return sum(1 << at for at, spec in enumerate(edges) if spec and test(spec.dtype))


class _BinningAlgorithm(KernelSequence):
    """Finds the bin of each sample. Given a `label` dtype it writes the bins, else it counts.

    If a partition may have counted the samples already, `offsets` locates the flag that says so.
    """

    def __init__(
        self,
        props: DeviceProps,
        params: Histogram,
        inputs: Any,
        label: DType | None,
        offsets: dict[str, int] | None = None,
        **sizes: int,
    ) -> None:
        (sample, *_), edges, weights = params.split(inputs)
        slices, length, bins = shape = params.sizes(sample)
        count = len(params.dimensions)
        self.accumulator = total = params.output_dtype(weights)
        self.operands = [f"samples[{at}]" for at in range(1 if params.packed else count)]
        self.operands += [*(f"edges[{at}]" for at in range(count)), "weights"]
        self.operands += ["labels", "copies", "maxima"] if label else ["output", "maxima"]
        self._with_max, self._slices = params.with_max, slices
        self.launches, self.is_whole = [], False
        if not length:
            return

        binning = plan_binning(props, params, sample.dtype)
        words = count * ceil_div(binning.real.size, 4) + 2 * bool(weights) * params.channels
        threads = tuning.RESIDENT_THREADS if slices == 1 else tuning.BATCHED_THREADS
        self._items = items = max(min(tuning.VALUES // words, tuning.MAX_ITEMS), 1)
        slot_bytes = 8 * params.channels if weights else 4
        room = 0 if label else props.shared_bytes - binning.tree_bytes
        parts = plan_parts(props, shape, threads, items, slot_bytes, room, bool(weights))
        self.is_whole = parts.is_whole(bins)
        long_samples = is_64bit_integer(sample.dtype)
        self._settings = functools.partial(
            Settings,
            value=sample.dtype,
            real=binning.real,
            weight=weights.dtype if weights else FLOAT64,
            total=total if total.is_float else bits_dtype(total),
            label=label or INT32,
            dimensions=count,
            searched=binning.searched,
            verified=_bit_mask(edges, lambda dtype: long_samples or is_64bit_integer(dtype)),
            signed_edges=_bit_mask(edges, lambda dtype: dtype.kind == "int"),
            unsigned_edges=_bit_mask(edges, lambda dtype: dtype.kind == "uint"),
            trees=binning.tree_bytes > 0,
            packed=params.packed,
            integers=params.integers,
            with_max=params.with_max,
            flow=params.flow,
            weighted=weights is not None,
            components=params.components,
            squares=params.squares,
            several_slices=parts.block_slices > 1,
            whole=self.is_whole,
        )
        resident = tuning.RESIDENT_THREADS // threads
        settings = self._settings(threads=threads, items=items, resident_blocks=resident)
        kernel = Kernel(_LABEL, "label", settings) if label else Kernel(_COUNT, "count", settings)
        sizes |= {"slices": slices, "length": length, "total_bins": bins, **parts._asdict()}
        fields: dict[str, Any] = {"tree_bytes": binning.tree_bytes, "dimensions": binning.words}
        self._fields = sizes | fields
        blocks = ceil_div(slices, parts.block_slices) * parts.parts
        shared_bytes = binning.tree_bytes + parts.shared_bytes(bins, slot_bytes)
        # A histogram that outgrows the L2 cache is counted in several passes.
        passes = 1
        if not (label or self.is_whole or offsets):
            histograms = sym_min(slices, props.multiprocessors * resident)
            read = count * sample.dtype.size + (
                weights.dtype.size * params.components if weights else 0
            )
            passes = count_passes(
                props, histograms, length, bins, total.size * params.channels, read
            )
        for at in range(passes):
            first, end = at * bins // passes, (at + 1) * bins // passes
            fields |= {"first_bin": first, "pass_bins": end - first}
            self.launches.append(Launch(kernel, blocks, sizes | fields, offsets, shared_bytes))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._with_max:
            queue.clear(operands[-1], self._slices * INT64.size, byte=0xFF)
        super().run(queue, workspace, *operands)


class AtomicCounts(_BinningAlgorithm):
    """Counts by atomics, with a privatized histogram in shared memory."""

    def __init__(self, props: DeviceProps, params: Histogram, *inputs: Any) -> None:
        super().__init__(props, params, inputs, None)
        self.name = "shared_atomics" if self.is_whole else "atomics"
        self.deterministic = not self.accumulator.is_float
        self._output_bytes = op.HISTOGRAM.infer(params, *inputs)[0].nbytes

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.clear(operands[self.operands.index("output")], self._output_bytes)
        super().run(queue, workspace, *operands)


class PartitionedCounts(_BinningAlgorithm):
    """Partitions the samples by bin, and counts each bucket of bins in shared memory.

    If a sample shows that atomics would be faster, those run instead, in a single pass.
    """

    def __init__(
        self, props: DeviceProps, params: Histogram, inputs: Any, partition: Partition
    ) -> None:
        (_, length, _), arena = params.sizes(inputs[0]), Arena()
        count, slots, threads, rows, resident = partition
        tile, group = threads * rows, tuning.BUCKET_GROUP
        groups, padded_tile = ceil_div(length, group), tile + count * group
        self._buckets = buckets = Buckets(
            props, arena, resident, groups, count, tile // group, slots // group
        )
        super().__init__(props, params, inputs, None, buckets.offsets)
        offsets = buckets.offsets | {
            "partitioned_slots": arena.take(2 * buckets.tiles * padded_tile)
        }
        self.name, self.workspace_bytes = "partition+atomics", arena.size
        fields = self._fields | buckets.sizes | {"slots": slots, "parts": buckets.tiles}
        settings = self._settings(
            threads=threads,
            items=prev_power_of_2(self._items),
            resident_blocks=resident,
            tile_rows=rows,
            group=group,
            batch=tuning.BUCKET_BATCH,
        )
        split, add = (
            Kernel(_PARTITIONED, n, settings) for n in ("partition_bins", "count_buckets")
        )
        shared_bytes = fields["tree_bytes"] + 4 * tile + 2 * padded_tile
        self.launches = [
            Launch(split, buckets.tile_blocks, fields, offsets, shared_bytes),
            Launch(add, buckets.task_blocks, fields, offsets, 4 * slots),
            *self.launches,
        ]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self._buckets.clear(queue, workspace)
        super().run(queue, workspace, *operands)


class SortedWeights(_BinningAlgorithm):
    """Sums weights deterministically, as a segment reduction with one segment for each bin."""

    def __init__(self, props: DeviceProps, params: Histogram, *inputs: Any) -> None:
        shape = params.points_shape(inputs[0])
        segments, arena = prod(shape[:-1]) * params.total_bins, Arena()
        labels = Spec((prod(shape),), counter_dtype(segments))
        copies = Spec((*labels.shape, params.channels), FLOAT64)
        super().__init__(props, params, inputs, labels.dtype, label_stride=params.total_bins)
        reduction = Reduction("sum", "unsorted", segments)
        self._reduce = SortedReduce(props, reduction, FusedLoad(copies), labels)
        self.name = f"label+{self._reduce.name}"
        arena.take(self._reduce.workspace_bytes)
        self._labels, self._copies = arena.take(labels.nbytes), arena.take(copies.nbytes)
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        labels, copies = workspace + self._labels, workspace + self._copies
        output = self.operands.index("labels")  # the labels and the copies take the output's place
        super().run(queue, workspace, *operands[:output], labels, copies, *operands[output + 1 :])
        self._reduce.run(queue, workspace, copies, labels, 0, 0, operands[output])


@op.LOCATE.register("cuda")
class LabelSamples(_BinningAlgorithm):
    name = "label"

    def __init__(self, props: DeviceProps, params: Histogram, *inputs: Any) -> None:
        super().__init__(props, params.for_bins_only(), inputs, INT32)


@op.EDGES.register("cuda")
class WriteEdges(KernelSequence):
    name, operands = "linspace", ("given", "output")

    def __init__(self, props: DeviceProps, params: op.Edges, like: Spec) -> None:
        dimension, self.accumulator = params
        count, settings = dimension.bins + 1, Settings(given=params.dtype, edge=params.dtype)
        kernel, blocks = Kernel(_EDGES, "write_edges", settings), ceil_div(count, settings.threads)
        self.launches = [Launch(kernel, blocks, {"count": count, "linspace": dimension.linspace})]


@op.CHECK_EDGES.register("cuda")
class CopyEdges(KernelSequence):
    name, operands = "check_edges", ("given", "output")

    def __init__(self, props: DeviceProps, params: op.CheckEdges, edges: Spec) -> None:
        count, self.accumulator = prod(edges.shape), lossless_dtype(edges.dtype)
        settings = Settings(given=edges.dtype, edge=self.accumulator)
        kernel = Kernel(_EDGES, "copy_edges", settings)
        sizes = {"count": count, "length": edges.shape[-1]}
        self.launches = [Launch(kernel, ceil_div(count, settings.threads), sizes)]
