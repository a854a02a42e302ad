"""What an algorithm needs of a GPU."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from shoal._core.errors import UnsupportedError
from shoal._core.sizes import MAX_RANK
from shoal._core.symbolic import specialize
from shoal._runtime.cuda.module import Module

# Handles that mean the same to every library. What 0 means depends on how each was built or set up.
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2


class Kernel(NamedTuple):
    """One kernel of one variant of a file. `settings.threads` is its block size."""

    module: Module
    name: str
    settings: Any


class Launch:
    """A kernel, its grid, and the fields of its `Args` that are known ahead. The others are 0.

    `sizes` holds numbers and arrays, and `parts` the offsets of pointers into the workspace.
    """

    def __init__(
        self,
        kernel: Kernel,
        blocks: int,
        sizes: Mapping[str, int | Sequence[int]],
        parts: Mapping[str, int] | None = None,
        shared_bytes: int = 0,
    ) -> None:
        self._kernel, self.blocks, self.shared_bytes = kernel, blocks, shared_bytes
        self._sizes, self._parts = dict(sizes), dict(parts or {})

    @property
    def kernel(self) -> Kernel:
        """Only a kernel that is launched pins the sizes in its settings."""
        kernel: Kernel = specialize(self._kernel)
        return kernel

    def args(self, workspace: int, operands: Mapping[str, int]) -> list[int]:
        """The words of `Args`."""
        fields = self._kernel.module.fields
        words = [0] * fields[""]
        parts = {name: workspace + at for name, at in self._parts.items()}
        for name, value in {**self._sizes, **parts, **operands}.items():
            values = value if isinstance(value, Sequence) else [value]
            words[fields[name] : fields[name] + len(values)] = values
        return words


class Queue(Protocol):
    """Work that runs in order on one GPU."""

    def launch(self, launch: Launch, workspace: int, operands: Mapping[str, int]) -> None:
        """Run a kernel. `operands` holds the addresses of the remaining fields of its `Args`."""

    def clear(self, address: int, size: int, byte: int = 0) -> None:
        """Set `size` bytes to `byte`."""

    def copy(self, target: int, source: int, size: int) -> None:
        """Copy `size` bytes."""


def pack_axes(axes: Sequence[tuple[int, ...]]) -> list[int]:
    """`axes` are as `merged_axes` gives them."""
    if len(axes) > MAX_RANK:
        raise UnsupportedError(f"the operands have {len(axes)} axes; {MAX_RANK} is the most")
    slowest = [(0, *axes[0][1:])] if axes else []
    return [word for axis in (*reversed(axes[1:]), *slowest) for word in axis]
