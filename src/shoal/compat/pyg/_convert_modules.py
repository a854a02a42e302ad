"""Converts the modules that are not message-passing layers."""

import torch
from torch_geometric.nn.pool import select

from shoal.compat.pyg import aggr, pool

_SUBCLASSES: dict[type, type[torch.nn.Module]] = aggr.SUBCLASSES | {
    select.SelectTopK: pool.SelectTopK
}


def replacement(module: torch.nn.Module) -> type[torch.nn.Module] | None:
    """Return a subclass on shoal's kernels that `module.__class__` can be set to, or None.

    Only PyG's exact types have one, because a user's subclass may compute something else. A module
    that holds others, such as a `MultiAggregation`, needs them to be replaced too.
    """
    return _SUBCLASSES.get(type(module))


def replace_modules(model: torch.nn.Module) -> None:
    """Give shoal's subclass to each aggregation and pooling selection that has one."""
    for module in model.modules():
        if subclass := replacement(module):
            module.__class__ = subclass
