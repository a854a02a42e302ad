"""A GPU emulated on the host: the real kernel files, compiled by g++, behind the real launchers.

It shows wrong indexing, misaligned vectors and missing barriers. It cannot show memory ordering
between blocks, or speed.
"""

import ctypes
import functools
import itertools
import re
import subprocess
import tempfile
import threading
from pathlib import Path

from shoal._core.algorithm import DeviceProps
from shoal._runtime.cache import cached_binary, source_digest
from shoal._runtime.cuda.queue import Queue

HERE = Path(__file__).parent
COMMON_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-fcf-protection=none", f"-I{HERE}")
KERNEL_FLAGS = (
    *("-O0", "-fvisibility=hidden", "-fno-strict-aliasing", "-include", "intrinsics.h"),
    *("-fsanitize=alignment,bounds,shift,signed-integer-overflow", "-fno-sanitize-recover"),
    *("-pipe", "-nostdlib"),  # the runtime brings the libraries, which are slow to link
)
RUNTIME_FLAGS = ("-O2", "-Wl,--no-as-needed", "-lubsan")
FAULTS = {1: "threads disagree on a barrier", 2: "a write past the dynamic shared memory"}
ASSERTION = 3
one_launch_at_a_time = threading.Lock()


class DeviceAssertionError(RuntimeError):
    """A kernel's `require` failed. A GPU would report that at a later call."""


def load(source, flags, key=None, mode=ctypes.RTLD_LOCAL):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "library.so")

        def build():
            command = ["g++", *COMMON_FLAGS, *flags, "-x", "c++", "-", "-o", library]
            result = subprocess.run(command, input=source, text=True, capture_output=True)
            assert result.returncode == 0, result.stderr
            return library.read_bytes()

        key = (source, flags, key, source_digest("*.h", HERE))
        library.write_bytes(cached_binary("so", key, build))
        return ctypes.CDLL(library, mode)


@functools.cache
def runtime():
    return load((HERE / "runtime.cpp").read_text(), RUNTIME_FLAGS, mode=ctypes.RTLD_GLOBAL)


@functools.cache
def variant(module, settings):
    runtime()
    names = re.findall(r"(\w+)\(const Args args\)", module.path.read_text())
    entries = "".join(
        f'\nextern "C" __global__ void enter_{name}(const Args* args) {{ {name}(*args); }}'
        for name in names
    )
    flags = (*KERNEL_FLAGS, *(f"-I{folder}" for folder in module.folders))
    return load(module.source(settings) + entries, flags, module.digest)


class EmulatedGpu:
    """Programs call its functions in place of the driver's."""

    props = DeviceProps(
        "cuda", "sm_90", multiprocessors=2, cache_bytes=2**20, shared_bytes=227 << 10
    )

    context, supports_pdl = 1, True

    def __init__(self):
        self.seeds, self.kernels, self.failure = itertools.count(), [], threading.local()
        self.driver = {
            "cuCtxGetCurrent": c_function(1, lambda _: None),
            "cuCtxPushCurrent": c_function(1, lambda _: None),
            "cuCtxPopCurrent": c_function(1, lambda _: None),
            "cuMemsetD8Async": c_function(3, ctypes.memset),
            "cuMemcpyDtoDAsync": c_function(3, ctypes.memmove),
            "cuLaunchKernelEx": ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(self.launch_or_fail),
        }

    def queue(self, program, stream):
        return Queue(self, program, stream)

    def entry_point(self, name):
        return address_of(self.driver[name])

    def function(self, *kernel):
        self.kernels.append(kernel)
        return len(self.kernels) - 1

    def error(self, status):
        return vars(self.failure).pop("error")

    def launch_or_fail(self, configuration, function, parameters):
        try:
            grid = (ctypes.c_uint32 * 7).from_address(configuration)
            self.launch(*self.kernels[function], grid, ctypes.c_void_p.from_address(parameters))
        except BaseException as error:
            self.failure.error = error
            return 1
        return 0

    def launch(self, module, name, settings, grid, args):
        blocks, threads, shared_bytes = grid[::3]
        assert grid[1:3] == grid[4:6] == [1, 1]
        assert 0 < blocks < 2**31
        assert shared_bytes <= self.props.shared_bytes
        with one_launch_at_a_time:
            entry = variant(module, settings)[f"enter_{name}"]
            fault = runtime().launch(entry, args, blocks, threads, shared_bytes, next(self.seeds))
            if fault == ASSERTION:
                message = ctypes.CFUNCTYPE(ctypes.c_char_p)(("failed_assertion", runtime()))()
                raise DeviceAssertionError(message.decode())
        assert not fault, f"{name}: {FAULTS[fault]}"


def address_of(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def stream_in(configuration):
    """The stream of the `CUlaunchConfig` at an address."""
    return ctypes.c_int64.from_address(configuration + 32).value


def c_function(arguments, body):
    """One of the driver's that always succeeds."""

    def function(*words):
        body(*words)
        return 0

    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + arguments))(function)
