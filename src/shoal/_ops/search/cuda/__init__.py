"""Selects and launches the GPU's search kernels."""

import functools
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, counter_dtype, opmath_dtype
from shoal._core.sizes import Arena, ceil_div, next_power_of_2, prev_power_of_2, round_up
from shoal._ops.search.cuda import tuning
from shoal._ops.search.cuda.buckets import BUCKET_SLOTS, STATIC_BYTES, Buckets
from shoal._ops.search.op import SEARCH, Search, slice_sizes
from shoal._ops.search.rounding import comparison_dtype
from shoal._runtime.cuda.module import STAGING_SLACK, Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue
from shoal._runtime.symbols import sym_max, sym_min

_MODULE = Module(__file__, "bounds.cuh")
_PARTITIONED = Module(__file__, "partitioned.cuh")


@SEARCH.register("cuda")
def search(
    props: DeviceProps, params: Search, seq: Spec, queries: Spec, sorter: Spec | None
) -> Iterator[Algorithm]:
    slices, length, count = slice_sizes(seq, queries)
    many = slices * count >= tuning.MIN_QUERIES and count >= tuning.MIN_SLICE_QUERIES
    if many and 0 < length <= count * tuning.MAX_ELEMENTS_PER_QUERY:
        if slices == 1 and _partition_pays(seq, queries):
            yield _PartitionedSearch(props, params, seq, queries, sorter)
        tree = _TreeSearch(props, params, seq, queries, sorter)
        if slices * count >= tuning.MIN_QUERIES * len(tree.launches):
            yield tree
    yield _BinarySearch(params, seq, queries, sorter)


def _partition_pays(seq: Spec, queries: Spec) -> bool:
    _, length, count = slice_sizes(seq, queries)
    key_bytes = opmath_dtype(comparison_dtype(seq.dtype, queries.dtype)[0]).size
    return (
        count >= tuning.MIN_PARTITIONED_QUERIES
        and length * key_bytes >= tuning.MIN_PARTITIONED_BYTES
        and length <= count * tuning.MAX_PARTITIONED_ELEMENTS_PER_QUERY
        and counter_dtype(length, count) is INT32
    )


class _BinarySearch(KernelSequence):
    """Runs one binary search in global memory for each query."""

    name, operands = "bisection", ("seq", "queries", "sorter", "output")

    def __init__(self, params: Search, seq: Spec, queries: Spec, sorter: Spec | None) -> None:
        slices, length, count = slice_sizes(seq, queries)
        common, rounds = comparison_dtype(seq.dtype, queries.dtype)
        self.accumulator = common
        self._key_bytes = opmath_dtype(common).size
        self._fanout = tuning.NODE_BYTES // self._key_bytes
        self._settings = functools.partial(
            Settings,
            element=seq.dtype,
            query=queries.dtype,
            common=common,
            sorter=sorter.dtype if sorter else INT32,
            position=params.index_dtype,
            index=counter_dtype(length),
            has_sorter=sorter is not None,
            right=params.right,
            rounds=rounds,
            fanout=self._fanout,
        )
        self._sizes = {"length": length, "count": count, "slices": slices}
        settings = self._settings(indexed=False, items=1, resident_blocks=1)
        blocks = ceil_div(slices * count, settings.threads)
        self.launches = [Launch(Kernel(_MODULE, "binary_search", settings), blocks, self._sizes)]


class _TreeSearch(_BinarySearch):
    """Searches a tree in shared memory, and for a long slice then an index in the workspace."""

    def __init__(
        self, props: DeviceProps, params: Search, seq: Spec, queries: Spec, sorter: Spec | None
    ) -> None:
        super().__init__(params, seq, queries, sorter)
        (slices, length, count), fanout = slice_sizes(seq, queries), self._fanout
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
        block = {"threads": threads, "items": items, "resident_blocks": resident}
        settings = self._settings(indexed=indexed, **block)
        wave = props.multiprocessors * resident
        amortizing = max(keys * tuning.QUERIES_PER_KEY, threads * items * tuning.MIN_BATCHES)
        parts = max(max(slices * count // amortizing // wave, 1) * wave // slices, 1)
        part_length = round_up(ceil_div(count, parts), threads * items)
        index: dict[str, Any] = {"sizes": sizes, "starts": starts, "levels": len(sizes) - 1}

        def launch(name: str, parts: int, shared_bytes: int = 0, **more: int) -> Launch:
            kernel = Kernel(_MODULE, name, settings)
            fields = self._sizes | index | more | {"parts": parts}
            return Launch(kernel, slices * parts, fields, {"index": 0}, shared_bytes)

        self.launches = [launch("build_index", ceil_div(starts[-1], threads))] if indexed else []
        tree = {"part_length": part_length, "top_levels": keys.bit_length() - 1}
        parts = ceil_div(count, part_length)
        self.launches.append(launch("tree_search", parts, keys * self._key_bytes, **tree))


class _PartitionedSearch(_TreeSearch):
    """Partitions the queries, so that each searches a part of the slice that is in shared memory.

    If a sample shows that the tree search would be faster, that runs instead.
    """

    def __init__(
        self, props: DeviceProps, params: Search, seq: Spec, queries: Spec, sorter: Spec | None
    ) -> None:
        super().__init__(props, params, seq, queries, sorter)
        (_, length, count), key_bytes, arena = slice_sizes(seq, queries), self._key_bytes, Arena()
        arena.take(self.workspace_bytes)
        threads, thread_bytes, resident = tuning.PARTITION_SHAPE
        room = props.shared_bytes // resident - STATIC_BYTES - BUCKET_SLOTS * key_bytes
        room = min(prev_power_of_2(room), tuning.MAX_TREE_BYTES)
        items = max(min(thread_bytes, prev_power_of_2(room // threads)) // key_bytes, 1)
        tile = threads * items

        def bits_for(buckets: int) -> int:
            return (ceil_div(length, buckets) - 1).bit_length()

        levels = sym_min(bits_for(tuning.MIN_BUCKETS), (room // key_bytes).bit_length() - 1)
        bits = sym_max(levels, bits_for(min(tuning.MAX_BUCKETS, BUCKET_SLOTS)))
        self._buckets = buckets = Buckets(
            props, arena, resident, count, ceil_div(length, 1 << bits), tile, 1 << levels
        )
        offsets = buckets.offsets | {"places": arena.take(2 * count)}
        if key_bytes > params.index_dtype.size:
            offsets["spare_keys"] = arena.take(count * key_bytes)
        self.name, self.workspace_bytes = f"partition+{self.name}", arena.size

        sizes = self._sizes | buckets.sizes | {"bucket_bits": bits, "top_levels": levels}
        block = {"threads": threads, "items": items, "resident_blocks": resident}
        settings = self._settings(batch=tuning.BUCKET_BATCH, **block)

        def launch(name: str, blocks: int, shared_keys: int) -> Launch:
            kernel = Kernel(_PARTITIONED, name, settings)
            return Launch(kernel, blocks, sizes, offsets, shared_keys * key_bytes + STAGING_SLACK)

        self._partitioned = [
            launch("partition_queries", buckets.tile_blocks, BUCKET_SLOTS + tile),
            launch("search_buckets", buckets.task_blocks, 1 << levels),
            launch("restore_order", sym_min(buckets.tiles, 2 * buckets.task_blocks), tile),
        ]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(self.operands, operands, strict=True))
        args["partitioned"] = workspace + self._buckets.offsets["partitioned"]
        self._buckets.clear(queue, workspace)
        for launch in (*self._partitioned, *self.launches):
            queue.launch(launch, workspace, args)
