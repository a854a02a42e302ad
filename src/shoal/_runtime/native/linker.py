"""Compiles native functions, and links object code into the process."""

import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from shoal._core.errors import KernelError
from shoal._runtime.cache import cached_binary, import_digest, source_digest
from shoal._runtime.native import targets
from shoal._runtime.native.translator import Function, symbol_of, translate
from shoal._runtime.recipes import record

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

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), targets.host().machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    addresses = [engine.get_function_address(symbol) for symbol in symbols]
    engine.detach()  # the code stays mapped for as long as any thread can run
    return addresses


@functools.cache
def load_functions(*functions: Function) -> dict[Function, int]:
    """Return the addresses of one module's native functions. The caller holds `LOCK`."""
    record("cpu", *targets.host())
    record("native", functions[0].__module__)
    addresses = link(object_code(*functions), map(symbol_of, functions))
    return dict(zip(functions, addresses, strict=True))


def object_code(*functions: Function) -> bytes:
    """Return the object file of one module's native functions."""
    sources = import_digest(functions[0].__module__, __name__)
    key = list(map(symbol_of, functions)), sources, sys.version
    return cached_object(key, lambda: _compile(translate(functions)))


def cached_object(key: object, build: Callable[[], bytes]) -> bytes:
    """Return cached object code for the current target. On a miss, `build` compiles it.

    Code that was compiled ahead of time for a portable level also serves, if it can run here.
    """
    key = key, version_of("llvmlite")
    levels = [] if targets.is_chosen() else targets.supported_levels()
    return cached_binary("o", (key, targets.current()), build, [(key, level) for level in levels])


def _compile(assembly: str) -> Any:
    import llvmlite.binding as llvm

    module, machine = llvm.parse_assembly(assembly), targets.current().machine()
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


def has_feature(name: str) -> bool:
    """Return whether the processor that code is compiled for has a feature, by LLVM's name."""
    return name in targets.current().enabled
