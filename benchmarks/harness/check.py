"""Compare an implementation's outputs with the reference result."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

# This fraction of a peer's values may be far off. A peer may split a gradient between ties, or
# accumulate in bfloat16, where a large sum stops growing.
_MAX_MISMATCH_FRACTION = 0.01
# The error of a sum may be this many epsilons times the sum of its terms' magnitudes.
_SUM_EPSILONS = 16


class WrongResultError(Exception):
    pass


class Expected(NamedTuple):
    """The reference for a floating-point output. The other fields broadcast against `value`."""

    value: torch.Tensor
    tolerance: torch.Tensor | float = 0.0  # This is the absolute error allowed for shoal.
    peer_tolerance: torch.Tensor | float = 0.0  # A peer within this error is only inexact.
    peer_may_differ: torch.Tensor | bool = False  # This masks values such as empty segments.


class Exact(NamedTuple):
    """The reference for an output that must match exactly, in its own dtype."""

    value: torch.Tensor
    # This accepts another order of ties, which is allowed for a peer but not for shoal.
    is_valid_unstable: Callable[[torch.Tensor], bool] | None = None


def rounding_tolerance(
    value: torch.Tensor, magnitude: torch.Tensor, dtype: torch.dtype
) -> torch.Tensor:
    """Return the error allowed in a sum of `dtype`. `magnitude` sums the terms' absolute values."""
    accumulator = torch.promote_types(dtype, torch.float32)
    final_rounding = torch.finfo(dtype).eps * value.abs()
    return final_rounding.add_(magnitude, alpha=_SUM_EPSILONS * torch.finfo(accumulator).eps)


def check(outputs: Any, expected: Sequence[Expected | Exact], is_peer: bool) -> str:
    """Raise `WrongResultError` if the outputs are wrong.

    Return "inexact" or "unstable" for a peer that is only roughly right, and "" otherwise.
    """
    note = ""
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    for output, want in zip(outputs, expected, strict=True):
        # NumPy's arrays are copied, because Polars returns some that are read-only.
        got = torch.tensor(output) if isinstance(output, np.ndarray) else from_dlpack(output)
        if got.shape != want.value.shape:
            raise WrongResultError(f"shape {tuple(got.shape)}, not {tuple(want.value.shape)}")
        if isinstance(want, Exact):
            note = _compare_exactly(got, want, is_peer) or note
        else:
            note = _compare(got, want, is_peer) or note
    return note


def _compare_exactly(got: torch.Tensor, want: Exact, is_peer: bool) -> str:
    if got.dtype != want.value.dtype and (
        got.is_floating_point() or want.value.is_floating_point()
    ):
        raise WrongResultError(f"type {got.dtype}, not {want.value.dtype}")
    mismatches = int((got != want.value).count_nonzero())
    if not mismatches:
        return ""
    if is_peer and want.is_valid_unstable and want.is_valid_unstable(got):
        return "unstable"
    raise WrongResultError(f"{mismatches:,} of {got.numel():,} values differ")


def _compare(got: torch.Tensor, want: Expected, is_peer: bool) -> str:
    error = (got.double() - want.value).abs_().nan_to_num_(nan=torch.inf)
    if is_peer:
        error.masked_fill_(torch.as_tensor(want.peer_may_differ, device=error.device), 0)
    mismatches = int((error > want.tolerance).count_nonzero())
    if not mismatches:
        return ""
    if (
        not is_peer
        or (error > want.peer_tolerance).count_nonzero() > _MAX_MISMATCH_FRACTION * error.numel()
    ):
        raise WrongResultError(
            f"{mismatches:,} of {error.numel():,} values are off, by up to {float(error.max()):.3g}"
        )
    return "inexact"
