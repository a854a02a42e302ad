"""Compiles native functions for this processor, and links object code into the process."""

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
from shoal._runtime.native.translator import Function, symbol_of, translate

# Held while code is compiled or linked.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child that was forked during a compilation would inherit locks that nobody releases.
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


def link(binary: bytes, symbols: Iterable[str]) -> list[int]:
    """Load an object file, and return the addresses of the given symbols."""
    import llvmlite.binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    addresses = [engine.get_function_address(symbol) for symbol in symbols]
    engine.detach()  # the code stays mapped for as long as any thread can run
    return addresses


@functools.cache
def load_functions(*functions: Function) -> dict[Function, int]:
    """Return the addresses of one module's native functions. The caller holds `LOCK`."""
    symbols, module = list(map(symbol_of, functions)), functions[0].__module__
    key = symbols, import_digest(module, __name__), sys.version, version_of("llvmlite"), host()
    binary = cached_binary("o", key, lambda: _compile(translate(functions)))
    return dict(zip(functions, link(binary, symbols), strict=True))


def _compile(assembly: str) -> Any:
    import llvmlite.binding as llvm

    module, machine = llvm.parse_assembly(assembly), target_machine()
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_object(module)


def version_of(package: str) -> str:
    """Return a hash of a compiler's version, without importing it."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise KernelError(f"shoal needs {package}, which is not installed; reinstall shoal")
    return source_digest("_version.py", Path(spec.origin).parent)


@functools.cache
@defer_interrupts()
def host() -> tuple[str, str, str]:
    """Return the target triple, the name and the features of this processor."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    import llvmlite.binding as llvm

    triple, cpu, features = host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, jit=True)


def has_feature(name: str) -> bool:
    """Return whether this processor has the feature that LLVM calls `name`."""
    return f"+{name}" in host()[2].split(",")
