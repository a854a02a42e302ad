"""Links object code for this processor into the process."""

import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from shoal._core.errors import KernelError
from shoal._core.interrupts import defer_interrupts
from shoal._runtime.cache import cached_binary, import_digest, source_digest
from shoal._runtime.native import Native, symbol_of

# Held while code is compiled or linked.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child that was forked during a compilation would inherit locks that nobody releases.
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


def link(binary: bytes, symbols: Iterable[str]) -> list[int]:
    """The addresses of symbols that an object file exports."""
    import llvmlite.binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    addresses = [engine.get_function_address(symbol) for symbol in symbols]
    engine.detach()  # the code stays mapped for as long as any thread can run
    return addresses


def address_of(native: Native) -> int:
    with LOCK:
        return _load(native.function.__module__)[native]


@functools.cache
@defer_interrupts()
def _load(module: str) -> dict[Native, int]:
    """The addresses of a module's native functions."""
    found = [each for each in vars(sys.modules[module]).values() if isinstance(each, Native)]
    own = [each for each in found if each.function.__module__ == module]

    def build() -> bytes:
        from shoal._runtime.native.translator import compile_object

        return compile_object(own, target_machine())

    key = module, import_digest(module, __package__), sys.version, version_of("llvmlite"), host()
    return dict(zip(own, link(cached_binary("o", key, build), map(symbol_of, own)), strict=True))


def version_of(package: str) -> str:
    """A digest of the version of a compiler, which is not imported."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise KernelError(f"shoal needs {package}, which is not installed; reinstall shoal")
    return source_digest("_version.py", Path(spec.origin).parent)


@functools.cache
@defer_interrupts()
def host() -> tuple[str, str, str]:
    """The triple, the name and the features of this processor."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    import llvmlite.binding as llvm

    triple, cpu, features = host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, jit=True)
