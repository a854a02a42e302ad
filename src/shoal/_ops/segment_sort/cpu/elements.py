"""The CPU's algorithms for the derivatives of sorts and selections inside segments."""

from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import bits_dtype, opmath_dtype
from shoal._ops.segment_sort import op
from shoal._ops.segment_sort.cpu.kernels import elements
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue

# An entry often misses the cache, and takes about as long as moving this many bytes.
_TRAFFIC_PER_ENTRY = 32


class TakeElements(Algorithm):
    name = "take_elements"

    def __init__(
        self,
        props: DeviceProps,
        params: op.TakeElements,
        data: Spec,
        indices: Spec,
        upper: Spec | None,
        weights: Spec | None,
    ) -> None:
        self.accumulator, self._entries = data.dtype, prod(indices.shape)
        self._scalars = data.shape[0], prod(data.shape[1:]), params.fill
        if weights is None:
            self._kernel = Kernel(
                elements.copy_elements, bits_dtype(data.dtype), indices.dtype, False
            )
        else:
            self._kernel = Kernel(elements.take_weighted, data.dtype, indices.dtype, weights.dtype)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, *selection, taken = operands
        arguments = data, taken, *selection, *self._scalars
        queue.parallel(self._kernel, self._entries, self._entries * _TRAFFIC_PER_ENTRY, *arguments)


class PutElements(Algorithm):
    name = "put_elements"

    def __init__(
        self,
        props: DeviceProps,
        params: op.PutElements,
        taken: Spec,
        indices: Spec,
        upper: Spec | None,
        weights: Spec | None,
    ) -> None:
        self.accumulator = value = taken.dtype
        self._sizes = params.num_rows, prod(taken.shape[params.leading_axes :])
        self._cleared_bytes = 0 if params.is_permutation else prod(self._sizes) * value.size
        self._traffic = prod(taken.shape) * _TRAFFIC_PER_ENTRY
        layer_axes = 0 if weights is None else params.leading_axes - 1
        self._layers = prod(taken.shape[:layer_axes]), prod(taken.shape[layer_axes:])
        self._is_weighted = weights is not None
        if weights is None:
            self._kernel = Kernel(elements.copy_elements, bits_dtype(value), indices.dtype, True)
        else:
            self._kernel = Kernel(elements.put_weighted, value, indices.dtype, weights.dtype)
            self.accumulator = opmath_dtype(value)
        self._has_sums = self.accumulator is not value
        self.workspace_bytes = self._has_sums * prod(self._sizes) * self.accumulator.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        *inputs, data = operands
        queue.clear(data, self._cleared_bytes)
        if self._has_sums:
            queue.clear(workspace, self.workspace_bytes)
        sums = (workspace if self._has_sums else data, *self._layers) if self._is_weighted else ()
        arguments = data, *inputs, *self._sizes, 0, *sums
        queue.parallel(self._kernel, self._layers[1], self._traffic, *arguments)
