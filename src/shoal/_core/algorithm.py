"""An algorithm: one way to run one problem on one device, and the choice among several."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shoal._core.dtypes import DType
from shoal._core.errors import WorkspaceTooSmallError


class DeviceProps(NamedTuple):
    """What selection may know of a device."""

    backend: str  # "cpu" or "cuda"
    arch: str
    multiprocessors: int = 0
    cache_bytes: int = 0  # the last-level cache of a GPU
    shared_bytes: int = 0  # the most shared memory that one block may have


@dataclass(frozen=True)
class PrecisionGuarantee:
    """What the chosen kernel promises of its arithmetic.

    Attributes:
        math_precision: The type that results are rounded to.
        accumulator: The type that partial results are kept in.
        deterministic: The result does not depend on scheduling or on the number of threads.
        bit_stable_on_same_hardware: Every run on this hardware gives the same bits.
    """

    math_precision: str
    accumulator: str
    deterministic: bool
    bit_stable_on_same_hardware: bool


class Algorithm(ABC):
    """Tile sizes and a workspace layout, worked out once, and the launches that use them.

    Building one is pure: it compiles nothing and touches no device. Operands are passed as the
    addresses of their first elements, inputs and then outputs, with 0 for one that is absent. They
    are C-contiguous unless the primitive is `strided`. Sizes and addresses may be symbols.
    """

    name: str
    accumulator: DType
    deterministic = True
    workspace_bytes = 0
    sorts_ids = False  # whether it starts with a sort that `shoal.group` could do for it
    # Of a primitive that works in place: its output may also be a new array, which it fills.
    copies_input = False
    # What other strides may choose in its place. A plan loads these too, and has room for them.
    alternatives: Sequence["Algorithm"] = ()

    @property
    def planned_bytes(self) -> int:
        return max(each.workspace_bytes for each in (self, *self.alternatives))

    def check(self, queue: Any, *operands: int) -> None:  # noqa: B027
        """Add to `queue` what raises if the inputs' contents make a run raise. Writes nothing."""

    @abstractmethod
    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        """Add to the back end's `queue` what writes every element of the outputs."""


def choose_algorithm(
    candidates: Iterable[Algorithm], deterministic: bool, max_workspace_bytes: int | None = None
) -> Algorithm:
    """The first candidate that meets the preference. One of them must be deterministic."""
    too_large = []
    for candidate in candidates:
        if deterministic and not candidate.deterministic:
            continue
        if max_workspace_bytes is None or candidate.planned_bytes <= max_workspace_bytes:
            return candidate
        too_large.append(candidate.planned_bytes)
    assert max_workspace_bytes is not None
    raise WorkspaceTooSmallError("no algorithm fits", min(too_large), max_workspace_bytes)
