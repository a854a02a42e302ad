"""What an algorithm needs of a GPU."""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from shoal._cuda.module import Module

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
        self.kernel, self.early = kernel, kernel.name in kernel.module.early
        self.grid = blocks, 1, 1, kernel.settings.threads, 1, 1, shared_bytes  # as the driver asks
        self.parts, fields = dict(parts or {}), kernel.module.fields
        self.words = array("q", bytes(8 * fields[""]))
        for name, size in sizes.items():
            for position, word in enumerate(
                [size] if isinstance(size, int) else size, fields[name]
            ):
                self.words[position] = word


class Queue(Protocol):
    """Work that runs in order on one GPU."""

    def launch(self, launch: Launch, workspace: int, operands: Mapping[str, int]) -> None:
        """Run a kernel. `operands` holds the addresses of the remaining fields of its `Args`."""

    def clear(self, address: int, size: int, byte: int = 0) -> None:
        """Set `size` bytes to `byte`."""
