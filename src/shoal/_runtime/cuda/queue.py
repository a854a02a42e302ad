"""Kernel launches, and the queue that appends them to a program as calls of the CUDA driver."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from shoal._core.algorithm import Algorithm
from shoal._core.errors import UnsupportedError
from shoal._core.sizes import MAX_RANK
from shoal._core.symbolic import specialize
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.native import Word
from shoal._runtime.program import Program
from shoal._runtime.symbols import sym_min

# These stream handles mean the same in every library. The meaning of 0 depends on its build.
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2

# A `CUlaunchAttribute` that sets `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION` to 1.
_PDL_ATTRIBUTE = (ctypes.c_int64 * 9)(6, 1)
_HIGH = 1 << 32  # the unit of the upper of two `unsigned` fields that share a word
_TOO_MANY_BLOCKS = 2**31  # a larger grid is clamped to this, so that it fails rather than wraps


class Kernel(NamedTuple):
    """One kernel of one variant of a file. `settings.threads` is its block size."""

    module: Module
    name: str
    settings: Settings


class Launch:
    """A kernel, its grid, and the fields of its `Args` that do not depend on the operands.

    `scalars` holds integers and arrays of them. `offsets` places pointers in the workspace. A field
    that is set neither here nor by `Queue.launch` is 0.
    """

    def __init__(
        self,
        kernel: Kernel,
        blocks: int,
        scalars: Mapping[str, int | Sequence[int]],
        offsets: Mapping[str, int] | None = None,
        shared_bytes: int = 0,
    ) -> None:
        self._kernel, self.blocks, self.shared_bytes = kernel, blocks, shared_bytes
        self._scalars, self._offsets = dict(scalars), dict(offsets or {})

    @property
    def kernel(self) -> Kernel:
        """The kernel. Symbols in its settings are specialized only now, when it is launched."""
        kernel: Kernel = specialize(self._kernel)
        return kernel

    def args(self, workspace: int, operands: Mapping[str, int]) -> list[int]:
        """Return the words of the kernel's `Args`."""
        fields = self._kernel.module.fields
        words = [0] * fields[""]
        pointers = {name: workspace + at for name, at in self._offsets.items()}
        for name, value in {**self._scalars, **pointers, **operands}.items():
            values = value if isinstance(value, Sequence) else [value]
            words[fields[name] : fields[name] + len(values)] = values
        return words


class Driver(Protocol):
    """The parts of `driver.Gpu` that a queue uses."""

    context: int
    supports_pdl: bool

    def function(self, module: Module, name: str, settings: Settings, /) -> Any: ...
    def entry_point(self, name: str) -> int: ...
    def error(self, status: int) -> Exception: ...


class Queue:
    """Appends work on one CUDA stream to a program.

    The GPU's context is current until the program ends, and then the previous one is restored.
    """

    def __init__(self, gpu: Driver, program: Program, stream: Word) -> None:
        self._gpu, self.program, self._stream = gpu, program, stream
        self._call("cuCtxGetCurrent", current := program.words([0]))
        with program.when(program.load(current) != gpu.context):
            pushed = self._call("cuCtxPushCurrent", gpu.context) == 0
        with program.finally_(), program.when(pushed):
            program.call(gpu.entry_point("cuCtxPopCurrent"), current)

    def launch(self, launch: Launch, workspace: int, operands: Mapping[str, int]) -> None:
        """Launch a kernel. `operands` holds the remaining fields of its `Args`."""
        program, kernel = self.program, launch.kernel
        pdl = self._gpu.supports_pdl and kernel.name in kernel.module.pdl_kernels
        blocks, threads = sym_min(launch.blocks, _TOO_MANY_BLOCKS), kernel.settings.threads
        # A `CUlaunchConfig`: the grid (blocks, 1, 1), the block (threads, 1, 1), and so on.
        shape = blocks + _HIGH, 1 + threads * _HIGH, 1 + _HIGH, launch.shared_bytes
        config = program.words([*shape, self._stream, ctypes.addressof(_PDL_ATTRIBUTE), pdl])
        parameters = program.words([program.words(launch.args(workspace, operands))])
        self._call("cuLaunchKernelEx", config, self._handle(kernel), parameters, 0)

    def clear(self, address: int, size: int, byte: int = 0) -> None:
        """Set `size` bytes to `byte`."""
        self._call("cuMemsetD8Async", address, byte, size, self._stream)

    def copy(self, target: int, source: int, size: int) -> None:
        """Copy `size` bytes."""
        with self.program.when(size):
            self._call("cuMemcpyDtoDAsync", target, source, size, self._stream)

    def _handle(self, kernel: Kernel) -> Word:
        return int(self._gpu.function(*kernel))

    def _call(self, name: str, *words: Word) -> Word:
        status = self.program.call(self._gpu.entry_point(name), *words) & _HIGH - 1
        self.program.fail_if(status, self._gpu.error, status)
        return status


class KernelSequence(Algorithm):
    """An algorithm that runs `launches` in order. `operands` names their fields of `Args`."""

    launches: Sequence[Launch]
    operands: Sequence[str]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        for launch in self.launches:
            queue.launch(launch, workspace, dict(zip(self.operands, operands, strict=False)))


def pack_axes(axes: Sequence[tuple[int, ...]]) -> list[int]:
    """Pack the result of `coalesce_axes` into the array that `locate` in axes.cuh reads."""
    if len(axes) > MAX_RANK:
        raise UnsupportedError(f"the operands have {len(axes)} axes; {MAX_RANK} is the most")
    slowest = [(0, *axes[0][1:])] if axes else []
    return [word for axis in (*reversed(axes[1:]), *slowest) for word in axis]
