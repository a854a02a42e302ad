"""The GPU's algorithms for the indexing primitives. Each takes one launch."""

from math import prod

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import bits_dtype, counter_dtype
from shoal._core.sizes import ceil_div
from shoal._ops.indexing import op
from shoal._ops.indexing.cuda.transpose import transpose_launch
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue
from shoal._runtime.symbols import gcd

_TAKE_PUT = Module(__file__, "take_put.cuh")
_CHECK_BOUNDS = Module(__file__, "check_bounds.cuh")

_ITEMS = 4  # per thread. More keep more loads in flight, but leave a small problem fewer blocks.
_VECTOR_BYTES = 16


@op.CHECK_BOUNDS.register("cuda")
class CheckedCopy(KernelSequence):
    name, operands = "check", ("indices", "copy")

    def __init__(self, props: DeviceProps, params: op.CheckBounds, indices: Spec) -> None:
        self.accumulator, count = params.dtype, prod(indices.shape)
        settings = Settings(index=indices.dtype, narrow=params.dtype, items=_ITEMS)
        kernel = Kernel(_CHECK_BOUNDS, "copy_checked", settings)
        sorted_length = params.sorted_length(indices.shape)
        sizes = {"count": count, "end": params.end, "sorted_length": sorted_length}
        self.launches = [Launch(kernel, ceil_div(count, settings.threads * _ITEMS), sizes)]


@op.TAKE.register("cuda")
@op.PUT.register("cuda")
class TakeOrPut(KernelSequence):
    operands = "source", "indices", "target"

    def __init__(
        self, props: DeviceProps, params: op.Take | op.Put, source: Spec, indices: Spec
    ) -> None:
        put = params if isinstance(params, op.Put) else None
        self.name, self.accumulator = "place" if put else "take", source.dtype
        batch, length, width = op.indexed_shape(params, source, indices)
        k, size = indices.shape[-1], source.dtype.size
        self._cleared_bytes = batch * length * width * size if put and not put.is_permutation else 0
        vector = gcd(width, _VECTOR_BYTES // size)
        width //= vector
        count = batch * k * width
        settings = Settings(
            value=bits_dtype(source.dtype),
            given_index=indices.dtype,
            index=counter_dtype(count),
            is_put=put is not None,
            items=_ITEMS,
            vector=vector,
        )
        kernel = Kernel(_TAKE_PUT, "take_or_put", settings)
        blocks = ceil_div(count, settings.threads * _ITEMS)
        sizes = {"count": count, "k": k, "width": width, "length": length}
        sizes["fill"] = params.fill if isinstance(params, op.Take) else 0
        self.launches = [Launch(kernel, blocks, sizes)] if blocks else []

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._cleared_bytes:
            queue.clear(operands[-1], self._cleared_bytes)
        super().run(queue, workspace, *operands)


@op.TRANSPOSE.register("cuda")
class TiledTranspose(KernelSequence):
    name, operands = "tiles", ("source", "target")

    def __init__(self, props: DeviceProps, params: op.Transpose, x: Spec) -> None:
        self.accumulator = x.dtype
        self.launches = [transpose_launch(x.dtype, *map(prod, params.split(x.shape)))]
