"""`python -m shoal`: reports on the installation, or fills the kernel cache ahead of time."""

import argparse
import contextlib
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib import metadata
from pathlib import Path
from platform import machine, platform, python_version
from typing import Any

from shoal import __version__
from shoal._core.errors import ShoalError
from shoal._core.options import current_options
from shoal._runtime.cache import cache_folder
from shoal._runtime.cuda.compiler import nvrtc_version
from shoal._runtime.native.targets import LEVELS
from shoal._runtime.recipes import VARIABLE

_DEPENDENCIES = ("numpy", "numba", "llvmlite", "platformdirs")
_FRAMEWORKS = ("torch", "cupy", "cupy-cuda12x", "cupy-cuda13x", "jax")
_INTEGRATIONS = ("dask", "torch_geometric")


def _installed(*distributions: str) -> dict[str, str]:
    """Return "name version" for each installed distribution, without importing any."""
    found = {}
    for name in distributions:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = f"{name} {metadata.version(name)}"
    return found


def _dependencies() -> Iterator[str]:
    found = _installed(*_DEPENDENCIES, "cuda-bindings")
    yield ", ".join(found.values())
    if missing := [name for name in _DEPENDENCIES if name not in found]:
        yield f"missing {', '.join(missing)}; run `pip install .` in a checkout of shoal"


def _frameworks() -> Iterator[str]:
    found = _installed(*_FRAMEWORKS)
    listed = found | _installed(*_INTEGRATIONS)
    yield ", ".join(listed.values()) or "none; NumPy arrays work on the CPU"
    if not found:
        yield (
            'for gradients or GPU arrays, run `pip install ".[torch]"` in a checkout of shoal; '
            'for CuPy, ".[cupy-cu13]" or ".[cupy-cu12]"'
        )
    elif found.get("torch", "").endswith("+cpu") and shutil.which("nvidia-smi"):
        yield "this torch is a CPU build; GPU tensors need a CUDA build"


def _gpus() -> Iterator[str]:
    from shoal._runtime.cuda import driver

    count = driver.gpu_count()
    yield "{} found; the driver supports CUDA {}.{}".format(count, *driver.driver_version())
    for ordinal in range(count):
        try:
            gpu = driver.Gpu(ordinal)
            yield f"cuda:{ordinal} is {gpu.name} ({gpu.props.arch})"
        except ShoalError as error:
            yield f"cuda:{ordinal} is unavailable: {error}"


def _cache() -> Iterator[str]:
    folder = cache_folder()
    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    yield f"{folder}: {len(sizes)} entries, {sum(sizes) / 1e6:.1f} MB"
    yield "safe to delete; SHOAL_CACHE_DIR moves it"


_SECTIONS: dict[str, Callable[[], Iterable[str]]] = {
    "shoal": lambda: [f"{__version__}, on Python {python_version()} ({platform()})"],
    "Dependencies": _dependencies,
    "Frameworks": _frameworks,
    "CPU": lambda: [f"{machine()}, {current_options().threads} threads"],
    "GPUs": _gpus,
    "NVRTC": lambda: ["{}.{}".format(*nvrtc_version())],
    "Cache": _cache,
}


def _report() -> None:
    """Describe the installation, and say what to install if a part is missing."""
    for title, section in _SECTIONS.items():
        lines: list[str] = []
        try:
            lines.extend(section())
        except (ShoalError, ImportError, OSError) as error:
            lines.append(f"unavailable: {error}")
        print(f"{title:<14}" + f"\n{'':<14}".join(lines))


def _arch(name: str) -> str:
    if not re.fullmatch(r"sm_\d+", name):
        raise argparse.ArgumentTypeError(f"{name!r} is not an architecture such as sm_90")
    return name


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m shoal", description="Without a command, report on the installation."
    )
    command = parser.add_subparsers(dest="command").add_parser(
        "compile", help="fill the kernel cache ahead of time"
    )
    command.add_argument("file", type=Path, help=f"the file that a run wrote under {VARIABLE}")
    more: dict[str, Any] = {"action": "append", "default": []}
    command.add_argument("--cpu", choices=LEVELS, help="also compile for this level", **more)
    command.add_argument("--gpu", type=_arch, help="also compile for this, such as sm_90", **more)
    args = parser.parse_args()
    if args.command is None:
        return _report()
    from shoal._runtime.precompile import precompile

    try:
        for summary in precompile(args.file, args.cpu, args.gpu):
            print(summary, flush=True)
    except (ShoalError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
