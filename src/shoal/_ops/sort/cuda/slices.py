"""What the GPU's ways of sorting rows have in common."""

from typing import NamedTuple, Protocol

from shoal._core.dtypes import UINT32, UINT64, DType
from shoal._runtime.cuda.queue import Queue

DIGIT_BITS = 8  # as in `order.cuh`
DIGITS = 2**DIGIT_BITS


class Slices(NamedTuple):
    """Rows to be sorted. `label` holds any position, or whatever is reported in place of one."""

    batch: int
    length: int
    dtype: DType
    descending: bool
    position: DType
    label: DType
    values: bool = True  # whether they are written
    positions: bool = True


class Sorter(Protocol):
    """Takes its memory from an arena when it is built."""

    name: str

    def run(
        self, queue: Queue, workspace: int, x: int, values: int, positions: int, **optional: int
    ) -> None:
        """No operands overlap. The optional ones are shaped like `x`.

        A sort of values reports `labels` in place of positions. A sort of ids writes them to
        `clamped` as they lie, limited to [-1, limit].
        """


def payload_dtype(length: int) -> DType:
    return UINT32 if length <= 2**32 else UINT64
