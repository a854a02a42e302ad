"""`python -m shoal`: reports on the installation, and says what to install if a part is missing."""

import contextlib
import shutil
from collections.abc import Callable, Iterable, Iterator
from importlib import metadata
from platform import machine, platform, python_version

from shoal import __version__
from shoal._core.errors import ShoalError
from shoal._core.options import current_options
from shoal._runtime.cache import cache_folder
from shoal._runtime.cuda.compiler import nvrtc_version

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


def main() -> None:
    for title, section in _SECTIONS.items():
        lines: list[str] = []
        try:
            lines.extend(section())
        except (ShoalError, ImportError, OSError) as error:
            lines.append(f"unavailable: {error}")
        print(f"{title:<14}" + f"\n{'':<14}".join(lines))


if __name__ == "__main__":
    main()
