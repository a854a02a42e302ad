"""Builds twin layers of shoal's and PyTorch Geometric's, and compares what they compute."""

import pytest
import torch
from torch.utils._pytree import tree_leaves
from torch_geometric import nn

from shoal.compat import pyg

NODES, EDGES = 30, 200

# PyG generates a class's `propagate` for its first instance. If that had several aggregators, no
# later one could take a sparse matrix.
nn.SAGEConv(1, 1)


def random_edges(backend):
    """Some edges repeat, and the last nodes have none. Nodes 0 to 2 have one self-loop each."""
    found = torch.randint(NODES - 3, (2, EDGES))
    found = torch.cat([found[:, found[0] != found[1]], torch.arange(3).expand(2, 3)], 1)
    return found[:, torch.randperm(found.shape[1])].to(backend.device)


def floats(backend, *shape):
    return (torch.rand(shape, dtype=torch.float64) + 0.5).to(backend.device).requires_grad_()


def twins(backend, name, *args, **options):
    theirs = getattr(nn, name)(*args, **options).double().to(backend.device)
    ours = getattr(pyg, name)(*args, **options).double().to(backend.device)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def outcome(layer, *inputs, **options):
    """Return a seeded call's results, and the gradients of its inputs and parameters."""
    torch.manual_seed(1)
    results = tree_leaves(layer(*inputs, **options))
    leaves = [x for x in tree_leaves((inputs, options)) if getattr(x, "requires_grad", False)]
    loss = sum(x.sin().sum() for x in results if x.is_floating_point())
    return results, torch.autograd.grad(loss, [*leaves, *layer.parameters()], allow_unused=True)


def assert_alike(ours, theirs, *inputs, **options):
    torch.testing.assert_close(*(outcome(each, *inputs, **options) for each in (ours, theirs)))


def forbid_messages(monkeypatch):
    """Make PyG's gather fail, which proves that a layer is fused."""

    def fail(*_):
        raise AssertionError("the layer built messages")

    monkeypatch.setattr(nn.MessagePassing, "_index_select", fail)


def assert_fused_alike(ours, theirs, *inputs, **options):
    expected = outcome(theirs, *inputs, **options)
    with pytest.MonkeyPatch.context() as monkeypatch:
        forbid_messages(monkeypatch)
        torch.testing.assert_close(outcome(ours, *inputs, **options), expected)
