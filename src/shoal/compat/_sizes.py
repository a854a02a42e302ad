"""Parses and infers sizes in code that Dynamo traces, unlike that of shoal's public functions."""

from typing import Any, cast

import torch
from torch import Tensor

from shoal._core.sizes import as_size
from shoal._interop.torch import ADAPTER
from shoal._ops.reading import infer_size


def parse_size(value: Any, argument: str) -> int:
    """Like `as_size`. A strict export leaves an integer for the function that uses it to check.

    Dynamo would turn each comparison into a guard, which an unbounded `Dim` does not meet.
    """
    if torch.compiler.is_dynamo_compiling() and torch.compiler.is_exporting():
        value = value.item() if isinstance(value, Tensor) else value
        if type(value) is int:
            return value
    return as_size(value, argument)


def max_plus_one(index: Tensor, name: str, argument: str) -> int:
    """Return the default of `argument`: the largest element plus one. This synchronizes."""
    if torch.compiler.is_exporting():
        return cast(int, ADAPTER.size_at_run_time(index, offset=1))
    if torch.compiler.is_dynamo_compiling():
        uncompiled: Any = torch.compiler.disable(max_plus_one)
        return int(uncompiled(index, name, argument))
    return infer_size(ADAPTER, index, ADAPTER.spec(index, name), name, argument)
