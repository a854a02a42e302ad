"""Chooses among the GPU's algorithms for a search, and launches `lookup.cuh`."""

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

_MODULE = Module(__file__, "lookup.cuh")


class _Settings(NamedTuple):
    entry: DType
    query: DType
    common: DType
    sorter: DType
    position: DType
    index_: DType
    sorted: bool
    right: bool
    rounds: bool
    fan: int
    indexed: bool
    threads: int
    items: int
    resident_blocks: int


@SEARCH.register("cuda")
def search(
    props: DeviceProps, params: Search, table: Spec, queries: Spec, sorter: Spec | None
) -> Iterator[Algorithm]:
    rows, length, count = slice_sizes(table, queries)
    many = rows * count >= tuning.LEAST_QUERIES and count >= tuning.LEAST_ROW_QUERIES
    if many and 0 < length <= count * tuning.MOST_ENTRIES_PER_QUERY:
        yield _Descent(props, params, table, queries, sorter)
    yield _Bisection(params, table, queries, sorter)


class _Bisection(Algorithm):
    name = "bisection"

    def __init__(self, params: Search, table: Spec, queries: Spec, sorter: Spec | None) -> None:
        rows, length, count = slice_sizes(table, queries)
        common, rounds = comparison_dtype(table.dtype, queries.dtype)
        self.accumulator = common
        types = table.dtype, queries.dtype, common, sorter.dtype if sorter else INT32
        self._key_bytes = opmath_dtype(common).size
        self._settings = _Settings(
            *(*types, params.index_dtype, counter_dtype(length), sorter is not None, params.right),
            *(rounds, tuning.NODE_BYTES // self._key_bytes, False, *tuning.BISECTING_SHAPE),
        )
        self._sizes = {"length": length, "count": count, "rows": rows}
        kernel = Kernel(_MODULE, "bisect_queries", self._settings)
        self._launches = [
            Launch(kernel, ceil_div(rows * count, kernel.settings.threads), self._sizes)
        ]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, queries, sorter, output = operands
        args = {"table": table, "queries": queries, "sorter": sorter, "output": output}
        for launch in self._launches:
            queue.launch(launch, workspace, args)


class _Descent(_Bisection):
    def __init__(
        self, props: DeviceProps, params: Search, table: Spec, queries: Spec, sorter: Spec | None
    ) -> None:
        super().__init__(params, table, queries, sorter)
        (rows, length, count), fan = slice_sizes(table, queries), self._settings.fan
        # A block's tree has no more keys than the block has queries.
        share = ceil_div(count, ceil_div(props.multiprocessors, rows))
        room = min(tuning.MOST_TREE_BYTES, prev_power_of_2(props.shared_bytes))
        sizes = [length]
        while sizes[-1] > min(room // self._key_bytes, next_power_of_2(share)):
            sizes.append(ceil_div(sizes[-1], fan))
        starts = [0, *accumulate((round_up(size, fan) for size in sizes[1:]), initial=0)]
        indexed, keys = len(sizes) > 1, next_power_of_2(sizes[-1])
        self.name = "shared_tree" + "+index" * indexed
        self.workspace_bytes = rows * starts[-1] * self._key_bytes

        large = indexed or keys * self._key_bytes > tuning.LARGE_TREE_BYTES
        threads, items, resident = tuning.LARGE_SHAPE if large else tuning.SMALL_SHAPE
        settings = self._settings._replace(
            indexed=indexed, threads=threads, items=items, resident_blocks=resident
        )
        wave = props.multiprocessors * resident
        repaying = max(keys * tuning.QUERIES_PER_KEY, threads * items * tuning.LEAST_BATCHES)
        parts = max(max(rows * count // repaying // wave, 1) * wave // rows, 1)
        part_length = round_up(ceil_div(count, parts), threads * items)
        fields: dict[str, Any] = {
            **self._sizes,
            "sizes": sizes,
            "starts": starts,
            "levels": len(sizes) - 1,
        }

        def launch(name: str, parts: int, shared_bytes: int = 0, **more: int) -> Launch:
            kernel = Kernel(_MODULE, name, settings)
            return Launch(
                kernel, rows * parts, fields | more | {"parts": parts}, {"index": 0}, shared_bytes
            )

        self._launches = [launch("build_index", ceil_div(starts[-1], threads))] if indexed else []
        tree = {"part_length": part_length, "top_levels": keys.bit_length() - 1}
        self._launches.append(
            launch("descend", ceil_div(count, part_length), keys * self._key_bytes, **tree)
        )
