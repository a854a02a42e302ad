"""Compares the results and gradients of a function or a module with those of PyG's."""

import torch
from torch.utils._pytree import tree_leaves, tree_structure


def values(backend, *shape, tied=False):
    """Return float64 values that need a gradient. Tied ones are -1, 0 or 1, so maxima repeat."""
    found = torch.randint(-1, 2, shape).double() if tied else torch.randn(shape).double()
    return found.to(backend.device).requires_grad_()


def assert_same(ours, theirs, *args, **options):
    """Compare containers, dtypes, layouts, values, and the gradients of inputs and parameters."""
    found, expected = (_run(function, args, options) for function in (ours, theirs))
    assert tree_structure(found) == tree_structure(expected)
    for got, wanted in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        narrow = any(x.itemsize == 2 for x in _tensors(args))
        torch.testing.assert_close(got, wanted, **({"rtol": 0.05, "atol": 0.05} if narrow else {}))
    for got, wanted in zip(_tensors(found[0]), _tensors(expected[0]), strict=True):
        assert got.is_contiguous() or not wanted.is_contiguous()


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _run(function, args, options):
    torch.manual_seed(1)
    result = function(*args, **options)
    parameters = list(function.parameters()) if isinstance(function, torch.nn.Module) else []
    inputs = [x for x in _tensors((args, options)) + parameters if x.requires_grad]
    outputs = [x for x in _tensors(result) if x.requires_grad]
    if not outputs:
        return result, ()
    cotangents = [torch.randn(x.shape).to(x) for x in outputs]
    return result, torch.autograd.grad(outputs, inputs, cotangents, materialize_grads=True)
