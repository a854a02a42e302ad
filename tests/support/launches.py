"""The kernels that a problem launches on a GPU, found without one."""

import contextlib
from types import SimpleNamespace

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DTYPES
from tests.support.emulator import EmulatedGpu

# The numbers of rows and of segments in a problem, and a size that needs 64-bit indices.
N, S, HUGE = 10**6, 10**4, 2**32


class Recorder(list):
    program = SimpleNamespace(loop=lambda count: contextlib.nullcontext(0))

    def launch(self, launch, workspace, operands):
        self.append(launch.kernel)

    def clear(self, address, size, byte=0):
        pass


def spec(dtype, *shape):
    return Spec(shape, DTYPES[dtype])


def h100(arch="sm_90"):
    shared_bytes = {"sm_75": 64, "sm_80": 163}.get(arch, 227) << 10
    return DeviceProps("cuda", arch, 132, 50 * 2**20, shared_bytes)


class Unlaunched(EmulatedGpu):
    """An H100 that notes the kernels that it loads and launches, and runs none."""

    props = h100()

    def __init__(self):
        super().__init__()
        self.launched = []
        self.driver["cuMemsetD8Async"] = self.driver["cuCtxGetCurrent"]

    def launch(self, module, name, settings, grid, args):
        self.launched.append((module, name, settings))


def launches(props, primitive, params, *specs):
    """The kernels of every algorithm that could be chosen."""
    recorder = Recorder()
    operands = [0] * (len(specs) + len(primitive.infer(params, *specs)))
    for algorithm in primitive.candidates(props, params, specs):
        algorithm.run(recorder, 0, *operands)
    return recorder


def steps(signature, low, high):
    """The sizes in (low, high] at which `signature(size)` changes, never to change back."""
    if signature(low) == signature(high):
        return []
    middle = (low + high) // 2
    return (
        [high] if middle == low else steps(signature, low, middle) + steps(signature, middle, high)
    )
