"""Compares a contender's outputs with the reference."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

_ODD_SHARE = 0.01  # of a peer's cells may be far off: it may split ties, or stall in bfloat16


class WrongResultError(Exception):
    pass


class Expected(NamedTuple):
    """One output. The other fields broadcast against `value`."""

    value: torch.Tensor
    tolerance: torch.Tensor | float = 0.0  # the error that shoal may have
    slack: torch.Tensor | float = 0.0  # the error that a peer may have
    by_convention: torch.Tensor | bool = False  # cells that a peer may fill in its own way


def check(outputs: Any, expected: Sequence[Expected], is_peer: bool) -> str:
    """Raise if the outputs are wrong. Gives a note if they are a peer's, and only roughly right."""
    note = ""
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    for output, want in zip(outputs, expected, strict=True):
        got = torch.asarray(output) if isinstance(output, np.ndarray) else from_dlpack(output)
        if got.shape != want.value.shape:
            raise WrongResultError(f"shape {tuple(got.shape)}, not {tuple(want.value.shape)}")
        error = (got.double() - want.value).abs_().nan_to_num_(nan=torch.inf)
        if is_peer:
            error.masked_fill_(torch.as_tensor(want.by_convention, device=error.device), 0)
        off = int((error > want.tolerance).count_nonzero())
        if not off:
            continue
        if not is_peer or (error > want.slack).count_nonzero() > _ODD_SHARE * error.numel():
            raise WrongResultError(
                f"{off:,} of {error.numel():,} values are off, by up to {float(error.max()):.3g}"
            )
        note = "inexact"
    return note
