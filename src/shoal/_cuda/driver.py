"""GPUs and their streams, through the CUDA driver API."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from shoal._core.algorithm import DeviceFacts
from shoal._core.errors import InvalidProblemError, KernelError, UnsupportedError
from shoal._cuda.compiler import INSTALL_HINT, cubin
from shoal._cuda.module import Module
from shoal._cuda.queue import Kernel, Launch

try:
    from cuda.bindings import driver
except ImportError as error:
    raise KernelError(f"the GPU needs the package cuda-bindings; {INSTALL_HINT}") from error

_OLDEST_ARCH = 75
_DRIVER_HINT = "check that nvidia-smi lists a GPU, and install NVIDIA's driver if it does not"
_REMEDIES = {
    "CUDA_ERROR_NO_DEVICE": _DRIVER_HINT,
    "CUDA_ERROR_NOT_INITIALIZED": "CUDA does not survive a fork; start workers with 'spawn'",
    "CUDA_ERROR_INVALID_IMAGE": f"NVRTC may be newer than the driver; {INSTALL_HINT}",
}


def _checked(result: tuple[Any, ...]) -> Any:
    """The value that a driver call returned beside its status, if any."""
    status = result[0]
    if status:
        text = (driver.cuGetErrorString(status)[1] or b"").decode()
        remedy = _REMEDIES.get(status.name, "`python -m shoal` reports on the installation")
        raise KernelError(f"the CUDA driver failed with {status.name} ({text}); {remedy}")
    return result[-1]


@functools.cache
def gpu_count() -> int:
    try:
        status = driver.cuInit(0)
    except RuntimeError as error:
        raise KernelError(f"the CUDA driver could not be loaded; {_DRIVER_HINT}") from error
    _checked(status)
    return int(_checked(driver.cuDeviceGetCount()))


def driver_version() -> tuple[int, int]:
    major, rest = divmod(_checked(driver.cuDriverGetVersion()), 1000)
    return major, rest // 10


def device_of(address: int) -> str:
    """The name of the GPU that owns an address."""
    gpu_count()
    ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return f"cuda:{_checked(driver.cuPointerGetAttribute(ordinal, address))}"


class Gpu:
    """One GPU, used through the primary context that the frameworks share."""

    def __init__(self, ordinal: int) -> None:
        if ordinal >= gpu_count():
            raise InvalidProblemError(f"device is cuda:{ordinal}, but {gpu_count()} GPUs are seen")
        handle = _checked(driver.cuDeviceGet(ordinal))

        def attribute(name: str) -> int:
            key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_checked(driver.cuDeviceGetAttribute(key, handle)))

        arch = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        self.name = _checked(driver.cuDeviceGetName(128, handle)).partition(b"\0")[0].decode()
        if arch < _OLDEST_ARCH:
            raise UnsupportedError(f"{self.name} is sm_{arch}; sm_{_OLDEST_ARCH} is the oldest")
        self.facts = DeviceFacts(
            "cuda", f"sm_{arch}", attribute("MULTIPROCESSOR_COUNT"), attribute("L2_CACHE_SIZE")
        )
        self._context = int(_checked(driver.cuDevicePrimaryCtxRetain(handle)))
        self.function = functools.cache(self._function)
        self._module = functools.cache(self._load)

    def queue(self, stream: int) -> "_Stream":
        return _Stream(self, stream)

    def rehearsal(self) -> "_Rehearsal":
        return _Rehearsal(self)

    def in_context(self, call: Callable[..., Any], *args: Any) -> Any:
        """Make a driver call. This thread may have no context, or that of another GPU."""
        if int(driver.cuCtxGetCurrent()[1] or 0) == self._context:
            return _checked(call(*args))
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            return _checked(call(*args))
        finally:
            driver.cuCtxPopCurrent()

    def _load(self, module: Module, settings: NamedTuple) -> Any:
        return self.in_context(driver.cuModuleLoadData, cubin(module, settings, self.facts.arch))

    def _function(self, kernel: Kernel) -> Any:
        module = self._module(kernel.module, kernel.settings)
        return self.in_context(driver.cuModuleGetFunction, module, kernel.name.encode())


class _Stream:
    def __init__(self, gpu: Gpu, stream: int) -> None:
        self._gpu = gpu
        self._stream = stream

    def launch(self, launch: Launch, workspace: int, operands: Mapping[str, int]) -> None:
        gpu, words = self._gpu, launch.pack(workspace, operands)
        parameters = words[-1] + 8 * (len(words) - 1)
        grid = launch.blocks, 1, 1, launch.threads, 1, 1, launch.shared_bytes
        function = gpu.function(launch.kernel)
        gpu.in_context(driver.cuLaunchKernel, function, *grid, self._stream, parameters, 0)

    def clear(self, address: int, size: int) -> None:
        self._gpu.in_context(driver.cuMemsetD8Async, address, 0, size, self._stream)


class _Rehearsal:
    """Loading a kernel allocates and may synchronise, so a plan does it ahead of `run`."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def launch(self, launch: Launch, workspace: int, operands: Mapping[str, int]) -> None:
        self._gpu.function(launch.kernel)

    def clear(self, address: int, size: int) -> None:
        return
