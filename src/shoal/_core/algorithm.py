"""The base class of algorithms, and the choice among those that can solve a problem."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shoal._core.dtypes import DType
from shoal._core.errors import WorkspaceTooSmallError


class DeviceProps(NamedTuple):
    """The properties of a device that a selector may depend on."""

    backend: str  # "cpu" or "cuda"
    arch: str
    multiprocessors: int = 0
    cache_bytes: int = 0  # size of a GPU's L2 cache
    shared_bytes: int = 0  # maximum shared memory per block


@dataclass(frozen=True)
class PrecisionGuarantee:
    """The numerical guarantees of a plan, as returned by its `precision_guarantee` method.

    Attributes
    ----------
    math_precision : str
        Name of the dtype that results are rounded to.
    accumulator : str
        Name of the dtype that holds partial results.
    deterministic : bool
        Whether the result is independent of scheduling and of the number of threads.
    bit_stable_on_same_hardware : bool
        Whether every run on this hardware returns the same bits.
    """

    math_precision: str
    accumulator: str
    deterministic: bool
    bit_stable_on_same_hardware: bool


class Algorithm(ABC):
    """One way to solve one problem on one device: tile sizes, a workspace layout and launches.

    The constructor compiles nothing and touches no device. Operands are passed as addresses, inputs
    first and then outputs, with 0 for an absent one. They are C-contiguous unless the primitive is
    `strided`. Sizes and addresses may be symbols.
    """

    name: str
    accumulator: DType
    deterministic = True
    workspace_bytes = 0
    sorts_ids = False  # whether it begins with a sort that `shoal.group` could do ahead of time
    # For an in-place primitive: whether the output may be a new array, which it fills completely.
    copies_input = False
    # Algorithms that other strides would select. A plan loads them too, and reserves their space.
    alternatives: Sequence["Algorithm"] = ()

    @property
    def planned_bytes(self) -> int:
        return max(each.workspace_bytes for each in (self, *self.alternatives))

    def check(self, queue: Any, *operands: int) -> None:  # noqa: B027
        """Enqueue the checks of the inputs' values that `run` would make, but write nothing."""

    @abstractmethod
    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        """Enqueue the kernels that write every element of the outputs."""


def choose_algorithm(
    candidates: Iterable[Algorithm], deterministic: bool, max_workspace_bytes: int | None = None
) -> Algorithm:
    """Return the first candidate that meets both conditions. At least one must be deterministic."""
    too_large = []
    for candidate in candidates:
        if deterministic and not candidate.deterministic:
            continue
        if max_workspace_bytes is None or candidate.planned_bytes <= max_workspace_bytes:
            return candidate
        too_large.append(candidate.planned_bytes)
    assert max_workspace_bytes is not None
    raise WorkspaceTooSmallError("no algorithm fits", min(too_large), max_workspace_bytes)
