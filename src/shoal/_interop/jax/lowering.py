"""Lowers a primitive to an XLA custom call, and builds the programs that the call runs.

The call's only attribute is its `Problem` as JSON. The programs are built from that text alone, so
a process can run an executable that it loaded from JAX's persistent cache.

`jax.export` gets another call, which `exported.py` describes and loads.
"""

import contextlib
import functools
import json
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax.interpreters import mlir

from shoal._core.algorithm import Algorithm, choose_algorithm
from shoal._core.arrays import Arrays, Spec
from shoal._core.dtypes import DTYPES
from shoal._core.errors import UnsupportedError
from shoal._core.options import current_options, options
from shoal._core.primitive import PRIMITIVES, NoOp, PrimitiveCall
from shoal._core.sizes import CACHE_ENTRIES, WORKSPACE_ALIGNMENT, round_up
from shoal._core.symbolic import is_symbolic
from shoal._interop.base import Specs
from shoal._interop.encoding import decode_params, encode_params, source_digest
from shoal._interop.jax import ffi
from shoal._interop.numpy import ADAPTER as NUMPY
from shoal._runtime.cpu import fenv
from shoal._runtime.devices import DEVICES
from shoal._runtime.native import Word, linker
from shoal._runtime.program import Executable, Program
from shoal._runtime.symbols import Address


class Problem(NamedTuple):
    """The description of a custom call. It names no device, because hosts share their HLO."""

    primitive: str
    params: Any
    specs: Specs
    deterministic: bool
    platform: str
    threads: int | None  # the number of CPU threads
    workspace_bytes: int = 0  # this includes slack to align the workspace

    @classmethod
    def of(cls, call: PrimitiveCall, inputs: Arrays, platform: str) -> "Problem":
        specs = NUMPY.specs(inputs)
        threads = current_options().threads if platform == "cpu" else None
        return cls(call.primitive.name, call.params, specs, call.deterministic, platform, threads)

    def encode(self) -> str:
        specs = [spec and (spec.shape, spec.dtype.name) for spec in self.specs]
        return encode_params(**self._asdict() | {"specs": specs}, source=source_digest())[0]

    @classmethod
    def decode(cls, text: str) -> "Problem":
        fields = json.loads(text)
        if not isinstance(fields, dict) or fields["source"] != source_digest():
            raise UnsupportedError(
                "this program holds calls of another version of shoal; recompile it"
            )
        fields["params"] = decode_params(PRIMITIVES[fields["primitive"]], text)
        fields["specs"] = tuple(x and Spec(tuple(x[0]), DTYPES[x[1]]) for x in fields["specs"])
        return cls(*(fields[name] for name in cls._fields))

    def with_workspace(self) -> "Problem":
        """Size the workspace. The device is known only when the call runs, so it suits them all."""
        size = max((each.workspace_bytes for each in self.algorithms()), default=0)
        return self._replace(workspace_bytes=size and size + WORKSPACE_ALIGNMENT)

    def algorithms(self) -> Iterator[Algorithm]:
        for device in devices_of(self.platform):
            with contextlib.suppress(UnsupportedError):  # an old GPU fails only if it runs
                yield self.algorithm(device)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return PRIMITIVES[self.primitive].infer(self.params, *self.specs)

    @fenv.using(fenv.AT_IMPORT)
    def algorithm(self, device: str) -> Algorithm:
        props, primitive = DEVICES[device].props, PRIMITIVES[self.primitive]
        candidates = primitive.candidates(props, self.params, self.specs)
        return choose_algorithm(candidates, self.deterministic)


@functools.cache
def device_name(device: Any) -> str:
    if device.platform == "cpu":
        return "cpu"
    if "cuda" not in device.client.platform_version:
        raise UnsupportedError(f"an array is on {device}; it must be on the CPU or on CUDA")
    return f"cuda:{device.local_hardware_id}"


def devices_of(platform: str) -> set[str]:
    return set(map(device_name, jax.local_devices(backend=platform)))


def custom_call(problem: Problem, context: Any, values: Sequence[Any]) -> Sequence[Any]:
    """Emit the call. Bytes for a workspace, or for an exported call's sizes, are extra results."""
    outputs, in_place = context.avals_out, PRIMITIVES[problem.primitive].in_place
    shapes: list[tuple[int, ...]]
    if context.module_context.lowering_parameters.for_export:
        text, sizes = encode_params(
            problem.params,
            primitive=problem.primitive,
            present=[spec is not None for spec in problem.specs],
            outputs=len(outputs),
            deterministic=problem.deterministic,
            symbolic=any(is_symbolic(size) for each in context.avals_in for size in each.shape),
        )
        target, shapes = ffi.EXPORTED_TARGET, [(0, size) for size in sizes]
    elif any(
        isinstance(each, NoOp) for each in problem.algorithms()
    ):  # XLA refuses an empty CUDA graph
        if in_place:
            return values[:1]
        return [mlir.ir_constant(np.zeros(each.shape, each.dtype)) for each in outputs]
    else:
        problem = problem.with_workspace()
        call_state(text := problem.encode())  # build it now, while an error can keep its class
        target, shapes = ffi.TARGET, [(size,)] if (size := problem.workspace_bytes) else []
    extra = [jax.core.ShapedArray(shape, np.uint8) for shape in shapes]
    rule = jax.ffi.ffi_lowering(target, operand_output_aliases={0: 0} if in_place else {})
    results = rule(context.replace(avals_out=[*outputs, *extra]), *values, problem=text)
    return list(results)[: len(outputs)]


@functools.lru_cache(maxsize=CACHE_ENTRIES)
def checker(problem: Problem) -> Executable | None:
    """Return a CPU program that only checks the values of the inputs, if they need a check."""
    algorithm = problem.algorithm("cpu")
    if type(algorithm).check is Algorithm.check:
        return None
    program = Program([None] * sum(spec is not None for spec in problem.specs))
    operands = _operands(problem, map(Address.of, program.inputs))
    with options(threads=problem.threads):
        algorithm.check(DEVICES["cpu"].queue(program, 0), *operands)
    return program.finish()


class _CallState:
    """A problem's program for each device of this process, in the layout that `ffi.py` reads.

    All kernels are loaded here, because the first run may be under graph capture, or on a thread
    that cannot take the GIL because Python is exiting.
    """

    def __init__(self, text: str) -> None:
        problem = Problem.decode(text)
        if problem.platform == "cpu":
            self._executables = [_build(problem, "cpu")]
        else:
            gpus = {int(name.partition(":")[2]): name for name in devices_of(problem.platform)}
            self._executables = [
                _build(problem, gpus[at]) if at in gpus else _failure("the GPU is not JAX's own")
                for at in range(max(gpus) + 2)
            ]
        addresses = [each.address for each in self._executables]
        self.words = array("q", [0, problem.workspace_bytes, len(addresses) - 1, *addresses])
        self.acquired = 0


call_state = functools.lru_cache(maxsize=CACHE_ENTRIES)(_CallState)


class Held(Protocol):
    """Words that XLA is given as the state of a call, and the number of times that it was."""

    words: "array[int]"
    acquired: int


_held: set[Held] = ffi.immortal(set())  # XLA may still refer to these


def hold(state: Held) -> int:
    """Return the address of a state for XLA to keep, and release those that it has dropped."""
    with linker.LOCK:
        if state not in _held:
            _held.difference_update([x for x in _held if x.words[ffi.DROPPED] == x.acquired])
            _held.add(state)
        state.acquired += 1
    return state.words.buffer_info()[0]


def _build(problem: Problem, device: str) -> Executable:
    """Build one device's program. If the device cannot run it, the program raises instead."""
    try:
        algorithm = problem.algorithm(device)
    except UnsupportedError as error:
        return _failure(str(error))
    if algorithm.workspace_bytes > max(problem.workspace_bytes - WORKSPACE_ALIGNMENT, 0):
        return _failure("this program was compiled for another device or version; recompile it")
    buffers = sum(spec is not None for spec in (*problem.specs, *problem.outputs))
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
    """Insert a null address for each input that is absent."""
    remaining = iter(addresses)
    return [*[0 if spec is None else next(remaining) for spec in problem.specs], *remaining]


def _failure(message: str) -> Executable:
    program = Program([])
    program.fail_if(1, lambda: UnsupportedError(message))
    return program.finish()


ffi.register(lambda text: hold(call_state(text)))
