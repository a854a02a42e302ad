"""The queue that adds launches to a program, as calls of the CUDA driver."""

import ctypes
from collections.abc import Mapping
from typing import TYPE_CHECKING

from shoal._runtime.cuda.queue import Launch
from shoal._runtime.native import Word
from shoal._runtime.program import Program
from shoal._runtime.symbols import sym_min

if TYPE_CHECKING:
    from shoal._runtime.cuda.driver import Gpu

# The `CUlaunchAttribute` that lets a kernel start before the one ahead of it has ended.
_EARLY = (ctypes.c_int64 * 9)(6, 1)
_HIGH = 1 << 32  # the second of two `unsigned` fields in a word
_TOO_MANY_BLOCKS = 2**31


class Stream:
    """A `Queue`. The GPU's context is current until the program ends, and then the thread's own."""

    def __init__(self, gpu: "Gpu", program: Program, handle: Word) -> None:
        self._gpu, self._program, self._handle = gpu, program, handle
        self._call("cuCtxGetCurrent", current := program.words([0]))
        with program.when(program.load(current) != gpu.context):
            pushed = self._call("cuCtxPushCurrent", gpu.context) == 0
        with program.finally_(), program.when(pushed):
            program.call(gpu.entry_point("cuCtxPopCurrent"), current)

    def launch(self, launch: Launch, workspace: int, operands: Mapping[str, int]) -> None:
        program, kernel = self._program, launch.kernel
        early = self._gpu.supports_pdl and kernel.name in kernel.module.pdl_kernels
        blocks, threads = sym_min(launch.blocks, _TOO_MANY_BLOCKS), kernel.settings.threads
        shape = blocks + _HIGH, 1 + threads * _HIGH, 1 + _HIGH, launch.shared_bytes
        configuration = program.words([*shape, self._handle, ctypes.addressof(_EARLY), early])
        parameters = program.words([program.words(launch.args(workspace, operands))])
        function = int(self._gpu.function(*kernel))
        self._call("cuLaunchKernelEx", configuration, function, parameters, 0)

    def clear(self, address: int, size: int, byte: int = 0) -> None:
        self._call("cuMemsetD8Async", address, byte, size, self._handle)

    def copy(self, target: int, source: int, size: int) -> None:
        with self._program.when(size):
            self._call("cuMemcpyDtoDAsync", target, source, size, self._handle)

    def _call(self, name: str, *words: Word) -> Word:
        status = self._program.call(self._gpu.entry_point(name), *words) & _HIGH - 1
        self._program.fail_if(status, self._gpu.error, status)
        return status
