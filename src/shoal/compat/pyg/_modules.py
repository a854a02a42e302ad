"""Helpers for any module that stands in for one of PyG's."""

from typing import Any

import torch


def is_ours(module: torch.nn.Module) -> bool:
    """Return whether the class of `module` is shoal's, and not PyG's or a user's subclass."""
    return type(module).__module__.startswith("shoal.")


def as_pyg(module: torch.nn.Module) -> Any:
    """Return an instance of PyG's class that shares all its state with a module of shoal's."""
    if not is_ours(module):
        return module
    twin: Any = object.__new__(type(module).__bases__[-1])
    object.__setattr__(twin, "__dict__", module.__dict__)
    return twin


def has_hooks(module: torch.nn.Module) -> bool:
    """Return whether anything would miss a call of `module`."""
    return bool(
        "forward" in module.__dict__
        or module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
    )
