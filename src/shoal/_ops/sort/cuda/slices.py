"""The problem that the GPU's sorts solve, the stages that solve it, and their occupancy."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import UINT32, UINT64, DType
from shoal._runtime.cuda.module import Settings
from shoal._runtime.cuda.queue import Launch, Queue

DIGITS = 256  # the values of a radix digit, as in `sort_keys.cuh`
RANKER_BYTES = 64  # the size of `Ranker` in `rank.cuh`, per thread
STATIC_BYTES = 1024  # an upper bound on a single-launch sort's static shared memory
_SM_REGISTERS, _SM_THREADS = 2**16, 1024  # Every supported GPU has at least these.


class Slices(NamedTuple):
    """Contiguous slices to be sorted. Each key carries a payload, which is usually its index."""

    num_slices: int
    length: int
    dtype: DType
    descending: bool
    out_index: DType  # the dtype of the `indices` output, which receives the payloads
    payload: DType
    writes_values: bool = True
    writes_indices: bool = True

    def settings(self, **others: Any) -> Settings:
        """Return the settings that all the kernels have, together with `others`."""
        return Settings(value=self.dtype, payload=self.payload, out_index=self.out_index, **others)

    def sizes(self, **others: int) -> dict[str, int]:
        """Return the fields that all the kernels' `Args` have, together with `others`."""
        return {"length": self.length, "descending": self.descending, **others}


class Stage(NamedTuple):
    """A sort or a selection, as one step of an algorithm that has reserved its workspace."""

    name: str
    launches: Sequence[Launch]
    cleared: tuple[int, int] | None = None  # the offset and size of workspace to zero first
    buffers: Mapping[str, int] = {}  # workspace offsets that replace the operands of these names

    def using(self, **buffers: int) -> "Stage":
        """Return this stage with more of its operands in the workspace."""
        return self._replace(buffers={**self.buffers, **buffers})

    def run(
        self, queue: Queue, workspace: int, x: int, values: int, indices: int, **optional: int
    ) -> None:
        """Enqueue the launches. Operands must not alias, and optional ones have the shape of `x`.

        A sort of values takes `payloads`, to carry instead of the indices. A sort of ids takes
        `clamped`, which receives the ids in their original order, clamped to [-1, limit].
        """
        operands = {"x": x, "values": values, "indices": indices, **optional}
        operands |= {name: workspace + offset for name, offset in self.buffers.items()}
        if self.cleared:
            queue.clear(workspace + self.cleared[0], self.cleared[1])
        for launch in self.launches:
            queue.launch(launch, workspace, operands)


def payload_dtype(length: int) -> DType:
    return UINT32 if length <= 2**32 else UINT64


def blocks_per_sm(props: DeviceProps, threads: int, registers: int, shared_bytes: int) -> int:
    """Return the occupancy to request in `__launch_bounds__`, if a thread needs `registers`."""
    by_registers = _SM_REGISTERS // (threads * registers)
    by_memory = props.shared_bytes // (shared_bytes + STATIC_BYTES)
    return max(min(by_registers, by_memory, _SM_THREADS // threads), 1)
