"""What an algorithm needs of a GPU."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from shoal._cuda.module import Module


class Kernel(NamedTuple):
    """One kernel of one variant of a file. `settings.threads` is its block size."""

    module: Module
    name: str
    settings: NamedTuple


class Queue(Protocol):
    """Work that runs in order on one GPU."""

    def launch(
        self, kernel: Kernel, blocks: int, args: Mapping[str, int], shared_bytes: int = 0
    ) -> None:
        """Run a kernel. `args` holds at least the fields of its file's `Args`."""

    def clear(self, address: int, size: int) -> None:
        """Set `size` bytes to zero."""
