"""The launches that sort the slices of a partition, or select from them. See `args.cuh`."""

from typing import Any

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, DType
from shoal._core.sizes import ceil_div
from shoal._ops.grouping import cuda as grouping
from shoal._ops.grouping.cuda.partition import PartitionedSequence
from shoal._ops.indexing.cuda import transpose
from shoal._ops.segment.op import width_of
from shoal._ops.segment_sort.cuda import tuning
from shoal._ops.segment_sort.op import has_row_results
from shoal._ops.sort import cuda as sort
from shoal._ops.sort.cuda.slices import DIGITS, RANKER_BYTES, blocks_per_sm, payload_dtype
from shoal._runtime.cuda.module import STAGING_SLACK, Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch, Queue
from shoal._runtime.symbols import sym_max, sym_min

HEADERS = *grouping.HEADERS, *sort.HEADERS
_GATHER = Module(__file__, "gather_columns.cuh", transpose.HEADERS)
_SHORT = Module(__file__, "short_segments.cuh", HEADERS)
_LONG_SORT = Module(__file__, "long_sort.cuh", HEADERS)
_LONG_TOPK = Module(__file__, "long_topk.cuh", HEADERS)
_LONG_QUANTILES = Module(__file__, "long_quantiles.cuh", HEADERS)

# Upper bounds on the sizes of structs, and on a kernel's static shared memory.
_LIST_SIZES_BYTES, _SLICE_BYTES, _TILE_BYTES, _STATE_HEADER_BYTES = 64, 32, 48, 48
_STATIC_BYTES = 4096
_SHORT_STATIC_BYTES_PER_ROW = 4

Fields = dict[str, Any]


class OrderSlices(PartitionedSequence):
    """The base of the algorithms that order segments. A subclass adds one of the two stages."""

    def __init__(self, props: DeviceProps, params: Any, data: Spec, ids: Spec) -> None:
        self._num_rows, self._width = num_rows, width = data.shape[0], width_of(data)
        renumbers = has_row_results(params)
        super().__init__(props, params.order, ids, num_rows, params.num_segments, renumbers)
        self._props, self.accumulator = props, data.dtype
        self._dtype, self._count = data.dtype, num_rows * width
        self._fields: Fields = {"width": width, "descending": getattr(params, "descending", False)}
        self._offsets: dict[str, int] = {}
        self._stages: list[Launch] = []
        self._gather = None
        if num_rows and (width > 1 or params.order != "offsets"):
            self._offsets["gathered"] = self._arena.take(data.nbytes)
            settings = transpose.transpose_settings(data.dtype, index=self._index)
            grid = transpose.transpose_grid(1, num_rows, width)
            target = {"target": self._offsets["gathered"]}
            self._gather = Launch(Kernel(_GATHER, "gather_columns", settings), *grid, target)

    def _order_slices(
        self, queue: Queue, workspace: int, data: int, ids: int, outputs: dict[str, int]
    ) -> dict[str, int]:
        """Run the stage that was added. Return the fields of `PartitionArgs`."""
        if "list_sizes" in self._offsets:  # Between kernels, it would prevent a dependent launch.
            queue.clear(workspace + self._offsets["list_sizes"], _LIST_SIZES_BYTES)
        partition = self._partition(queue, workspace, ids)
        if self._gather:
            order = {name: partition.get(name, 0) for name in ("order", "is_unsorted")}
            queue.launch(self._gather, workspace, {"source": data, **order})
        for launch in self._stages:
            args = {"data": data, **partition, **outputs}
            if "sweep_values" in launch.kernel.module.fields and "values" in outputs:
                args["sweep_values"] = outputs["values"]
            queue.launch(launch, workspace, args)
        return partition

    def _kernel_settings(self, **others: Any) -> Settings:
        """Return the settings of a kernel that includes `args.cuh`."""
        defaults = {"value": self._dtype, "result": self._dtype, "weight": FLOAT32}
        settings: Fields = self._settings | defaults | others
        return Settings(**settings)

    def _add_sort(self, out_index: DType, writes_values: bool) -> None:
        """Add the launches that write `values` and `indices`, both of shape `[width, N]`."""
        props, threads, size = self._props, tuning.SORT_THREADS, self._dtype.size
        payload = payload_dtype(self._num_rows)
        room = (props.shared_bytes - _STATIC_BYTES) // (threads * (size + payload.size))
        items = min(tuning.SORT_ITEMS, room)
        state_bytes = size * DIGITS * self._index.size + _STATE_HEADER_BYTES
        medium, tiles = self._add_short(threads * items, state_bytes, 0, False, out_index=out_index)
        self.name += "network+block_radix+onesweep"
        if not medium:
            return

        medium_bytes = threads * (items * size + max(4 * items, RANKER_BYTES)) + STAGING_SLACK
        registers = 2 * items + tuning.MEDIUM_SPARE_REGISTERS
        occupancy = blocks_per_sm(props, threads, registers, medium_bytes)
        sweep_bytes = threads * max(items * (size + payload.size), RANKER_BYTES)
        registers = items * (1 + max(size, payload.size) // 4) + tuning.SWEEP_SPARE_REGISTERS
        sweep_occupancy = blocks_per_sm(props, threads, registers, sweep_bytes + _STATIC_BYTES)
        settings = self._kernel_settings(
            out_index=out_index,
            id=self._index,
            payload=payload,
            threads=threads,
            items=items,
            blocks_per_sm=occupancy,
            sweep_blocks_per_sm=sweep_occupancy,
            sorts_ids=False,
            fused=False,
            writes_runs=False,
            writes_indices=True,
        )
        kernel = Kernel(_LONG_SORT, "sort_medium", settings)
        self._add_resident(kernel, medium, occupancy, {}, medium_bytes)
        if tiles:
            sizes = {"spare_values": size, "spare_payloads": payload.size}
            sizes |= {} if writes_values else {"sweep_values": size}
            buffers = {name: self._count * each for name, each in sizes.items()}
            buffers["status"] = tiles * 2 * DIGITS * self._index.size
            kernel = kernel._replace(name="sort_long")
            self._add_resident(kernel, tiles, sweep_occupancy, buffers, sweep_bytes)

    def _add_select(self, k: int, quantiles: bool, **dtypes: DType) -> None:
        """Add the launches that write the first `k` of each slice, or `k` quantiles."""
        threads, key_bytes, index = tuning.SELECT_THREADS, max(self._dtype.size, 4), self._index
        items = tuning.SELECT_KEY_REGISTERS * 4 // key_bytes
        rank_bytes = DIGITS * index.size + _STATE_HEADER_BYTES
        state_bytes = _STATE_HEADER_BYTES + 2 * k * rank_bytes if quantiles else 0
        self._fields["k"] = k
        medium, tiles = self._add_short(threads * items, state_bytes, k, quantiles, **dtypes)
        self.name += "network+radix_select"
        if not medium:
            return

        registers = tuning.SELECT_KEY_REGISTERS + tuning.SELECT_SPARE_REGISTERS
        occupancy = blocks_per_sm(self._props, threads, registers, _STATIC_BYTES)
        settings = self._kernel_settings(
            **dtypes, id=index, threads=threads, items=items, blocks_per_sm=occupancy
        )
        if quantiles:
            kernel = Kernel(_LONG_QUANTILES, "select_quantiles", settings)
            buffers = {"tile_counts": tiles * 2 * k * DIGITS * 2}
        else:
            kernel, candidates = Kernel(_LONG_TOPK, "select_top", settings), 2 * tiles * k
            buffers = {"candidate_keys": candidates * key_bytes}
            buffers["candidate_indices"] = candidates * index.size
        self._add_resident(kernel, medium, occupancy, buffers)

    def _add_short(
        self, tile_length: int, state_bytes: int, results: int, quantiles: bool, **dtypes: DType
    ) -> tuple[int, int]:
        """Add the launch that finishes the short slices, and reserve the lists of the others.

        A selection has this many `results` for each slice, and a sort has 0.
        Return upper bounds on the numbers of medium slices and of tiles.
        """
        props, threads, short = self._props, tuning.SHORT_THREADS, tuning.SHORT_LENGTH
        (min_path, max_path), size = tuning.PATH_LENGTHS, self._dtype.size
        max_path = min(max_path, tile_length)  # Only the last slice of a block may be long.
        medium = self._count // short if self._num_rows > short else 0
        long_slices = self._count // tile_length if self._num_rows > tile_length else 0
        self._fields |= {"tile_length": tile_length, "state_words": state_bytes // 4}
        if medium:
            lists = {"list_sizes": _LIST_SIZES_BYTES, "medium_slices": medium * _SLICE_BYTES}
            lists |= {"tiles": 2 * long_slices * _TILE_BYTES, "states": long_slices * state_bytes}
            self._offsets |= {name: self._arena.take(each) for name, each in lists.items()}

        shared_bytes = (max_path + short) * size + STAGING_SLACK
        total_bytes = shared_bytes + (max_path + short) * _SHORT_STATIC_BYTES_PER_ROW
        settings = self._kernel_settings(
            **dtypes,
            top_k=bool(results) and not quantiles,
            quantiles=quantiles,
            threads=threads,
            blocks_per_sm=blocks_per_sm(props, threads, tuning.SHORT_REGISTERS, total_bytes),
            short_length=short,
            path_length=max_path,
        )
        cost = 1 + results // tuning.RESULTS_PER_ROW
        path = self._num_rows + self._num_segments * cost
        spread = path * self._width // (tuning.SHORT_BLOCKS_PER_SM * props.multiprocessors)
        path_length = sym_min(sym_max(spread, min_path), max_path)
        columns = sym_max(path_length // path, 1)
        groups = ceil_div(self._width, columns)
        blocks = ceil_div(path, path_length) * groups
        fields = self._fields | {"path_length": path_length, "segment_cost": cost}
        fields |= {"block_columns": columns, "column_groups": groups}
        kernel = Kernel(_SHORT, "sort_short", settings)
        self._stages.append(Launch(kernel, blocks, fields, self._offsets, shared_bytes))
        return medium, 2 * long_slices

    def _add_resident(
        self, kernel: Kernel, tasks: int, occupancy: int, buffers: Fields, shared_bytes: int = 0
    ) -> None:
        """Add a launch whose blocks loop over at most `tasks`. `buffers` holds sizes in bytes."""
        offsets = self._offsets | {name: self._arena.take(size) for name, size in buffers.items()}
        blocks = sym_min(tasks, occupancy * self._props.multiprocessors)
        self._stages.append(Launch(kernel, blocks, self._fields, offsets, shared_bytes))
