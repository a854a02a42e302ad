"""Lets `Groups` and `Graph` be inputs and outputs of exported programs, as PyTorch's pytrees.

The leaves are a node's arrays, and last an empty tensor whose shape is the node's sizes and then 0.
An integer would not do, since a `Dim` cannot name one and AOTInductor does not pass one. Saved
programs hold the names of the classes and the order of their leaves.

Only `shoal.export.torch` turns this on. Other users of pytrees, such as FSDP, rebuild the inputs
that they flatten, and a rebuilt `Graph` has lost its cache.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from shoal._core.arrays import Array, Arrays
from shoal._interop.torch import internals


class Node(NamedTuple):
    """A class, its stored name, and functions from an instance to `(arrays, sizes)` and back."""

    cls: type
    name: str
    split: Callable[[Any], tuple[Arrays, Sequence[int]]]
    join: Callable[[Arrays, Sequence[int]], Any]

    def flatten(self, value: Any) -> tuple[list[Array], None]:
        if "_leaves" not in vars(value):  # `torch.export` warns if a module's leaves change
            arrays, sizes = self.split(value)
            device = arrays[0].device if torch.is_tensor(arrays[0]) else "cpu"
            # The leaf of a real array outlives any trace.
            is_real = type(arrays[0]) is torch.Tensor and not torch.compiler.is_dynamo_compiling()
            with internals.disable_dispatch_modes() if is_real else contextlib.nullcontext():
                value._leaves = [*arrays, torch.empty((*sizes, 0), device=device)]
        return list(value._leaves), None

    def unflatten(self, leaves: Any, _: None) -> Any:
        *arrays, last = leaves
        if isinstance(last, torch.Tensor):
            value = self.join(arrays, last.shape[:-1])
        else:  # PyTorch also maps a tree to one of other things, only to flatten that again
            value = object.__new__(self.cls)
        value._leaves = [*arrays, last]
        return value


_waiting: list[Node] | None = []  # None once nodes are registered


def declare(node: Node) -> None:
    """Register a class now if `register_all` has been called, and otherwise when it is."""
    if _waiting is None:
        internals.register_pytree(node.cls, node.flatten, node.unflatten, node.name)
    else:
        _waiting.append(node)


def register_all() -> None:
    global _waiting
    nodes, _waiting = _waiting or [], None
    for node in nodes:
        declare(node)
