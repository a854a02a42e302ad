"""The GPU's algorithms for sorting, ranking and selection inside segments."""

from typing import Any, get_args

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, counter_dtype, opmath_dtype
from shoal._core.sizes import ceil_div
from shoal._ops.indexing.cuda.transpose import transpose_launch
from shoal._ops.segment_sort import op
from shoal._ops.segment_sort.cuda import tuning
from shoal._ops.segment_sort.cuda.elements import MoveElements
from shoal._ops.segment_sort.cuda.stages import HEADERS, Fields, OrderSlices
from shoal._ops.segment_sort.quantiles import METHODS
from shoal._ops.unique.cuda import unique
from shoal._ops.unique.op import Unique
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_FROM_SORTED = Module(__file__, "from_sorted.cuh", HEADERS)
_QUANTILES_PER_LAUNCH = 8  # the length of `q` in `args.cuh`


@op.SEGMENT_SORT.register("cuda")
class SortSegments(OrderSlices):
    """Several columns are sorted in the workspace, and then transposed into the outputs."""

    def __init__(self, props: DeviceProps, params: op.SegmentSort, data: Spec, ids: Spec) -> None:
        super().__init__(props, params, data, ids)
        self._add_sort(params.index_dtype, params.values)
        dtypes = {"values": data.dtype} if params.values else {}
        self._outputs = dtypes | {"indices": params.index_dtype}
        self._transposes: dict[str, tuple[int, Launch]] = {}
        for name, dtype in self._outputs.items() if self._width > 1 else ():
            launch = transpose_launch(dtype, 1, self._width, self._num_rows)
            self._transposes[name] = self._arena.take(self._count * dtype.size), launch
        self.workspace_bytes = self._arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, *addresses = operands
        outputs = dict(zip(self._outputs, addresses, strict=True))
        staged = {name: workspace + offset for name, (offset, _) in self._transposes.items()}
        self._order_slices(queue, workspace, data, ids, outputs | staged)
        for name, (_, launch) in self._transposes.items():
            queue.launch(launch, workspace, {"source": staged[name], "target": outputs[name]})


class SelectFromSegments(OrderSlices):
    """A top-k or quantiles, by radix select."""

    def __init__(self, props: DeviceProps, params: Any, data: Spec, ids: Spec) -> None:
        super().__init__(props, params, data, ids)
        (fields,), dtypes = _selections(params), _result_dtypes(params, data)
        self._fields |= fields
        self._add_select(fields["k"], "q" in fields, **dtypes)
        self.workspace_bytes = self._arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, *outputs = operands
        self._order_slices(queue, workspace, data, ids, _named_results(outputs))


class _SortFirst(OrderSlices):
    """The base of algorithms that sort into the workspace, and then run `from_sorted.cuh`."""

    def __init__(self, props: DeviceProps, params: Any, data: Spec, ids: Spec) -> None:
        super().__init__(props, params, data, ids)
        self._add_sort(self._index, writes_values=True)
        self._sorted_values = self._arena.take(data.nbytes)
        self._sorted_rows = self._arena.take(self._count * self._index.size)

    def _reader(self, name: str, **settings: Any) -> Kernel:
        settings = {"run_index": counter_dtype(self._count), "quantiles": False} | settings
        return Kernel(_FROM_SORTED, name, self._kernel_settings(**settings))

    def _sort_slices(self, queue: Queue, workspace: int, data: int, ids: int) -> dict[str, int]:
        """Sort, and return the fields that `from_sorted.cuh` needs to read the result."""
        values, rows = workspace + self._sorted_values, workspace + self._sorted_rows
        outputs = {"values": values, "indices": rows}
        partition = self._order_slices(queue, workspace, data, ids, outputs)
        return partition | {"sorted": values, "sorted_rows": rows, "width": self._width}


class TakeFromSorted(_SortFirst):
    """A large top-k, or many quantiles."""

    def __init__(self, props: DeviceProps, params: Any, data: Spec, ids: Spec) -> None:
        super().__init__(props, params, data, ids)
        dtypes, quantiles = _result_dtypes(params, data), isinstance(params, op.SegmentQuantile)
        kernel = self._reader("take_results", quantiles=quantiles, **dtypes)
        slices, threads = params.num_segments * self._width, kernel.settings.threads
        self.launches = [
            Launch(kernel, ceil_div(slices * fields["k"], threads), fields)
            for fields in _selections(params)
        ]
        outputs = ("result", "out_index", "out_index", "weight")
        self._steps = [_QUANTILES_PER_LAUNCH * slices * dtypes[name].size for name in outputs]
        self.name, self.workspace_bytes = f"{self.name}+take", self._arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, *outputs = operands
        args = self._sort_slices(queue, workspace, data, ids)
        for launch in self.launches:
            queue.launch(launch, workspace, args | _named_results(outputs))
            outputs = [output + step for output, step in zip(outputs, self._steps, strict=False)]


@op.SEGMENT_TOPK.register("cuda")
def topk(props: DeviceProps, params: op.SegmentTopK, *specs: Spec) -> Algorithm:
    selects = params.k <= tuning.MAX_SELECTED_K
    return (SelectFromSegments if selects else TakeFromSorted)(props, params, *specs)


@op.SEGMENT_QUANTILE.register("cuda")
def quantiles(props: DeviceProps, params: op.SegmentQuantile, *specs: Spec) -> Algorithm:
    selects = len(params.q) <= tuning.MAX_SELECTED_QUANTILES
    return (SelectFromSegments if selects else TakeFromSorted)(props, params, *specs)


def _selections(params: op.SegmentTopK | op.SegmentQuantile) -> list[Fields]:
    """Return the fields of `OrderArgs` that say what to select, for each launch that it takes."""
    if isinstance(params, op.SegmentTopK):
        return [{"k": params.k, "fill": params.fill}]
    names, step = ("count_shift", "position_shift", "rounding"), _QUANTILES_PER_LAUNCH
    method = dict(zip(names, METHODS[params.method].words, strict=True), fill=params.fill)
    method["skip_nan"] = params.skip_nan
    parts = (params.q[start : start + step] for start in range(0, len(params.q), step))
    return [method | {"q": q, "k": len(q)} for q in parts]


def _result_dtypes(params: op.SegmentTopK | op.SegmentQuantile, data: Spec) -> Fields:
    if isinstance(params, op.SegmentTopK):
        return {"result": data.dtype, "out_index": params.index_dtype, "weight": FLOAT32}
    index = params.index_dtype or counter_dtype(data.shape[0])
    return {"result": params.dtype, "out_index": index, "weight": opmath_dtype(params.dtype)}


def _named_results(outputs: list[int]) -> dict[str, int]:
    return dict(zip(("values", "indices", "upper_indices", "weights"), outputs, strict=False))


@op.SEGMENT_RANK.register("cuda")
class RankSegments(_SortFirst):
    """Dense ranks count the runs of equal values, which `unique_consecutive` numbers."""

    def __init__(self, props: DeviceProps, params: op.SegmentRank, data: Spec, ids: Spec) -> None:
        super().__init__(props, params, data, ids)
        self._runs, offsets = None, {}
        if params.method == "dense":
            index = counter_dtype(self._count)
            runs = Unique(True, False, 0, index, inverse=True, padded=False)
            self._runs = next(unique(props, runs, data))
            sizes = index.size, self._count * index.size, self._runs.workspace_bytes
            self._run_buffers = [self._arena.take(size) for size in sizes]
            offsets["runs"] = self._run_buffers[1]
        kernel = self._reader("write_ranks", result=params.dtype, out_index=self._index)
        positions, method = (
            tuning.RANK_BLOCK_POSITIONS,
            get_args(op.RankMethod).index(params.method),
        )
        fields = {"block_positions": positions, "rank_method": method}
        self._write = Launch(
            kernel, ceil_div(self._num_rows, positions) * self._width, fields, offsets
        )
        self.name, self.workspace_bytes = f"{self.name}+rank", self._arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, ranks = operands
        args = self._sort_slices(queue, workspace, data, ids)
        if self._runs:
            counter, runs, spare = (workspace + offset for offset in self._run_buffers)
            self._runs.run(queue, spare, args["sorted"], 0, counter, runs)
        queue.launch(self._write, workspace, args | {"values": ranks})


op.TAKE_ELEMENTS.register("cuda")(MoveElements)
op.PUT_ELEMENTS.register("cuda")(MoveElements)
