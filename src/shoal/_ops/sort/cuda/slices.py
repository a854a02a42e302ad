"""The problem that the GPU's sorts solve, their interface, and their occupancy."""

from typing import NamedTuple, Protocol

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import UINT32, UINT64, DType
from shoal._runtime.cuda.queue import Queue

DIGIT_BITS = 8  # as in `sort_keys.cuh`
DIGITS = 2**DIGIT_BITS
RANKER_BYTES_PER_THREAD = 64  # the size of `Ranker` in `rank.cuh`
STATIC_SHARED_BYTES = 1024  # an upper bound on a single-launch sort's static shared memory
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

    @property
    def dtypes(self) -> tuple[DType, DType, DType]:
        """The kernels' `Value`, `Payload` and `OutIndex`."""
        return self.dtype, self.payload, self.out_index

    def sizes(self, **others: int) -> dict[str, int]:
        """Return the fields that all the kernels' `Args` have, together with `others`."""
        return {"length": self.length, "descending": self.descending, **others}


class Sorter(Protocol):
    """A sort that is one stage of an algorithm. It reserves its workspace when it is built."""

    name: str

    def run(
        self, queue: Queue, workspace: int, x: int, values: int, indices: int, **optional: int
    ) -> None:
        """Sort `x`. The operands must not alias, and the optional ones have the shape of `x`.

        A sort of values takes `payloads`, to carry instead of the indices. A sort of ids takes
        `clamped`, which receives the ids in their original order, clamped to [-1, limit].
        """


def payload_dtype(length: int) -> DType:
    return UINT32 if length <= 2**32 else UINT64


def blocks_per_sm(props: DeviceProps, threads: int, registers: int, shared_bytes: int) -> int:
    """Return the occupancy to request in `__launch_bounds__`, if a thread needs `registers`."""
    by_registers = _SM_REGISTERS // (threads * registers)
    by_memory = props.shared_bytes // (shared_bytes + STATIC_SHARED_BYTES)
    return max(min(by_registers, by_memory, _SM_THREADS // threads), 1)
