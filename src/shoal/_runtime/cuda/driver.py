"""GPUs and their streams, through the CUDA driver API."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from shoal._core.algorithm import DeviceProps
from shoal._core.errors import InvalidProblemError, KernelError, UnsupportedError
from shoal._core.interrupts import defer_interrupts
from shoal._runtime.cuda.compiler import INSTALL_HINT, cubin
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import LEGACY_STREAM, Kernel, Queue
from shoal._runtime.native import Word
from shoal._runtime.program import Program

try:
    from cuda.bindings import driver
except ImportError as error:
    raise KernelError(f"the GPU needs the package cuda-bindings; {INSTALL_HINT}") from error

_API_VERSION = 12000
_OLDEST_ARCH = 75
_FIRST_PDL_ARCH = 90
_DRIVER_HINT = (
    "check that `nvidia-smi` lists a GPU, and install NVIDIA's driver if it does not "
    "(on Ubuntu, `sudo ubuntu-drivers install`; in Docker, `docker run --gpus all`)"
)
_NVRTC_HINT = f"NVRTC may not match the driver; {INSTALL_HINT}"
_REMEDIES = {
    "CUDA_ERROR_NO_DEVICE": _DRIVER_HINT,
    "CUDA_ERROR_STUB_LIBRARY": f"take the toolkit's stubs out of LD_LIBRARY_PATH; {_DRIVER_HINT}",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "the driver was updated while in use; run `sudo reboot`",
    "CUDA_ERROR_NOT_INITIALIZED": "CUDA does not survive a fork; start workers with 'spawn'",
    "CUDA_ERROR_INVALID_IMAGE": _NVRTC_HINT,
    "CUDA_ERROR_NO_BINARY_FOR_GPU": _NVRTC_HINT,
}


def _checked(result: tuple[Any, ...]) -> Any:
    """Raise if a driver call failed. Otherwise return the value that follows its status."""
    if result[0]:
        raise _error(result[0])
    return result[-1]


def _error(status: Any) -> KernelError:
    text = (driver.cuGetErrorString(status)[1] or b"").decode()
    remedy = _REMEDIES.get(status.name, "`python -m shoal` reports on the installation")
    return KernelError(f"the CUDA driver failed with {status.name} ({text}); {remedy}")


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
    """Return the name of the GPU that owns an address."""
    gpu_count()
    ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return f"cuda:{_checked(driver.cuPointerGetAttribute(ordinal, address))}"


class _CompilingQueue(Queue):
    """Compiles a program's kernels at the same time, and loads them when it is finished."""

    _gpu: "Gpu"

    def _handle(self, kernel: Kernel) -> Word:
        self._gpu.start_compiling(kernel.module, kernel.settings)
        return self.program.late_constant(lambda: int(self._gpu.function(*kernel)))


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
        sizes = "MULTIPROCESSOR_COUNT", "L2_CACHE_SIZE", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"
        self.props = DeviceProps("cuda", f"sm_{arch}", *map(attribute, sizes))
        self.supports_pdl = arch >= _FIRST_PDL_ARCH
        self.context = int(_checked(driver.cuDevicePrimaryCtxRetain(handle)))
        self.function = functools.cache(self._function)
        self.start_compiling = functools.cache(self._start_compiling)
        self._module = functools.cache(self._load)
        self.entry_point = functools.cache(self._entry_point)

    def queue(self, program: Program, stream: Word) -> Queue:
        return _CompilingQueue(self, program, stream)

    @staticmethod
    def _entry_point(name: str) -> int:
        flags = driver.CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM
        status, address, _ = driver.cuGetProcAddress(name.encode(), _API_VERSION, int(flags))
        return int(_checked((status, address)))

    @staticmethod
    def error(status: int) -> KernelError:
        return _error(driver.CUresult(status))

    def is_capturing(self, stream: int) -> bool:
        """Return whether a graph is being captured on `stream`.

        The legacy stream never captures, and the query fails if a stream that it blocks does.
        """
        with self.current():
            status, capture = driver.cuStreamIsCapturing(stream or LEGACY_STREAM)
        return not status and bool(capture)

    def order(self, earlier: int, later: int) -> None:
        """Make the stream `later` wait for the work now on `earlier`, without blocking the host.

        Do nothing if only one of the two is being captured into a graph.
        """
        if self.is_capturing(earlier) != self.is_capturing(later):
            return
        with self.current():
            event = _checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            try:
                _checked(driver.cuEventRecord(event, earlier or LEGACY_STREAM))
                _checked(driver.cuStreamWaitEvent(later or LEGACY_STREAM, event, 0))
            finally:
                driver.cuEventDestroy(event)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        _checked(driver.cuCtxPushCurrent(self.context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def _start_compiling(self, module: Module, settings: Settings) -> Callable[[], bytes]:
        """Compile on another thread. Return a function that waits for the binary."""
        binaries: list[bytes] = []
        build = functools.partial(cubin, module, settings, self.props.arch)

        def attempt() -> None:
            with contextlib.suppress(Exception):  # `result` tries again, and raises
                binaries.append(build())

        def result() -> bytes:
            if thread.is_alive():
                thread.join()
            return binaries.pop() if binaries else build()

        thread = threading.Thread(target=attempt)
        with contextlib.suppress(RuntimeError):  # no thread can start while Python exits
            thread.start()
        return result

    def _load(self, module: Module, settings: Settings) -> Any:
        binary = self.start_compiling(module, settings)()
        with self.current():
            return _checked(driver.cuModuleLoadData(binary))

    @defer_interrupts()
    def _function(self, file: Module, name: str, settings: Settings) -> Any:
        module = self._module(file, settings)
        with self.current():
            function = _checked(driver.cuModuleGetFunction(module, name.encode()))
            # A kernel must opt in to more than 48 KB of shared memory.
            keys = driver.CUfunction_attribute
            fixed = driver.cuFuncGetAttribute(keys.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
            dynamic = keys.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            spare = self.props.shared_bytes - _checked(fixed)
            _checked(driver.cuFuncSetAttribute(function, dynamic, spare))
        return function
