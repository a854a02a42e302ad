"""Launches `products.cuh`: the derivatives of products."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT32, DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div, round_up
from shoal._ops.grouping.cuda.algorithms import FallbackSort, FromOffsets, grouping_of
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS
from shoal._ops.segment.op import ExclusiveProduct, width_of
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "products.cuh", headers=HEADERS)
_OPERANDS = ("data", "ids", "scale", "first", "second", "output")


class _Settings(NamedTuple):
    value: DType
    id: DType
    index_: DType
    permuted: bool
    tangents: int
    threads: int
    batch_rows: int
    longest_strip: int


class StripCofactors(Algorithm):
    accumulator = FLOAT64

    def __init__(
        self, props: DeviceProps, params: ExclusiveProduct, data: Spec, ids: Spec, tangents: int
    ) -> None:
        rows, segments, width = data.shape[0], params.num_segments, width_of(data)
        index, arena = counter_dtype(rows, segments), Arena()
        self._grouping = grouping_of(props, arena, params.order, ids, segments)
        if params.order == "offsets":
            self._grouping = FromOffsets(arena, rows, ids)
        self.name = self._grouping.prefix + "cofactors"
        shortest, longest = tuning.COFACTOR_STRIP_ROWS
        settings = _Settings(
            value=data.dtype,
            id=self._grouping.id_dtype,
            index_=index,
            permuted=self._grouping.permuted,
            tangents=tangents,
            threads=tuning.THREADS,
            batch_rows=tuning.COFACTOR_BATCH_ROWS,
            longest_strip=longest,
        )

        up, down, checks = [], [], {}
        self._disorder = None
        if params.order == "sorted":
            regrouping, self._disorder = (
                FallbackSort(props, arena, rows, index),
                arena.take(INT32.size),
            )
            checks = {"regrouping": regrouping.offset, "disorder": self._disorder}
            sizes = {"num_rows": rows, "num_segments": segments, "parts": regrouping.parts}
            blocks = regrouping.blocks(tuning.THREADS)
            for name in ("find_disorder", "sort_if_needed"):
                up.append(Launch(Kernel(_MODULE, name, settings), blocks, sizes, checks))
        jet_bytes = FLOAT64.size * (1 + (1 << tangents))
        stage, entries, entry_ids = "rows", 0, 0
        while rows:
            wanted = round_up(ceil_div(rows * width, tuning.COFACTOR_THREADS), settings.batch_rows)
            strip_rows = min(max(wanted, shortest), longest)
            strips = ceil_div(rows, strip_rows)
            sizes = {"num_rows": rows, "num_segments": segments, "width": width}
            sizes |= {"strip_rows": strip_rows, "is_last": strips == 1}
            parts = {"entries": entries, "entry_ids": entry_ids, **checks}
            parts["ends"] = entries = arena.take(2 * strips * width * jet_bytes)
            parts["end_ids"] = entry_ids = arena.take(2 * strips * index.size)
            launch = ceil_div(strips * width, tuning.THREADS), sizes, parts
            if strips > 1:
                up.append(Launch(Kernel(_MODULE, f"{stage}_up", settings), *launch))
            down.append(Launch(Kernel(_MODULE, f"{stage}_down", settings), *launch))
            stage, rows = "entries", 2 * strips if strips > 1 else 0
        self._launches = up + down[::-1]
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(_OPERANDS, operands, strict=True))
        self._grouping.run(queue, workspace, args)
        if self._disorder is not None:
            queue.clear(workspace + self._disorder, INT32.size)
        for launch in self._launches:
            queue.launch(launch, workspace, args)
