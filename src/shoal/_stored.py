"""Lets `torch.load` open a stored `Groups` or `Graph` under its default, `weights_only=True`.

Both are pickled as a call of their class. The safe global under each class's name is a function, so
a file can pass arguments, which are checked, but cannot create an instance and set its state.
"""

import functools
import pkgutil
import sys
from typing import Any

from shoal._core.interrupts import defer_interrupts

# These names are part of the file format. As in pickle, a class is imported when a file names it.
_CLASSES = "shoal:Groups", "shoal.compat.pyg:Graph"


def _open(name: str, indices: Any, size: Any) -> Any:
    with defer_interrupts():
        cls, torch = pkgutil.resolve_name(name), sys.modules["torch"]
    # A file may give a tensor attributes that hide its methods. A new view has none.
    return cls(torch.detach(indices) if torch.is_tensor(indices) else indices, size)


class _ImportHook:
    """An import hook that finds no module. It only notices when PyTorch has been imported."""

    has_registered = False

    def find_spec(self, *_: Any, **__: Any) -> None:
        if not self.has_registered:
            self.register()

    def register(self) -> None:
        # PyTorch imports hundreds of modules after `serialization`, so the hook runs again in time.
        if allow := getattr(sys.modules.get("torch.serialization"), "add_safe_globals", None):
            self.has_registered = True
            allow([(functools.partial(_open, name), name.replace(":", ".")) for name in _CLASSES])


def allow_in_torch_load() -> None:
    """Register the classes now if PyTorch is imported, and otherwise when it is."""
    hook = _ImportHook()
    hook.register()
    if not hook.has_registered:
        sys.meta_path.insert(0, hook)  # never removed, or an import would skip a finder
