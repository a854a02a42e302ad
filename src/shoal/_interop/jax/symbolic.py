"""Lets derivative and `vmap` rules, which run with x64 on, use symbolic sizes as values.

JAX gives such a value the default integer dtype, and assumes that this is the same throughout a
program. Without x64 it is not: the value is int64 in shoal's rules, but int32 in the user's code
and whenever JAX traces a rule's equations again.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from shoal._core.arrays import Array, Arrays
from shoal._core.symbolic import is_jax_symbol


def has_symbols(params: Any, arrays: Arrays) -> bool:
    """Return whether a call has a symbolic size. An absent array is None."""
    shapes = [array.shape for array in arrays if array is not None]
    return any(map(is_jax_symbol, jax.tree.leaves((params, shapes))))


def rule_scope(params: Any, arrays: Arrays) -> contextlib.AbstractContextManager[Any]:
    """Return a context that keeps a call's sizes apart from the user's, in JAX's lowering cache.

    That cache ignores the dtype of a size, but not its metadata, which the call's rules inherit.
    """
    if any(isinstance(x, jax.core.Tracer) for x in arrays) and has_symbols(params, arrays):
        scope: contextlib.AbstractContextManager[Any] = set_xla_metadata(shoal_x64=True)
        return scope
    return contextlib.nullcontext()


def lowering_scope(context: Any) -> contextlib.AbstractContextManager[Any]:
    """Turn on x64, unless the program passes sizes or a platform's index to all its functions."""
    return contextlib.nullcontext() if context.dim_var_values else jax.enable_x64(True)


def _with_typed_sizes(function: Callable[..., Array], *arguments: Any) -> Array:
    """Cast each symbolic size to the dtype of the last array, as promotion would."""
    dtype = [None, *(each.dtype for each in arguments if isinstance(each, jax.Array))][-1]
    dtype = jnp.int64 if dtype == jnp.bool else dtype
    return function(*(jnp.asarray(x, dtype) if is_jax_symbol(x) else x for x in arguments))


class _Namespace:
    """`jax.numpy` for rules. Most functions cast a size themselves; these pass it into a `jit`."""

    def __getattr__(self, name: str) -> Any:
        if name in ("where", "clip", "floor_divide"):
            return functools.partial(_with_typed_sizes, getattr(jnp, name))
        return getattr(jnp, name)


XP = _Namespace()
