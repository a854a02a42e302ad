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

from shoal._core.algorithm import DeviceFacts
from shoal._core.cache import cached_binary, source_digest
from shoal._cuda.tape import Clear, Tape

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
    facts = DeviceFacts(
        "cuda", "sm_90", multiprocessors=2, cache_bytes=2**20, shared_bytes=227 << 10
    )

    def __init__(self):
        self.seeds = itertools.count()

    def runner(self, algorithm, operands):
        return functools.partial(self.play, Tape(algorithm, operands))

    def play(self, tape, stream, *addresses):
        words, _ = tape.filled(addresses)
        for command, position in tape.commands:
            if isinstance(command, Clear):
                ctypes.memset(words[position], *command)
            else:
                self.launch(command, ctypes.c_void_p(words[position]))

    def launch(self, launch, args):
        kernel, (blocks, _, _, threads, _, _, shared_bytes) = launch.kernel, launch.grid
        assert 0 < blocks < 2**31
        assert shared_bytes <= self.facts.shared_bytes
        with one_launch_at_a_time:
            entry = variant(kernel.module, kernel.settings)[f"enter_{kernel.name}"]
            fault = runtime().launch(entry, args, blocks, threads, shared_bytes, next(self.seeds))
            if fault == ASSERTION:
                message = ctypes.CFUNCTYPE(ctypes.c_char_p)(("failed_assertion", runtime()))()
                raise DeviceAssertionError(message.decode())
        assert not fault, f"{kernel.name}: {FAULTS[fault]}"
