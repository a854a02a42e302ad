"""Launches the histogram kernels."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DTYPES, FLOAT64, INT32, INT64, DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.histogram.cuda import tuning
from shoal._ops.histogram.cuda.binning import binning_of
from shoal._ops.histogram.cuda.parts import parts_for, passes_for
from shoal._ops.histogram.op import Edges, Histogram, points_shape, split_operands
from shoal._ops.search.rounding import is_64bit_integer, lossless_dtype
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue
from shoal._runtime.symbols import sym_min

_COUNT, _LABEL = (
    Module(__file__, f"{name}.cuh", args="binning.cuh") for name in ("count", "label")
)
_EDGES = Module(__file__, "edges.cuh")


class _Settings(NamedTuple):
    value: DType
    real: DType
    weight: DType
    total: DType
    label: DType
    dimensions: int
    searched: int  # a bit for each dimension, as in the next three
    verified: int
    signed_edges: int
    unsigned_edges: int
    trees: bool
    packed: bool
    integers: bool
    peak: bool
    weighted: bool
    several_rows: bool
    whole: bool
    threads: int
    items: int
    resident_blocks: int


def _where(edges: Sequence[Spec | None], test: Callable[[DType], bool]) -> int:
    """A bit for each dimension that has edges of a type that passes."""
    return sum(1 << at for at, spec in enumerate(edges) if spec and test(spec.dtype))


class _Binned(Algorithm):
    """Reads the samples. With a `label` type it writes their cells; otherwise it counts."""

    def __init__(
        self,
        props: DeviceProps,
        params: Histogram,
        inputs: tuple[Any, ...],
        label: DType | None,
        **sizes: int,
    ) -> None:
        ((sample, *_), edges, weights), cells = split_operands(params, inputs), params.cells
        *batch, length = points_shape(params, sample.shape)
        self._params, self._rows = params, prod(batch)
        self._launches: list[Launch] = []
        self.accumulator = total = params.total_dtype(weights)
        self._output_bytes = self._rows * cells * total.size
        count = len(params.dimensions)
        self._names = [f"samples[{at}]" for at in range(1 if params.packed else count)]
        self._names += [*(f"edges[{at}]" for at in range(count)), "weights"]
        self.is_whole = False
        if not length:
            return

        binning = binning_of(props, params, sample.dtype)
        words = count * ceil_div(binning.real.size, 4) + 2 * bool(weights)
        threads = tuning.RESIDENT_THREADS if self._rows == 1 else tuning.BATCHED_THREADS
        items = max(min(tuning.VALUES // words, tuning.MOST_ITEMS), 1)
        slot_bytes, room = (
            8 if weights else 4,
            0 if label else props.shared_bytes - binning.tree_bytes,
        )
        parts = parts_for(props, self._rows, length, cells, threads, items, slot_bytes, room)
        self.is_whole = parts.is_whole(cells)
        settings = _Settings(
            value=sample.dtype,
            real=binning.real,
            weight=weights.dtype if weights else FLOAT64,
            total=total if total.is_float else DTYPES[f"uint{8 * total.size}"],
            label=label or INT32,
            dimensions=count,
            searched=binning.searched,
            verified=_where(
                edges, lambda dtype: is_64bit_integer(dtype) or is_64bit_integer(sample.dtype)
            ),
            signed_edges=_where(edges, lambda dtype: dtype.kind == "int"),
            unsigned_edges=_where(edges, lambda dtype: dtype.kind == "uint"),
            trees=binning.tree_bytes > 0,
            packed=params.packed,
            integers=params.integers,
            peak=params.peak,
            weighted=weights is not None,
            several_rows=parts.block_rows > 1,
            whole=self.is_whole,
            threads=threads,
            items=items,
            resident_blocks=tuning.RESIDENT_THREADS // threads,
        )
        kernel = Kernel(_LABEL, "label", settings) if label else Kernel(_COUNT, "count", settings)
        sizes |= {"rows": self._rows, "length": length, "cells": cells, **parts._asdict()}
        fields: dict[str, Any] = {
            **sizes,
            "tree_bytes": binning.tree_bytes,
            "dimensions": binning.words,
        }
        blocks = ceil_div(self._rows, parts.block_rows) * parts.parts
        shared_bytes = binning.tree_bytes + parts.shared_bytes(cells, slot_bytes)
        passes = 1
        if not (label or self.is_whole):
            tables = sym_min(self._rows, props.multiprocessors * settings.resident_blocks)
            read = count * sample.dtype.size + (weights.dtype.size if weights else 0)
            passes = passes_for(props, tables, length, cells, total.size, read)
        for at in range(passes):
            first, end = at * cells // passes, (at + 1) * cells // passes
            fields |= {"first_cell": first, "pass_cells": end - first}
            self._launches.append(Launch(kernel, blocks, fields, None, shared_bytes))

    def _bin(self, queue: Queue, operands: tuple[int, ...], **written: int) -> None:
        if self._params.peak:
            queue.clear(operands[-1], self._rows * INT64.size, byte=0xFF)
            written["peak"] = operands[-1]
        for launch in self._launches:
            queue.launch(launch, 0, dict(zip(self._names, operands, strict=False)) | written)


class AtomicCounts(_Binned):
    def __init__(self, props: DeviceProps, params: Histogram, inputs: tuple[Any, ...]) -> None:
        super().__init__(props, params, inputs, None)
        self.name = "shared_atomics" if self.is_whole else "atomics"
        self.deterministic = not self.accumulator.is_float

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        output = operands[len(self._names)]
        queue.clear(output, self._output_bytes)
        self._bin(queue, operands, output=output)


class SortedWeights(_Binned):
    """Sums the weights as a segment reduction, whose ids are the cells of all rows."""

    def __init__(self, props: DeviceProps, params: Histogram, inputs: tuple[Any, ...]) -> None:
        shape = inputs[-1].shape
        segments, arena = prod(shape[:-1]) * params.cells, Arena()
        labels, copies = (
            Spec((prod(shape),), counter_dtype(segments)),
            Spec((prod(shape),), FLOAT64),
        )
        super().__init__(props, params, inputs, labels.dtype, row_labels=params.cells)
        self._reduce = SortedReduce(
            props, Reduction("sum", "unsorted", segments), FusedLoad(copies), labels
        )
        self.name = f"label+{self._reduce.name}"
        arena.take(self._reduce.workspace_bytes)
        self._labels, self._copies = arena.take(labels.nbytes), arena.take(copies.nbytes)
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        labels, copies = workspace + self._labels, workspace + self._copies
        self._bin(queue, operands, labels=labels, copies=copies)
        self._reduce.run(queue, workspace, copies, labels, 0, 0, operands[len(self._names)])


class LabelSamples(_Binned):
    name = "label"

    def __init__(self, props: DeviceProps, params: Histogram, inputs: tuple[Any, ...]) -> None:
        super().__init__(props, params._replace(peak=False), inputs, INT32)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self._bin(queue, operands, labels=operands[-1])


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
