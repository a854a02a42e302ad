"""Helpers for implementations: skip a problem, convert tensors and add a backward pass."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from benchmarks.harness.comparison import Call, Implementation

# One GPU thread takes seconds to reduce a segment with more rows than this.
_MAX_SERIAL_ROWS = 2**21


def require(condition: object, reason: str) -> None:
    """Skip this implementation unless `condition` holds. The report gives the reason."""
    if not condition:
        raise NotImplementedError(reason)


def require_short_segments(offsets: torch.Tensor) -> None:
    """Skip huge segments for a peer that computes each output element in one GPU thread."""
    if offsets.is_cuda:
        require(offsets.diff().max() <= _MAX_SERIAL_ROWS, "one thread walks a huge segment")


def with_backward(
    function: Callable[..., Any],
    inputs: Sequence[torch.Tensor],
    grad_output: torch.Tensor | None,
) -> Call:
    """Return a call of `function` that also runs its backward pass, if `grad_output` is given.

    Of several outputs, only the first has a gradient.
    """
    if grad_output is None:
        return functools.partial(function, *inputs)
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]

    def call() -> tuple[torch.Tensor, ...]:
        outputs = function(*leaves)
        output, *others = outputs if isinstance(outputs, tuple) else (outputs,)
        return output.detach(), *others, *torch.autograd.grad(output, leaves, grad_output)

    return call


def deterministically(call: Call) -> Call:
    """Wrap `call` so that it runs in torch's deterministic mode."""

    def deterministic_call() -> Any:
        torch.use_deterministic_algorithms(True)
        try:
            return call()
        finally:
            torch.use_deterministic_algorithms(False)

    return deterministic_call


def compiled(peer: Implementation) -> Implementation:
    """Return a peer that is written in torch, under `torch.compile`."""

    def prepare(_: Any, case: Any) -> Call:
        data = next(x for x in vars(case).values() if isinstance(x, torch.Tensor))
        require(not (data.is_cuda and data.dtype == torch.bfloat16), "can take minutes to tune")
        # A mode that is set inside the compiled call would not reach the compiler's scatters.
        is_deterministic = getattr(case.problem, "deterministic", False)
        require(not (data.is_cuda and is_deterministic), "deterministic only as the eager kernel")
        torch.compiler.reset()  # Each problem is compiled for its own shapes.
        call = peer.prepare(torch, case)
        return torch.compile(lambda: call(), dynamic=False)

    return peer._replace(name=f"compiled.{peer.name}", module="torch._inductor", prepare=prepare)


def cub(name: str, prepare: Callable[[Any, Any], Call]) -> Implementation:
    """Return a peer that calls one of CUB's algorithms through `cuda.compute`."""
    return Implementation(f"cub.{name}", "cuda.compute", prepare, ("cuda",))


def cub_sort(
    compute: Any, x: torch.Tensor, positions: torch.Tensor, offsets: torch.Tensor | None
) -> Call:
    """Return a call that sorts `x` with its `positions`, as a whole or between `offsets`."""
    require(x.dtype != torch.bfloat16, "lacks bfloat16")
    options = {"num_items": x.numel(), "order": compute.SortOrder.ASCENDING}
    sort = compute.radix_sort
    if offsets is not None:
        sort, offsets = compute.segmented_sort, offsets.long()
        options |= {"start_offsets_in": offsets[:-1], "end_offsets_in": offsets[1:]}
        options |= {"num_segments": len(offsets) - 1}
    sort = functools.partial(sort, d_in_keys=x.view(-1), d_in_values=positions.view(-1), **options)

    def call() -> tuple[torch.Tensor, torch.Tensor]:
        values, order = torch.empty_like(x), torch.empty_like(positions)
        sort(d_out_keys=values.view(-1), d_out_values=order.view(-1))
        return values, order

    return call


def polars_peer(prepare: Callable[[Any, Any], Call]) -> Implementation:
    return Implementation("polars", "polars", prepare, ("cpu",))


def series(polars: Any, tensor: torch.Tensor, name: str = "x") -> Any:
    """Return a vector as a Polars column, without a copy."""
    require(tensor.ndim == 1, "takes one column")
    return polars.Series(name, view(np, tensor))


def view(xp: Any, tensor: torch.Tensor) -> Any:
    """Return the tensor as a NumPy or CuPy array, without a copy."""
    require(tensor.dtype != torch.bfloat16, "lacks bfloat16")
    return xp.from_dlpack(tensor)


def jitted(jax: Any, function: Callable[..., Any], *tensors: torch.Tensor) -> Call:
    """Return a jitted call of `function`. JAX's 64-bit mode is on only if a tensor needs it."""
    jax.config.update("jax_enable_x64", any(tensor.itemsize == 8 for tensor in tensors))
    call = functools.partial(jax.jit(function), *map(jax.numpy.from_dlpack, tensors))
    # On the CPU, JAX may overlap calls unless each one is awaited.
    return call if tensors[0].is_cuda else lambda: jax.block_until_ready(call())


def jitted_with_gradient(
    jax: Any,
    function: Callable[..., Any],
    inputs: Sequence[torch.Tensor],
    others: Sequence[torch.Tensor],
    grad_output: torch.Tensor | None,
) -> Call:
    """Return JAX's equivalent of `with_backward`, for `function(*inputs, *others)`."""
    if grad_output is None:
        return jitted(jax, function, *inputs, *others)
    count = len(inputs)

    def both_passes(grad_output: Any, *arrays: Any) -> Any:
        output, pull_back = jax.vjp(lambda *x: function(*x, *arrays[count:]), *arrays[:count])
        return output, *pull_back(grad_output)

    return jitted(jax, both_passes, grad_output, *inputs, *others)
