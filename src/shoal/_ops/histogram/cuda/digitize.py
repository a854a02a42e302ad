"""The GPU's `Digitize`: a search of the bins in increasing order, mirrored if they decrease."""

from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.histogram.cuda import tuning
from shoal._ops.histogram.op import DIGITIZE, Digitize
from shoal._ops.search.op import SEARCH
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch, Queue
from shoal._runtime.symbols import sym_min

_MODULE = Module(__file__, "digitize.cuh")


@DIGITIZE.register("cuda")
def digitize(props: DeviceProps, params: Digitize, x: Spec, bins: Spec) -> Iterator[Algorithm]:
    for search in SEARCH.candidates(props, params.search, (bins, x, None)):
        yield SearchMonotonic(props, params, x, bins, search)


class SearchMonotonic(Algorithm):
    def __init__(
        self, props: DeviceProps, params: Digitize, x: Spec, bins: Spec, search: Algorithm
    ) -> None:
        self.name, self.accumulator, self._search = search.name, params.index_dtype, search
        arena, (self._length,), count = Arena(), bins.shape, prod(x.shape)
        arena.take(search.workspace_bytes)
        self._increasing = arena.take(bins.nbytes)
        self.workspace_bytes = arena.size
        settings = Settings(edge=bins.dtype, position=params.index_dtype)

        def launch(name: str, threads: int) -> Launch:
            kernel, blocks = Kernel(_MODULE, name, settings), ceil_div(threads, settings.threads)
            sizes = {"length": self._length, "count": count}
            return Launch(kernel, blocks, sizes, {"increasing": self._increasing})

        self._copy = launch("copy_increasing", self._length)
        resident = props.multiprocessors * tuning.RESIDENT_THREADS
        self._mirror = launch("mirror_indices", sym_min(count, resident))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        x, bins, indices = operands
        if self._length:
            queue.launch(self._copy, workspace, {"bins": bins})
        self._search.run(queue, workspace, workspace + self._increasing, x, 0, indices)
        if self._length > 1:
            queue.launch(self._mirror, workspace, {"bins": bins, "indices": indices})
