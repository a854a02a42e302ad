"""What the families' contenders share: declining a problem, passing tensors, differentiating."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from benchmarks.race import Call

_LONGEST_WALK = 2**21  # rows; one GPU thread takes seconds over a longer segment


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise NotImplementedError(otherwise)


def require_short_segments(offsets: torch.Tensor) -> None:
    """For a peer that gives each cell of its result to one GPU thread."""
    if offsets.is_cuda:
        require(offsets.diff().max() <= _LONGEST_WALK, "one thread walks a huge segment")


def differentiated(
    function: Callable[..., torch.Tensor],
    inputs: Sequence[torch.Tensor],
    upstream: torch.Tensor | None,
) -> Call:
    """The call of `function`, followed by its backward pass if there is an `upstream` gradient."""
    if upstream is None:
        return functools.partial(function, *inputs)
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]

    def call() -> tuple[torch.Tensor, ...]:
        output = function(*leaves)
        return output.detach(), *torch.autograd.grad(output, leaves, upstream)

    return call


def deterministically(call: Call) -> Call:
    """`call` in torch's deterministic mode."""

    def deterministic_call() -> Any:
        torch.use_deterministic_algorithms(True)
        try:
            return call()
        finally:
            torch.use_deterministic_algorithms(False)

    return deterministic_call


def view(xp: Any, tensor: torch.Tensor) -> Any:
    """The tensor as an array of NumPy or CuPy."""
    require(tensor.dtype != torch.bfloat16, "lacks bfloat16")
    return xp.from_dlpack(tensor)


def jitted(jax: Any, function: Callable[..., Any], *tensors: torch.Tensor) -> Call:
    """The compiled call of `function` on the tensors, with 64-bit types only if one has them."""
    jax.config.update("jax_enable_x64", any(tensor.itemsize == 8 for tensor in tensors))
    call = functools.partial(jax.jit(function), *map(jax.numpy.from_dlpack, tensors))
    # On the CPU, calls that are not awaited may overlap.
    return call if tensors[0].is_cuda else lambda: jax.block_until_ready(call())


def jitted_with_gradient(
    jax: Any,
    function: Callable[..., Any],
    inputs: Sequence[torch.Tensor],
    others: Sequence[torch.Tensor],
    upstream: torch.Tensor | None,
) -> Call:
    """`differentiated` in JAX, for `function(*inputs, *others)`."""
    if upstream is None:
        return jitted(jax, function, *inputs, *others)
    count = len(inputs)

    def both_passes(upstream: Any, *arrays: Any) -> Any:
        output, pull_back = jax.vjp(lambda *x: function(*x, *arrays[count:]), *arrays[:count])
        return output, *pull_back(upstream)

    return jitted(jax, both_passes, upstream, *inputs, *others)
