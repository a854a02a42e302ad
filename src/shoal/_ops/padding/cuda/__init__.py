"""The GPU's algorithms that pad and unpad. Each takes one launch, given offsets."""

from math import prod

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import bits_dtype, counter_dtype
from shoal._core.sizes import ceil_div
from shoal._ops.grouping.cuda import HEADERS, row_tile_blocks
from shoal._ops.grouping.cuda.partition import PartitionedSequence
from shoal._ops.padding.op import PAD, UNPAD, Pad, Unpad
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch
from shoal._runtime.symbols import gcd

_PAD = Module(__file__, "pad.cuh", headers=HEADERS)
_UNPAD = Module(__file__, "unpad.cuh", headers=HEADERS)

_THREADS = 256
_MAX_UNIT_BYTES = 16
# What a thread copies. More keeps more loads in flight, but takes registers and shared memory.
_BYTES_PER_THREAD = 64
_MAX_ITEMS = 8
_MAX_UNIT_WIDTH_ITEMS = 16  # rows of one unit need no registers for their columns


class _CopyRows(PartitionedSequence):
    operands = "source", "ids", "target", "mask"

    def __init__(
        self,
        props: DeviceProps,
        params: Pad | Unpad,
        ids: Spec,
        rows: Spec,
        num_segments: int,
        max_length: int,
    ) -> None:
        num_rows, columns, dtype = rows.shape[0], prod(rows.shape[1:]), rows.dtype
        super().__init__(props, params.order, ids, num_rows, num_segments)
        self.accumulator, self.workspace_bytes = dtype, self._arena.size
        vector = int(gcd(columns, _MAX_UNIT_BYTES // dtype.size))
        width, num_slots = columns // vector, num_segments * max_length
        unit_width = width <= 1
        most = _MAX_UNIT_WIDTH_ITEMS if unit_width else _MAX_ITEMS
        settings = Settings(
            **self._settings,
            threads=_THREADS,
            value=bits_dtype(dtype),
            slot=counter_dtype(num_rows, num_segments, max_length, num_slots, width),
            vector=vector,
            unit_width=unit_width,
            items=min(_BYTES_PER_THREAD // (vector * dtype.size), most),
        )
        if isinstance(params, Pad):
            kernel, units = Kernel(_PAD, "pad_rows", settings), 1 if unit_width else width
            blocks = ceil_div(num_slots * units, settings.threads * settings.items)
        else:
            kernel = Kernel(_UNPAD, "unpad_rows", settings)
            blocks = row_tile_blocks(settings, num_rows * width, num_segments)
        self.name += kernel.name
        sizes = {"max_length": max_length, "width": width, "fill": params.fill}
        self.launches = [Launch(kernel, blocks, sizes)]


@PAD.register("cuda")
def pad(props: DeviceProps, params: Pad, data: Spec, ids: Spec) -> _CopyRows:
    return _CopyRows(props, params, ids, data, params.num_segments, params.max_length)


@UNPAD.register("cuda")
def unpad(props: DeviceProps, params: Unpad, padded: Spec, ids: Spec) -> _CopyRows:
    (rows,) = UNPAD.infer(params, padded, ids)
    return _CopyRows(props, params, ids, rows, *padded.shape[:2])
