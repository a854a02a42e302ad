"""The GPU's algorithm for `Lookups`."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64
from shoal._core.sizes import ceil_div
from shoal._ops.lookups.op import LOOKUPS, Lookups
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch
from shoal._runtime.symbols import sym_min

_MODULE = Module(__file__, "lookups.cuh")


@LOOKUPS.register("cuda")
class MarkLookups(KernelSequence):
    name, operands = "mark_lookups", ("ids", "row_indices", "segments", "indices")

    def __init__(self, props: DeviceProps, params: Lookups, ids: Spec, row_indices: Spec) -> None:
        settings, count = Settings(id=ids.dtype, row=row_indices.dtype), row_indices.shape[-1]
        self.accumulator, self.workspace_bytes = INT64, settings.threads * INT64.size
        # A block reads the samples of all blocks, one in each thread.
        blocks = sym_min(ceil_div(count, settings.threads), settings.threads)
        sizes = {"count": count, **params._asdict()}
        self.launches = [
            Launch(Kernel(_MODULE, name, settings), blocks, sizes, {"samples": 0})
            for name in ("mark_lookups", "borrow_indices")
        ]
