"""The entry point of every function: a plain call, or an operator under TorchScript."""

from typing import Any

import torch
from torch import Tensor

from shoal.compat.torch_scatter._dispatch import dispatch

OptTensor = Tensor | None  # As in PyTorch Geometric.
_jit: Any = torch.jit  # It is untyped, and TorchScript cannot parse mypy's ignore comments.

# Saved scripts call this, so it may only gain arguments with defaults. It writes to `out` and then
# returns that, which a schema cannot say; "CONSERVATIVE" keeps TorchScript from assuming otherwise.
_LIBRARY = torch.library.Library("shoal_scatter", "DEF")
for _name, _size in (("call", "int?"), ("call.traced_size", "Tensor")):
    _LIBRARY.define(
        f"{_name}(str function, Tensor src, Tensor index, Tensor? out, {_size} dim_size, int dim, "
        "str reduce, bool unbiased) -> Tensor[]",
        alias_analysis="CONSERVATIVE",
    )
    _LIBRARY.impl(_name, dispatch, "CompositeImplicitAutograd")


def _call(
    function: str,
    src: Tensor,
    index: Tensor,
    out: OptTensor,
    dim_size: int | None = None,
    dim: int = -1,
    reduce: str = "",
    unbiased: bool = True,
) -> list[Tensor]:
    arguments = function, src, index, out, dim_size, dim, reduce, unbiased
    if _jit.is_scripting():
        results: list[Tensor] = torch.ops.shoal_scatter.call(*arguments)
        return results
    if _jit.is_tracing():
        # The tracer makes sizes tensors. One that is passed as an integer would be a constant.
        overload = "traced_size" if isinstance(dim_size, Tensor) else "default"
        return list(getattr(torch.ops.shoal_scatter.call, overload)(*arguments))
    return dispatch(*arguments)


def _pair(results: list[Tensor]) -> tuple[Tensor, Tensor]:
    return results[0], results[1]
