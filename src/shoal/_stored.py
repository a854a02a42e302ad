"""Lets `torch.load` open a stored `Groups` or `Graph` under its default, `weights_only=True`.

Both are stored as a call of their class. What torch is allowed is a function under each class's
name, so a file can pass arguments, which are checked, but cannot make an instance and fill it.
"""

import functools
import sys
from typing import Any

from shoal._core.primitive import named

_CLASSES = "shoal.Groups", "shoal.compat.pyg.Graph"


def _open(name: str, indices: Any, size: Any) -> Any:
    torch = sys.modules["torch"]
    # A file may give a tensor attributes that hide its methods. A new view has none.
    return named(name)(torch.detach(indices) if torch.is_tensor(indices) else indices, size)


class _Watcher:
    """A finder that finds no module. Python asks it at each import, which lets it notice torch."""

    has_registered = False

    def find_spec(self, *_: Any, **__: Any) -> None:
        if not self.has_registered:
            self.register()

    def register(self) -> None:
        # torch imports hundreds of modules after this one.
        if allow := getattr(sys.modules.get("torch.serialization"), "add_safe_globals", None):
            self.has_registered = True
            allow([(functools.partial(_open, name), name) for name in _CLASSES])


def allow_in_torch_load() -> None:
    """Register the classes now if torch is imported, and otherwise when it is."""
    watcher = _Watcher()
    watcher.register()
    if not watcher.has_registered:
        sys.meta_path.insert(0, watcher)  # for good: removing it in mid-search would skip a finder
