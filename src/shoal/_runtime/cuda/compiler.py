"""Compiles kernel files to cubins with NVRTC."""

import functools
from typing import Any

from shoal._core.errors import KernelError
from shoal._runtime.cache import cached_binary
from shoal._runtime.cuda.module import PACKAGE, Module, Settings
from shoal._runtime.recipes import record

INSTALL_HINT = (
    'run `pip install ".[cu13]"` in a checkout of shoal, or `pip install ".[cu12]"` if '
    "nvidia-smi reports CUDA 12"
)
_PREFIX = f"{PACKAGE.as_posix()}/"  # a recipe leaves it out, to be used wherever shoal is installed
_OPTIONS = ("--std=c++17", "--device-as-default-execution-space")
# The first NVRTC version for each architecture that older supported versions do not know.
_FIRST_NVRTC = {
    **dict.fromkeys(("sm_100", "sm_101", "sm_120"), (12, 8)),
    **dict.fromkeys(("sm_103", "sm_121"), (12, 9)),
    **dict.fromkeys(("sm_88", "sm_110"), (13, 0)),
}


@functools.cache
def nvrtc_version() -> tuple[int, int]:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise KernelError(f"NVRTC could not be loaded ({error}); {INSTALL_HINT}") from error
    return major, minor


def cubin(module: Module, settings: Settings, arch: str) -> bytes:
    """Compile to machine code for exactly `arch`. PTX would not load on an older driver."""
    file, *folders = (x.as_posix().removeprefix(_PREFIX) for x in (module.path, *module.folders))
    record("gpu", arch)
    record("cubin", file, folders, settings)
    source = module.source(settings)
    key = (source, module.digest, _OPTIONS, arch, nvrtc_version())
    return cached_binary("cubin", key, lambda: _compile(module, source, arch))


def _unknown_arch_error(arch: str) -> KernelError:
    """Return the error for an architecture that this NVRTC does not support."""
    major, minor = nvrtc_version()
    needed = max(_FIRST_NVRTC.get(arch, (0, 0)), (major, minor + 1))
    version = "{}.{}".format(*needed)
    package = "nvidia-cuda-nvrtc-cu12" if major == 12 else "nvidia-cuda-nvrtc"
    remedy = f'pip install --upgrade "{package}>={version}"'
    if major == 12 and needed > (12, 9):  # 12.9 is the last release of CUDA 12
        version, remedy = "13.0", 'pip install ".[cu13]"'
    return KernelError(
        f"NVRTC {major}.{minor} cannot compile for {arch}, which needs NVRTC {version} or later; "
        f"run `{remedy}`"
    )


def _compile(module: Module, source: str, arch: str) -> bytes:
    from cuda.bindings import nvrtc

    if int(arch.removeprefix("sm_")) not in nvrtc.nvrtcGetSupportedArchs()[1]:
        raise _unknown_arch_error(arch)
    options = [*_OPTIONS, f"--gpu-architecture={arch}", *(f"-I{path}" for path in module.folders)]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"variant.cu", 0, [], [])

    def read(size_of: Any, copy: Any) -> bytes:
        content = bytes(size_of(program)[1])
        copy(program, content)
        return content

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        if status:
            log = read(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0")
            raise KernelError(
                f"NVRTC {nvrtc_version()} could not compile {module.path.name} for {arch} "
                f"({status.name}).\n{log.decode()}"
            )
        return read(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
