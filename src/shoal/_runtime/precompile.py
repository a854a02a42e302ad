"""Fills the kernel cache from a recipe file, for processors and GPUs that need not be present."""

import functools
import inspect
import multiprocessing
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from shoal._core.dtypes import DType
from shoal._core.errors import InvalidProblemError, KernelError
from shoal._core.options import current_options
from shoal._runtime import cache
from shoal._runtime.cpu import jit
from shoal._runtime.cpu.lib.compiler import Source
from shoal._runtime.cuda import compiler
from shoal._runtime.cuda.module import PACKAGE, Module, Settings
from shoal._runtime.native import functions_of, linker, targets
from shoal._runtime.recipes import VARIABLE, matching, own_module, parse


def _cpu(triple: str, name: str, features: str) -> targets.Target:
    if triple != targets.host().triple:
        raise ValueError(f"it was recorded on {triple}, and this is {targets.host().triple}")
    return targets.Target(triple, matching(r"[\w.-]+", name), matching(r"[\w.,+-]*", features))


def _gpu(arch: str) -> str:
    return matching(r"sm_\d+", arch)


def _native(module: str) -> Callable[[], bytes]:
    first, *others = functions_of(own_module(module))
    return functools.partial(linker.object_code, first, *others)


def _kernel(module: str, name: str, *variant: Any) -> Callable[[], bytes]:
    builder = getattr(own_module(matching(r"[\w.]+\.cpu\.kernels\.\w+", module)), name)
    signature = inspect.signature(builder)
    if signature.return_annotation is not Source:
        raise ValueError(f"{name} does not build a kernel")
    signature.bind(*variant)
    return functools.partial(jit.object_code, module, name, *variant)


def _cubin(file: str, folders: Sequence[str], pairs: Iterable[Any]) -> Callable[[str], bytes]:
    path, *headers = (PACKAGE / matching(r"\w+(/\w+)*(\.cuh)?", x) for x in (file, *folders))
    settings = Settings(**{matching(r"\w+", name): value for name, value in pairs})
    for _, value in settings:
        matching(r"-?\w+", value.name if isinstance(value, DType) else str(value))
    module = Module(str(path), path.name, headers)
    module.source(settings)  # the file and its headers must exist
    return functools.partial(compiler.cubin, module, settings)


# Each of these checks the arguments of one kind of recipe.
_KINDS: dict[str, Callable[..., Any]] = {
    "cpu": _cpu,
    "gpu": _gpu,
    "native": _native,
    "kernel": _kernel,
    "cubin": _cubin,
}


def precompile(file: Path, levels: Sequence[str], archs: Sequence[str]) -> Iterable[str]:
    """Compile a file's recipes for its own targets and for these. Yield a summary of each."""
    lines: dict[str, dict[str, Any]] = {kind: {} for kind in _KINDS}
    for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            kind, *arguments = parse(line)
            lines[kind][line] = _KINDS[kind](*arguments)
        except Exception as error:
            raise InvalidProblemError(
                f"line {number} of {file} is not a recipe of this version of shoal ({error!r}); "
                f"record a new file with {VARIABLE}"
            ) from error
    if not lines["cpu"]:
        raise InvalidProblemError(f"{file} names no processor; record it with {VARIABLE}")
    if archs and not lines["cubin"]:
        raise InvalidProblemError(
            f"{file} names no GPU kernel to compile for {archs[0]}; record it on a GPU"
        )
    if levels and not targets.host().triple.startswith("x86_64"):
        raise InvalidProblemError(f"{levels[0]} can be compiled only on x86-64")

    # A folder that was chosen for this is meant for other users too, but only to be read.
    mode = 0o755 if os.environ.get("SHOAL_CACHE_DIR") else 0o700
    cache.cache_folder().mkdir(mode, parents=True, exist_ok=True)
    for target in dict.fromkeys([*lines["cpu"].values(), *map(targets.level, levels)]):
        yield _compile_all([*lines["native"], *lines["kernel"]], target, target.name)
    for arch in dict.fromkeys([*lines["gpu"].values(), *archs]):
        yield _compile_all([*lines["cubin"]], targets.host(), arch, arch)


def _compile_all(lines: Sequence[str], target: targets.Target, name: str, *args: str) -> str:
    # Kernel files read the target's features as they are imported, so each needs new processes.
    context, count = multiprocessing.get_context("spawn"), current_options().threads
    with ProcessPoolExecutor(count, context, targets.choose, (target,)) as pool:
        size = sum(pool.map(functools.partial(_compile, args), lines))
    return f"{name}: {len(lines)} entries, {size / 1e6:.1f} MB"


def _compile(args: Sequence[str], line: str) -> int:
    kind, *arguments = parse(line)
    cache.require_writes()
    try:
        return len(_KINDS[kind](*arguments)(*args))
    except Exception as error:
        raise KernelError(f"{error}\nThe recipe was {line}") from error
