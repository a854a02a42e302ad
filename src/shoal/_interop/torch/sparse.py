"""Sparse gradients: when a table may take one, and the tensor that holds it."""

import torch

from shoal._core.arrays import Array
from shoal._core.errors import UnsupportedError
from shoal._interop.torch import internals


def needs_sparse_grad(table: Array) -> bool:
    """Return whether the table needs a gradient, and raise if that could not be sparse."""
    if not (torch.is_grad_enabled() and _requires_grad(table)):
        return False
    _refuse_transforms()
    if internals.in_tracing_mode():  # Dynamo ends its graph at this error, and calls eagerly.
        raise UnsupportedError(
            "sparse_grad is True, but a compiled graph cannot return a sparse gradient; "
            "make this call outside the graph, or pass sparse_grad=False"
        )
    if not table.is_leaf and internals.forward_ad_level() < 0:  # A dual tensor is never a leaf.
        raise UnsupportedError(
            "sparse_grad is True, but data was computed from another tensor, and views and casts "
            "cannot pass a sparse gradient on; pass the parameter itself"
        )
    return True


def _requires_grad(table: Array) -> bool:
    """Look inside the wrappers of `torch.func` too, since that of `vmap` hides the flag."""
    inner = torch.func.debug_unwrap(table, recurse=False)
    return table.requires_grad or (inner is not table and _requires_grad(inner))


def _refuse_transforms() -> None:
    if internals.are_transforms_active():
        raise UnsupportedError(
            "sparse_grad is True, but torch.func and batched gradients need dense tensors; "
            "pass sparse_grad=False"
        )


def sparse_gradient(segments: Array, indices: Array, values: Array, length: int) -> Array:
    """Return an uncoalesced COO tensor. It has no entry if the host knows that none was kept."""
    _refuse_transforms()
    count, *row_shape = values.shape
    if not length or (values.is_cpu and count and segments[0] < 0 and segments.max() < 0):
        indices, values = indices[:, :0], values[:0]
    shape, device = (length, *row_shape), values.device  # which may not be the default device
    return torch.sparse_coo_tensor(indices, values, shape, device=device, check_invariants=False)
