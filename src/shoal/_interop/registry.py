"""Tables that the adapters read, and that the modules above them fill."""

import functools
from collections.abc import Callable
from typing import Any

from shoal._core.interrupts import defer_interrupts
from shoal._core.sizes import CACHE_ENTRIES
from shoal._interop.base import Framework

# The key is the package and the name of an array class, so that no framework has to be imported.
ADAPTER_LOADERS: dict[tuple[str, str], Callable[[], Framework]] = {}
# The key is the qualified name, by which a graph of `torch.compile` refers to the function.
PUBLIC_FUNCTIONS: dict[str, Callable[..., Any]] = {}
# These import the primitives' sharding rules, which `import shoal` leaves out.
SHARDING_LOADERS: list[Callable[[], None]] = []


def qualified_name(definition: Any) -> str:
    """Return a name for a class or a function that is the same in every process."""
    return f"{definition.__module__}.{definition.__name__}"


@functools.lru_cache(maxsize=CACHE_ENTRIES)
def adapter_for(cls: type) -> Framework | None:
    """Return the adapter for arrays of a class, or None if there is none."""
    for base in cls.__mro__:
        if base.__name__ in ("MaskedArray", "MaskedNDArray"):  # NumPy's and Astropy's
            return None  # reading its data would silently drop the mask
        if load := ADAPTER_LOADERS.get((base.__module__.partition(".")[0], base.__name__)):
            with defer_interrupts():
                return load()
    return None
