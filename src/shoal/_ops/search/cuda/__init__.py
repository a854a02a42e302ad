"""Selects and launches the GPU's search kernels."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, DType, counter_dtype, opmath_dtype
from shoal._core.sizes import ceil_div, next_power_of_2, prev_power_of_2, round_up
from shoal._ops.search.cuda import tuning
from shoal._ops.search.op import SEARCH, Search, comparison_dtype, slice_sizes
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "bounds.cuh")


class _Settings(NamedTuple):
    element: DType
    query: DType
    common: DType
    sorter: DType
    position: DType
    index_: DType
    has_sorter: bool
    right: bool
    rounds: bool
    fanout: int
    indexed: bool
    threads: int
    items: int
    resident_blocks: int


@SEARCH.register("cuda")
def search(
    props: DeviceProps, params: Search, seq: Spec, queries: Spec, sorter: Spec | None
) -> Iterator[Algorithm]:
    slices, length, count = slice_sizes(seq, queries)
    many = slices * count >= tuning.MIN_QUERIES and count >= tuning.MIN_SLICE_QUERIES
    if many and 0 < length <= count * tuning.MAX_ELEMENTS_PER_QUERY:
        yield _TreeSearch(props, params, seq, queries, sorter)
    yield _BinarySearch(params, seq, queries, sorter)


class _BinarySearch(Algorithm):
    """Runs one binary search in global memory for each query."""

    name = "bisection"

    def __init__(self, params: Search, seq: Spec, queries: Spec, sorter: Spec | None) -> None:
        slices, length, count = slice_sizes(seq, queries)
        common, rounds = comparison_dtype(seq.dtype, queries.dtype)
        self.accumulator = common
        types = seq.dtype, queries.dtype, common, sorter.dtype if sorter else INT32
        self._key_bytes = opmath_dtype(common).size
        self._settings = _Settings(
            *(*types, params.index_dtype, counter_dtype(length), sorter is not None, params.right),
            *(rounds, tuning.NODE_BYTES // self._key_bytes, False, *tuning.BISECTING_SHAPE),
        )
        self._sizes = {"length": length, "count": count, "slices": slices}
        kernel = Kernel(_MODULE, "binary_search", self._settings)
        blocks = ceil_div(slices * count, kernel.settings.threads)
        self._launches = [Launch(kernel, blocks, self._sizes)]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        seq, queries, sorter, output = operands
        args = {"seq": seq, "queries": queries, "sorter": sorter, "output": output}
        for launch in self._launches:
            queue.launch(launch, workspace, args)


class _TreeSearch(_BinarySearch):
    """Searches a tree in shared memory, and for a long slice then an index in the workspace."""

    def __init__(
        self, props: DeviceProps, params: Search, seq: Spec, queries: Spec, sorter: Spec | None
    ) -> None:
        super().__init__(params, seq, queries, sorter)
        (slices, length, count), fanout = slice_sizes(seq, queries), self._settings.fanout
        # Add levels until the top one fits in a tree with no more keys than a block has queries.
        share = ceil_div(count, ceil_div(props.multiprocessors, slices))
        room = min(tuning.MAX_TREE_BYTES, prev_power_of_2(props.shared_bytes))
        sizes = [length]
        while sizes[-1] > min(room // self._key_bytes, next_power_of_2(share)):
            sizes.append(ceil_div(sizes[-1], fanout))
        starts = [0, *accumulate((round_up(size, fanout) for size in sizes[1:]), initial=0)]
        indexed, keys = len(sizes) > 1, next_power_of_2(sizes[-1])
        self.name = "shared_tree" + "+index" * indexed
        self.workspace_bytes = slices * starts[-1] * self._key_bytes

        large = indexed or keys * self._key_bytes > tuning.LARGE_TREE_BYTES
        threads, items, resident = tuning.LARGE_SHAPE if large else tuning.SMALL_SHAPE
        settings = self._settings._replace(
            indexed=indexed, threads=threads, items=items, resident_blocks=resident
        )
        wave = props.multiprocessors * resident
        amortising = max(keys * tuning.QUERIES_PER_KEY, threads * items * tuning.MIN_BATCHES)
        parts = max(max(slices * count // amortising // wave, 1) * wave // slices, 1)
        part_length = round_up(ceil_div(count, parts), threads * items)
        index: dict[str, Any] = {"sizes": sizes, "starts": starts, "levels": len(sizes) - 1}

        def launch(name: str, parts: int, shared_bytes: int = 0, **more: int) -> Launch:
            kernel = Kernel(_MODULE, name, settings)
            fields = self._sizes | index | more | {"parts": parts}
            return Launch(kernel, slices * parts, fields, {"index": 0}, shared_bytes)

        self._launches = [launch("build_index", ceil_div(starts[-1], threads))] if indexed else []
        tree = {"part_length": part_length, "top_levels": keys.bit_length() - 1}
        self._launches.append(
            launch("tree_search", ceil_div(count, part_length), keys * self._key_bytes, **tree)
        )
