"""Launches the histogram kernels."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DTYPES, FLOAT64, INT32, INT64, DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.histogram.cuda import tuning
from shoal._ops.histogram.cuda.layout import count_passes, plan_binning, plan_parts
from shoal._ops.histogram.op import Edges, Histogram, points_shape, split_operands
from shoal._ops.search.rounding import is_64bit_integer, lossless_dtype
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue
from shoal._runtime.symbols import sym_min

_COUNT = Module(__file__, "count.cuh", args="binning.cuh")
_LABEL = Module(__file__, "label.cuh", args="binning.cuh")
_EDGES = Module(__file__, "edges.cuh")


class _Settings(NamedTuple):
    value: DType
    real: DType
    weight: DType
    total: DType
    label: DType
    dimensions: int
    searched: int  # this and the next three have a bit for each dimension
    verified: int
    signed_edges: int
    unsigned_edges: int
    trees: bool
    packed: bool
    integers: bool
    with_max: bool
    weighted: bool
    several_slices: bool
    whole: bool
    threads: int
    items: int
    resident_blocks: int


def _bit_mask(edges: Sequence[Spec | None], test: Callable[[DType], bool]) -> int:
    """Return a bit for each dimension that has edges whose dtype passes the test."""
    return sum(1 << at for at, spec in enumerate(edges) if spec and test(spec.dtype))


class _BinningAlgorithm(Algorithm):
    """Finds the bin of each sample. Given a `label` dtype it writes the bins, else it counts."""

    def __init__(
        self,
        props: DeviceProps,
        params: Histogram,
        inputs: tuple[Any, ...],
        label: DType | None,
        **sizes: int,
    ) -> None:
        (sample, *_), edges, weights = split_operands(params, inputs)
        bins = params.total_bins
        *batch, length = points_shape(params, sample.shape)
        self._params, self._slices = params, prod(batch)
        self._launches: list[Launch] = []
        self.accumulator = total = params.output_dtype(weights)
        self._output_bytes = self._slices * bins * total.size
        count = len(params.dimensions)
        self._names = [f"samples[{at}]" for at in range(1 if params.packed else count)]
        self._names += [*(f"edges[{at}]" for at in range(count)), "weights"]
        self.is_whole = False
        if not length:
            return

        binning = plan_binning(props, params, sample.dtype)
        words = count * ceil_div(binning.real.size, 4) + 2 * bool(weights)
        threads = tuning.RESIDENT_THREADS if self._slices == 1 else tuning.BATCHED_THREADS
        items = max(min(tuning.VALUES // words, tuning.MAX_ITEMS), 1)
        slot_bytes = 8 if weights else 4
        room = 0 if label else props.shared_bytes - binning.tree_bytes
        parts = plan_parts(props, self._slices, length, bins, threads, items, slot_bytes, room)
        self.is_whole = parts.is_whole(bins)
        long_samples = is_64bit_integer(sample.dtype)
        settings = _Settings(
            value=sample.dtype,
            real=binning.real,
            weight=weights.dtype if weights else FLOAT64,
            total=total if total.is_float else DTYPES[f"uint{8 * total.size}"],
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
            weighted=weights is not None,
            several_slices=parts.block_slices > 1,
            whole=self.is_whole,
            threads=threads,
            items=items,
            resident_blocks=tuning.RESIDENT_THREADS // threads,
        )
        kernel = Kernel(_LABEL, "label", settings) if label else Kernel(_COUNT, "count", settings)
        sizes |= {"slices": self._slices, "length": length, "total_bins": bins, **parts._asdict()}
        fields: dict[str, Any] = {"tree_bytes": binning.tree_bytes, "dimensions": binning.words}
        blocks = ceil_div(self._slices, parts.block_slices) * parts.parts
        shared_bytes = binning.tree_bytes + parts.shared_bytes(bins, slot_bytes)
        # A histogram that outgrows the L2 cache is counted in several passes.
        passes = 1
        if not (label or self.is_whole):
            histograms = sym_min(self._slices, props.multiprocessors * settings.resident_blocks)
            read = count * sample.dtype.size + (weights.dtype.size if weights else 0)
            passes = count_passes(props, histograms, length, bins, total.size, read)
        for at in range(passes):
            first, end = at * bins // passes, (at + 1) * bins // passes
            fields |= {"first_bin": first, "pass_bins": end - first}
            self._launches.append(Launch(kernel, blocks, sizes | fields, None, shared_bytes))

    def _launch_passes(self, queue: Queue, operands: tuple[int, ...], **written: int) -> None:
        if self._params.with_max:
            queue.clear(operands[-1], self._slices * INT64.size, byte=0xFF)
            written["maxima"] = operands[-1]
        for launch in self._launches:
            queue.launch(launch, 0, dict(zip(self._names, operands, strict=False)) | written)


class AtomicCounts(_BinningAlgorithm):
    """Counts by atomics, with a privatized histogram in shared memory."""

    def __init__(self, props: DeviceProps, params: Histogram, inputs: tuple[Any, ...]) -> None:
        super().__init__(props, params, inputs, None)
        self.name = "shared_atomics" if self.is_whole else "atomics"
        self.deterministic = not self.accumulator.is_float

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        output = operands[len(self._names)]
        queue.clear(output, self._output_bytes)
        self._launch_passes(queue, operands, output=output)


class SortedWeights(_BinningAlgorithm):
    """Sums weights deterministically, as a segment reduction with one segment for each bin."""

    def __init__(self, props: DeviceProps, params: Histogram, inputs: tuple[Any, ...]) -> None:
        shape = inputs[-1].shape
        segments, arena = prod(shape[:-1]) * params.total_bins, Arena()
        labels = Spec((prod(shape),), counter_dtype(segments))
        copies = Spec(labels.shape, FLOAT64)
        super().__init__(props, params, inputs, labels.dtype, label_stride=params.total_bins)
        reduction = Reduction("sum", "unsorted", segments)
        self._reduce = SortedReduce(props, reduction, FusedLoad(copies), labels)
        self.name = f"label+{self._reduce.name}"
        arena.take(self._reduce.workspace_bytes)
        self._labels, self._copies = arena.take(labels.nbytes), arena.take(copies.nbytes)
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        labels, copies = workspace + self._labels, workspace + self._copies
        self._launch_passes(queue, operands, labels=labels, copies=copies)
        self._reduce.run(queue, workspace, copies, labels, 0, 0, operands[len(self._names)])


class LabelSamples(_BinningAlgorithm):
    """Writes the flat bin of each sample."""

    name = "label"

    def __init__(self, props: DeviceProps, params: Histogram, inputs: tuple[Any, ...]) -> None:
        super().__init__(props, params._replace(with_max=False), inputs, INT32)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self._launch_passes(queue, operands, labels=operands[-1])


class _EdgeSettings(NamedTuple):
    given: DType
    edge: DType
    threads: int = 256


class WriteEdges(Algorithm):
    name = "linspace"

    def __init__(self, params: Edges) -> None:
        self.accumulator = dtype = params.dtype
        kernel = Kernel(_EDGES, "write_edges", settings := _EdgeSettings(dtype, dtype))
        count = params.dimension.bins + 1
        fields: dict[str, Any] = {"count": count, "linspace": list(params.dimension.linspace)}
        self._launch = Launch(kernel, ceil_div(count, settings.threads), fields)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.launch(self._launch, workspace, {"output": operands[-1]})


class CopyEdges(Algorithm):
    name = "check_edges"

    def __init__(self, edges: Spec) -> None:
        (count,), self.accumulator = edges.shape, lossless_dtype(edges.dtype)
        settings = _EdgeSettings(edges.dtype, self.accumulator)
        kernel = Kernel(_EDGES, "copy_edges", settings)
        self._launch = Launch(kernel, ceil_div(count, settings.threads), {"count": count})

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.launch(self._launch, workspace, {"given": operands[0], "output": operands[1]})
