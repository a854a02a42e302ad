"""Kernels by name, loaded at their first call.

Object code is kept in the disk cache and linked by llvmlite, so only a miss imports Numba, which
takes longer than everything else in a first call.
"""

import contextlib
import ctypes
import functools
import gc
import importlib
import importlib.util
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

from shoal._core.cache import cached_binary, import_digest, source_digest
from shoal._core.errors import KernelError
from shoal._core.interrupts import uninterrupted
from shoal._cpu import environment

ENTRY = "shoal_kernel"  # the symbol that every object file exports

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child that was forked during a compilation would inherit locks that nobody releases.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Kernel:
    """One variant of a kernel: a function of int64s that runs without the GIL.

    `builder` is the dotted name of a function from `variant` to a `compiler.Source`. `variant`
    holds types and switches, never a size, and its `repr` identifies it.
    """

    def __init__(self, builder: str, *variant: Hashable) -> None:
        self._key, self._address = (builder, *variant), 0
        self._function: Callable[..., int] | None = None

    @property
    def address(self) -> int:
        """What another kernel is passed in order to `call` this one."""
        if not self._address:
            with _lock:
                self._address = _load(*self._key)
        return self._address

    def __call__(self, *args: int) -> int:
        if self._function is None:
            prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(args))
            self._function = prototype(self.address)
        return self._function(*args)


def kernels_in(package: str) -> Callable[..., Kernel]:
    """A function like `Kernel`, for builders that are named from within `package`."""
    return lambda builder, *variant: Kernel(f"{package}.{builder}", *variant)


@functools.lru_cache(maxsize=None, typed=True)  # named tuples of different classes may be equal
@uninterrupted()
def _load(builder: str, *variant: Hashable) -> int:
    import llvmlite.binding as llvm

    module, _, name = builder.rpartition(".")

    @_without_collections()
    @environment.using(environment.AT_IMPORT)
    def build() -> bytes:
        from shoal._cpu.compiler import compile_object

        source = getattr(importlib.import_module(module), name)(*variant)
        return compile_object(source, ENTRY, _target_machine())

    sources = import_digest(__package__, module.rpartition(".")[0])
    compilers = source_digest("_version.py", _folder("numba"), _folder("llvmlite"))
    binary = cached_binary("o", (builder, variant, sources, compilers, _host()), build)

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    address: int = engine.get_function_address(ENTRY)
    engine.detach()  # the code stays mapped for as long as any thread can run
    return address


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Numba makes so many objects that searching them for cycles is a tenth of a compilation."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _folder(module: str) -> Path:
    """Where a module lies, without importing it."""
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise KernelError(f"CPU kernels need {module}, which is not installed; reinstall shoal")
    return Path(spec.origin).parent


@functools.cache
@uninterrupted()
def _host() -> tuple[str, str, str]:
    """The triple, the name and the features of this processor."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def has_feature(name: str) -> bool:
    """Whether this processor has the feature that LLVM calls `name`."""
    return f"+{name}" in _host()[2].split(",")


def _target_machine() -> Any:
    import llvmlite.binding as llvm

    triple, cpu, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, jit=True)
