"""CPU kernels, which are compiled or loaded at their first call.

Object code is stored in the disk cache and linked by llvmlite. Only a cache miss imports Numba,
because that import takes longer than the rest of a first call.
"""

import contextlib
import ctypes
import functools
import gc
import importlib
from collections.abc import Callable, Hashable, Iterator
from types import SimpleNamespace
from typing import Any, ParamSpec

from shoal._core.interrupts import defer_interrupts
from shoal._core.symbolic import specialize
from shoal._runtime.cache import import_digest
from shoal._runtime.cpu import fenv
from shoal._runtime.native import linker, targets
from shoal._runtime.recipes import record

ENTRY = "shoal_kernel"  # the symbol that every object file exports

Variant = ParamSpec("Variant")

_slots: dict[str, ctypes.c_int64] = {}


class Kernel:
    """One variant of a kernel: a function of int64s that runs without the GIL.

    `builder(*variant)` returns a `compiler.Source`. `variant` holds dtypes and switches, never a
    size, and its `repr` is part of the cache key.
    """

    def __init__(
        self, builder: Callable[Variant, object], *variant: Variant.args, **_: Variant.kwargs
    ) -> None:
        self._key: tuple[Any, ...] = builder.__module__, builder.__name__, *variant

    @property
    def address_slot(self) -> int:
        """The address of a word that holds the kernel's address, or 0 until it is loaded."""
        self._key = specialize(self._key)
        record("kernel", *self._key)  # even if no run reaches it, since other data may
        return ctypes.addressof(_slots.setdefault(repr(self._key), ctypes.c_int64()))

    def load(self) -> int:
        slot = ctypes.c_int64.from_address(self.address_slot)
        with linker.LOCK:
            slot.value = _load(*self._key)
        return slot.value


def lazy_kernels(package: str) -> Callable[[str], Any]:
    """Return the `__getattr__` of a package of kernels, so that algorithms need not load Numba.

    `from package import file` then imports nothing. It returns a proxy, whose attributes hold just
    the names that `Kernel` needs to find a builder in the cache or to import it.
    """

    class KernelFile:
        def __init__(self, name: str) -> None:
            if name.startswith("_"):
                raise AttributeError(name)
            self._module = f"{package}.{name}"

        def __getattr__(self, builder: str) -> Any:
            return SimpleNamespace(__module__=self._module, __name__=builder)

    return KernelFile


@functools.lru_cache(maxsize=None, typed=True)  # named tuples of different classes may be equal
@defer_interrupts()
def _load(module: str, name: str, *variant: Hashable) -> int:
    return linker.link(object_code(module, name, *variant), [ENTRY])[0]


def object_code(module: str, name: str, *variant: Hashable) -> bytes:
    """Return the object file of a kernel, from the cache if it is there."""

    @_without_gc()
    @fenv.using(fenv.AT_IMPORT)
    def build() -> bytes:
        from shoal._runtime.cpu.lib.compiler import compile_object

        source = getattr(importlib.import_module(module), name)(*variant)
        return compile_object(source, ENTRY, targets.current().machine())

    sources = import_digest(__package__, module.rpartition(".")[0])
    return linker.cached_object((module, name, variant, sources, linker.version_of("numba")), build)


@contextlib.contextmanager
def _without_gc() -> Iterator[None]:
    """Pause the cycle collector, which would take a tenth of the time of a compilation."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
