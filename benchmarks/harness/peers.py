"""Helpers for implementations: skip a problem, convert tensors and add a backward pass."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from benchmarks.harness.comparison import Call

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
