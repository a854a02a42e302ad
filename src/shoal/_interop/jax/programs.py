"""The programs that XLA runs, which are built from a problem's text alone."""

import functools
from array import array
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax

from shoal._core.algorithm import Algorithm, choose_algorithm
from shoal._core.errors import UnsupportedError
from shoal._core.options import options
from shoal._core.primitive import PRIMITIVES
from shoal._core.sizes import CACHE_ENTRIES, WORKSPACE_ALIGNMENT, round_up
from shoal._interop.base import Specs
from shoal._interop.encoding import decoded
from shoal._interop.jax import ffi
from shoal._runtime.cpu import fenv
from shoal._runtime.devices import DEVICES
from shoal._runtime.native import Word, linker
from shoal._runtime.program import Executable, Program
from shoal._runtime.symbols import Address


class Problem(NamedTuple):
    """All that a custom call's text says. It names no device, since hosts share their HLO."""

    primitive: str
    params: Any
    specs: Specs
    deterministic: bool
    platform: str
    threads: int | None  # of the CPU
    workspace_bytes: int = 0  # if any, they are the last result, with slack to align them

    @fenv.using(fenv.AT_IMPORT)
    def algorithm(self, device: str) -> Algorithm:
        props, primitive = DEVICES[device].props, PRIMITIVES[self.primitive]
        return choose_algorithm(
            primitive.candidates(props, self.params, self.specs), self.deterministic
        )


@functools.cache
def device_name(device: Any) -> str:
    if device.platform == "cpu":
        return "cpu"
    if "cuda" not in device.client.platform_version:
        raise UnsupportedError(f"an array is on {device}; it must be on the CPU or on CUDA")
    return f"cuda:{device.local_hardware_id}"


def devices_of(platform: str) -> set[str]:
    return set(map(device_name, jax.local_devices(backend=platform)))


@functools.lru_cache(maxsize=CACHE_ENTRIES)
def checker(problem: Problem) -> Executable | None:
    """What raises on the CPU if the inputs at its addresses would make a run raise."""
    algorithm = problem.algorithm("cpu")
    if type(algorithm).check is Algorithm.check:
        return None
    program = Program([None] * sum(spec is not None for spec in problem.specs))
    operands = _operands(problem, map(Address.of, program.inputs))
    with options(threads=problem.threads):
        algorithm.check(DEVICES["cpu"].queue(program, 0), *operands)
    return program.finish()


class _Table:
    """A problem's programs for the devices of this process, as `ffi.py` reads them.

    Building one loads all of its kernels. A first run may already be under capture, or be left to a
    thread that cannot take the GIL because Python is exiting.
    """

    def __init__(self, text: str) -> None:
        problem: Problem = decoded(text)
        if problem.platform == "cpu":
            self._executables = [_runner(problem, "cpu")]
        else:
            gpus = {int(name.partition(":")[2]): name for name in devices_of(problem.platform)}
            self._executables = [
                _runner(problem, gpus[at]) if at in gpus else _failing("the GPU is not JAX's own")
                for at in range(max(gpus) + 2)
            ]
        addresses = [each.address for each in self._executables]
        self.words = array("q", [0, len(addresses) - 1, *addresses])
        self.acquired = 0


table = functools.lru_cache(maxsize=CACHE_ENTRIES)(_Table)
_held: set[_Table] = ffi.immortal(set())  # by XLA, unless it has dropped them since


def _acquire(text: str) -> int:
    found = table(text)
    with linker.LOCK:
        if found not in _held:
            _held.difference_update([x for x in _held if x.words[ffi.DROPPED] == x.acquired])
            _held.add(found)
        found.acquired += 1
    return found.words.buffer_info()[0]


def _runner(problem: Problem, device: str) -> Executable:
    try:
        algorithm = problem.algorithm(device)
    except UnsupportedError as error:  # a card that is too old fails only if it runs
        return _failing(str(error))
    if algorithm.workspace_bytes > problem.workspace_bytes:
        return _failing("this program was compiled for another device or version; recompile it")
    outputs = PRIMITIVES[problem.primitive].infer(problem.params, *problem.specs)
    buffers = sum(spec is not None for spec in (*problem.specs, *outputs))
    program = Program([None] * (1 + buffers + bool(problem.workspace_bytes)))
    stream, *addresses = map(Address.of, program.inputs)
    workspace = round_up(addresses.pop(), WORKSPACE_ALIGNMENT) if problem.workspace_bytes else 0
    if device == "cpu":  # XLA's threads flush subnormals to zero
        fenv.emit_using(program, fenv.AT_IMPORT)
    with options(threads=problem.threads), fenv.using(fenv.AT_IMPORT):
        queue = DEVICES[device].queue(program, stream)
        algorithm.run(queue, workspace, *_operands(problem, addresses))
    for load in program.loaders:
        load()
    return program.finish()


def _operands(problem: Problem, addresses: Iterable[Word]) -> list[Word]:
    """With 0 for each input that is absent."""
    remaining = iter(addresses)
    return [*[0 if spec is None else next(remaining) for spec in problem.specs], *remaining]


def _failing(message: str) -> Executable:
    program = Program([])
    program.fail_if(1, lambda: UnsupportedError(message))
    return program.finish()


ffi.register(_acquire)
