"""Finds the adapter for a kind of array. A framework is never imported before its user does."""

import functools
from collections.abc import Callable
from typing import Any

from shoal._core.primitive import named
from shoal._core.sizes import CACHE_ENTRIES
from shoal._interop.base import Framework
from shoal._interop.tracing.placeholder import Placeholder

PUBLIC_FUNCTIONS: dict[str, Callable[..., Any]] = {}

_ARRAY_CLASSES = {
    ("numpy", "ndarray"): "numpy",
    ("torch", "Tensor"): "torch",
    ("cupy", "ndarray"): "cupy",
    ("jaxlib", "ArrayImpl"): "jax",
    ("jax", "Tracer"): "jax",
}


def framework_of(array: Any) -> Framework | None:
    """The adapter for arrays of this kind, if there is one."""
    return array.tracer if type(array) is Placeholder else adapter_for(array.__class__)


@functools.lru_cache(maxsize=CACHE_ENTRIES)
def adapter_for(kind: type) -> Framework | None:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if base.__name__ == "MaskedArray":
            return None  # reading its data would silently drop the mask
        if module := _ARRAY_CLASSES.get((package, base.__name__)):
            adapter: Framework = named(f"{__package__}.{module}.ADAPTER")
            return adapter
    return None
