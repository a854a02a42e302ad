"""Compares a contender's outputs with the reference."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

_ODD_SHARE = 0.01  # of a peer's cells may be far off: it may split ties, or stall in bfloat16
_ROUNDINGS = 16  # the error allowed in a sum, in epsilons of the sum of its terms' magnitudes


class WrongResultError(Exception):
    pass


class Expected(NamedTuple):
    """One output. The other fields broadcast against `value`."""

    value: torch.Tensor
    tolerance: torch.Tensor | float = 0.0  # the error that shoal may have
    slack: torch.Tensor | float = 0.0  # the error that a peer may have
    by_convention: torch.Tensor | bool = False  # cells that a peer may fill in its own way


class Exact(NamedTuple):
    """One output that has no rounding, and is compared in its own type."""

    value: torch.Tensor
    breaks_ties_otherwise: Callable[[torch.Tensor], bool] | None = None  # which a peer may do


def rounding(value: torch.Tensor, magnitude: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The error that shoal may have in a sum of `dtype`, whose terms' sizes add to `magnitude`."""
    accumulator = torch.promote_types(dtype, torch.float32)
    once = torch.finfo(dtype).eps * value.abs()
    return once.add_(magnitude, alpha=_ROUNDINGS * torch.finfo(accumulator).eps)


def check(outputs: Any, expected: Sequence[Expected | Exact], is_peer: bool) -> str:
    """Raise if the outputs are wrong. Gives a note if they are a peer's, and only roughly right."""
    note = ""
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    for output, want in zip(outputs, expected, strict=True):
        got = torch.asarray(output) if isinstance(output, np.ndarray) else from_dlpack(output)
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
    off = int((got != want.value).count_nonzero())
    if not off:
        return ""
    if is_peer and want.breaks_ties_otherwise and want.breaks_ties_otherwise(got):
        return "unstable"
    raise WrongResultError(f"{off:,} of {got.numel():,} values differ")


def _compare(got: torch.Tensor, want: Expected, is_peer: bool) -> str:
    error = (got.double() - want.value).abs_().nan_to_num_(nan=torch.inf)
    if is_peer:
        error.masked_fill_(torch.as_tensor(want.by_convention, device=error.device), 0)
    off = int((error > want.tolerance).count_nonzero())
    if not off:
        return ""
    if not is_peer or (error > want.slack).count_nonzero() > _ODD_SHARE * error.numel():
        raise WrongResultError(
            f"{off:,} of {error.numel():,} values are off, by up to {float(error.max()):.3g}"
        )
    return "inexact"
