"""Native handlers for XLA's foreign function interface, whose layout is in `xla/ffi/api/c_api.h`.

When XLA compiles or loads a custom call, `_instantiate` asks Python for the call's state, which
XLA then keeps. `_execute` finds the program in that state, and runs it without Python. Like XLA's
own functions, a handler returns a pointer to an error, or 0.

An exported call has a target of its own. XLA keeps a *site* for it, which gets its state once the
shapes are known. Its handler allocates the workspace, which a CUDA graph could not replay.
"""

import atexit
import ctypes
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax

from shoal._core.arrays import Spec
from shoal._core.dtypes import parse_dtype
from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.cpython import INTEGER, TYPE, call_python
from shoal._runtime.native.instructions import (
    atomic_add,
    atomic_cas,
    int32,
    load_byte,
    stack,
    static,
)
from shoal._runtime.runner import DONE, execute

Value = TypeVar("Value")

TARGET = "shoal"
EXPORTED_TARGET = "shoal_exported"  # stored programs hold this name
# The words of a state: how many times XLA has dropped it, the bytes of its workspace, the number of
# GPUs, a program for each GPU by ordinal, and one more for any other device. A program's inputs are
# the stream, and then the addresses of the call's operands, its outputs and any workspace.
DROPPED, WORKSPACE_BYTES, GPUS, PROGRAMS = range(4)
# The further words of a site: its state or 0, the Python function that maps a frame to that state,
# and the number of results that are outputs.
STATE, SPECIALIZE, OUTPUTS = range(1, 4)

# The static words: the Python functions that return a state and a site, the class `MemoryError`,
# the number of threads that are specializing a site, and whether Python is exiting.
_ACQUIRE, _ACQUIRE_SITE, _NO_MEMORY, _SPECIALIZING, _EXITING = range(5)
_STATE_TYPE = int.from_bytes(b"shoal")  # XLA's own ids count up from 1
_VERSION = 3 << 32  # 0.3, the first whose states have a stage; later ones only add fields
_COMMAND_BUFFER_COMPATIBLE = 1
_EXITING_MESSAGE = int.from_bytes(b"exiting", "little")  # a C string that fits a word

# Field offsets, in words. Every struct starts with its size in bytes and its first extension.
_SIZE, _EXTENSION = range(2)
_API, _CONTEXT, _ARGUMENTS, _RESULTS, _ATTRIBUTES = 2, 3, 5, 10, 15  # XLA_FFI_CallFrame
_COUNT, _BUFFERS, _VALUES = 2, 4, 5  # its lists of arguments, results and attributes
_DTYPE, _DATA, _RANK, _SIZES = 2, 3, 4, 5  # XLA_FFI_Buffer
# The functions in XLA_FFI_Api.
_ERROR_CREATE, _STREAM_GET, _STATE_SET, _STATE_GET, _DEVICE_ORDINAL_GET = 6, 10, 13, 14, 23
_ALLOCATE, _FREE = 15, 16
_KIND, _NEXT, _METADATA = 1, 2, 3  # XLA_FFI_Metadata_Extension
_API_VERSION, _TRAITS, _STATE_TYPE_ID = 3, 4, 5  # XLA_FFI_Metadata
# Values of enumerations.
_METADATA_KIND, _INSTANTIATE_STAGE, _UNKNOWN_ERROR = 1, 0, 2
_DTYPES = {1: "bool", 10: "float16", 11: "float32", 12: "float64", 16: "bfloat16"}
_DTYPES |= {2 + at: f"{'u' * (at > 3)}int{8 << at % 4}" for at in range(8)}


class Frame(NamedTuple):
    """Reads the `XLA_FFI_CallFrame` at an address, while its handler runs."""

    address: int

    @property
    def text(self) -> str:
        """The call's only attribute."""
        span = _words(_words(_words(self.address)[_ATTRIBUTES + _VALUES])[0])
        return ctypes.string_at(*span[:2]).decode()

    @property
    def operands(self) -> list[Spec]:
        return self._specs(_ARGUMENTS)

    @property
    def results(self) -> list[Spec]:
        return self._specs(_RESULTS)

    def _specs(self, offset: int) -> list[Spec]:
        found, specs = _words(self.address + 8 * offset), []
        for buffer in map(_words, _words(found[_BUFFERS])[: found[_COUNT]]):
            dtype = parse_dtype(_DTYPES.get(buffer[_DTYPE] & 0xFFFFFFFF, "unknown"), "an array")
            specs.append(Spec(tuple(_words(buffer[_SIZES])[: buffer[_RANK]]), dtype))
        return specs


def _words(address: int) -> Any:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))


def register(acquire: Callable[[str], int]) -> None:
    """Register the handlers. `acquire(text)` returns a state that must live until it is dropped."""
    _store_static(_ACQUIRE, id(immortal(lambda frame: acquire(Frame(frame).text))))
    _store_static(_NO_MEMORY, id(MemoryError))
    state_type = {
        "type_id": ctypes.addressof(immortal(ctypes.c_int64(_STATE_TYPE))),
        "type_info": ctypes.addressof(immortal((ctypes.c_int64 * 3)(24, 0, _drop.address))),
    }
    for platform in ("cpu", "CUDA"):
        jax.ffi.register_ffi_type(TARGET, _capsules(state_type), platform)
        _register_target(TARGET, platform, _instantiate, _execute)


def register_exported(acquire: Callable[[str, str], int]) -> None:
    """Register the handlers of exported calls. `acquire(text, platform)` returns a site."""
    callback = immortal(lambda frame, is_gpu: acquire(Frame(frame).text, ("cpu", "cuda")[is_gpu]))
    _store_static(_ACQUIRE_SITE, id(callback))
    _register_target(EXPORTED_TARGET, "cpu", _instantiate_on_cpu, _execute_exported)
    _register_target(EXPORTED_TARGET, "CUDA", _instantiate_on_gpu, _execute_exported)
    atexit.register(_stop_specializing)


def _register_target(name: str, platform: str, instantiate: Native, execute: Native) -> None:
    handlers = {"instantiate": instantiate.address, "execute": execute.address}
    jax.ffi.register_ffi_target(name, _capsules(handlers), platform)


def _stop_specializing() -> None:
    """Keep XLA's threads out of Python, whose exit would kill them while XLA waits for them."""
    while _begin_exit():
        time.sleep(0.001)


def immortal(value: Value) -> Value:
    """Leak a reference, because XLA may still run or drop a program while Python exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def _capsules(addresses: dict[str, int]) -> Any:
    return {name: jax.ffi.pycapsule(address) for name, address in addresses.items()}


@Native
def _store_static(at: Word, word: Word) -> None:
    static()[at] = word


@Native
def _begin_exit() -> Word:
    """Refuse to specialize any more sites, and return how many threads are still at one."""
    atomic_add(static() + 8 * _EXITING, 1)
    return atomic_add(static() + 8 * _SPECIALIZING, 0)


@Native
def _instantiate(frame: Word) -> Word:
    if _fill_metadata(frame, _COMMAND_BUFFER_COMPATIBLE):
        return 0
    state = stack(1)
    error = _ask_python(static()[_ACQUIRE], 1, frame, 0, state)
    return error if error else _access_state(frame, _STATE_SET, state)


@Native
def _instantiate_on_cpu(frame: Word) -> Word:
    return _instantiate_exported(frame, False)


@Native
def _instantiate_on_gpu(frame: Word) -> Word:
    return _instantiate_exported(frame, True)


@Native
def _instantiate_exported(frame: Word, is_gpu: Word) -> Word:
    """Only some of XLA's back ends give the shapes at this stage. Others give no buffer at all."""
    if _fill_metadata(frame, 0):
        return 0
    site = stack(1)
    error = _ask_python(static()[_ACQUIRE_SITE], 2, frame, is_gpu, site)
    if not error:
        error = _access_state(frame, _STATE_SET, site)
    if not error and (frame + 8 * _RESULTS)[_COUNT]:
        error = _specialize(frame, site[0])
    return error


@Native
def _specialize(frame: Word, site: Word) -> Word:
    """Give a site its state. Several devices may do so at once, and get equivalent states."""
    state = stack(1)
    atomic_add(static() + 8 * _SPECIALIZING, 1)
    if atomic_add(static() + 8 * _EXITING, 0):
        error = _exiting_error(frame)
    else:
        error = _ask_python(site[SPECIALIZE], 1, frame, 0, state)
    if not error:
        atomic_cas(site + 8 * STATE, 0, state[0])
    atomic_add(static() + 8 * _SPECIALIZING, -1)
    return error


@Native
def _ask_python(function: Word, count: Word, frame: Word, extra: Word, answer: Word) -> Word:
    """Call a Python function on the first `count` of `(frame, extra)`, for an integer."""
    items, words, outcome = stack(3), stack(2), stack(1)
    items[0], items[1], items[2], words[0], words[1], outcome[0] = count, -1, -2, frame, extra, 0
    answer[0] = call_python(INTEGER, function, items, words, outcome)
    return _error(frame, outcome[0]) if outcome[0] else 0


@Native
def _drop(state: Word) -> None:
    """XLA calls this from any thread, and may hold locks, so it must not wait for the GIL."""
    atomic_add(state + 8 * DROPPED, 1)


@Native
def _execute(frame: Word) -> Word:
    if _fill_metadata(frame, _COMMAND_BUFFER_COMPATIBLE):
        return 0
    slot = stack(1)
    error = _access_state(frame, _STATE_GET, slot)
    return error if error else _run(frame, slot[0], (frame + 8 * _RESULTS)[_COUNT], 0)


@Native
def _execute_exported(frame: Word) -> Word:
    if _fill_metadata(frame, 0):
        return 0
    slot = stack(1)
    error, site = _access_state(frame, _STATE_GET, slot), slot[0]
    if not error and not site[STATE]:
        error = _specialize(frame, site)
    if error:
        return error
    state = site[STATE]
    if not state[WORKSPACE_BYTES]:
        return _run(frame, state, site[OUTPUTS], 0)
    if state[GPUS]:
        return _run_in_scratch(frame, state, site[OUTPUTS])
    workspace = C.malloc(state[WORKSPACE_BYTES])
    error = _run(frame, state, site[OUTPUTS], workspace) if workspace else _error(frame, 0)
    C.free(workspace)
    return error


@Native
def _run_in_scratch(frame: Word, state: Word, outputs: Word) -> Word:
    """XLA's allocator is ordered with the stream, so the memory is freed after the last launch."""
    args = stack(6)
    args[_SIZE], args[_EXTENSION], args[2] = 48, 0, frame[_CONTEXT]
    args[3], args[4], args[5] = state[WORKSPACE_BYTES], 1, 0  # a size, an alignment and the result
    error = frame[_API][_ALLOCATE](args)
    if error:
        return error
    error = _run(frame, state, outputs, args[5])
    args[_SIZE], args[4] = 40, args[5]
    not_freed = frame[_API][_FREE](args)
    return error if error else not_freed


@Native
def _run(frame: Word, state: Word, count: Word, workspace: Word) -> Word:
    """Run a state's program on the operands, the first `count` results, and then `workspace`."""
    operands, results = frame + 8 * _ARGUMENTS, frame + 8 * _RESULTS
    slot, inputs = stack(1), stack(2 + operands[_COUNT] + count)
    device, inputs[0], inputs[1 + operands[_COUNT] + count] = 0, 0, workspace
    if state[GPUS]:
        error = _query(frame, _STREAM_GET, 8, inputs)
        if not error:
            error = _query(frame, _DEVICE_ORDINAL_GET, 4, slot)
        if error:
            return error
        device = slot[0] if slot[0] < state[GPUS] else state[GPUS]
    for at in range(operands[_COUNT]):
        inputs[1 + at] = operands[_BUFFERS][at][_DATA]
    for at in range(count):
        inputs[1 + operands[_COUNT] + at] = results[_BUFFERS][at][_DATA]
    status = execute(state[PROGRAMS + device], inputs, slot)
    return 0 if status == DONE else _error(frame, slot[0])


@Native
def _fill_metadata(frame: Word, traits: Word) -> Word:
    """Fill in the metadata if XLA asks only for that, as it does at registration, and say so."""
    extension = frame[_EXTENSION]
    while extension and int32(extension[_KIND]) != _METADATA_KIND:
        extension = extension[_NEXT]
    if extension:
        metadata = extension[_METADATA]
        metadata[_API_VERSION], metadata[_STATE_TYPE_ID] = _VERSION, _STATE_TYPE
        metadata[_TRAITS] = traits
    return extension


@Native
def _access_state(frame: Word, function: Word, slot: Word) -> Word:
    """Call XLA's setter or getter of the state, whose address is in `slot[0]`."""
    args, kind = stack(6), stack(1)
    args[_SIZE], args[_EXTENSION], args[2], kind[0] = 48, 0, frame[_CONTEXT], _STATE_TYPE
    args[3], args[4], args[5] = _INSTANTIATE_STAGE, kind, slot[0]
    error = frame[_API][function](args)
    slot[0] = args[5]
    return error


@Native
def _query(frame: Word, function: Word, size: Word, answer: Word) -> Word:
    """Call a getter of the context, and store its unsigned result of `size` bytes in `answer`."""
    args = stack(4)
    args[_SIZE], args[_EXTENSION], args[2], args[3] = 24 + size, 0, frame[_CONTEXT], 0
    error = frame[_API][function](args)
    answer[0] = args[3]
    return error


@Native
def _error(frame: Word, exception: Word) -> Word:
    """Convert an exception to an XLA error, and steal its reference. 0 means out of memory."""
    if not int32(C.Py_IsInitialized()):
        return _exiting_error(frame)
    gil = int32(C.PyGILState_Ensure())
    text = C.PyObject_Str(exception) if exception else 0
    message = C.PyUnicode_AsUTF8(text) if text else 0
    C.PyErr_Clear()
    if not (message and load_byte(message)):
        message = C.PyExceptionClass_Name(exception[TYPE] if exception else static()[_NO_MEMORY])
    error = _create_error(frame, message)
    C.Py_DecRef(text)
    C.Py_DecRef(exception)
    C.PyGILState_Release(gil)
    return error


@Native
def _exiting_error(frame: Word) -> Word:
    message = stack(1)
    message[0] = _EXITING_MESSAGE
    return _create_error(frame, message)


@Native
def _create_error(frame: Word, message: Word) -> Word:
    args = stack(4)
    args[_SIZE], args[_EXTENSION], args[2], args[3] = 28, 0, message, _UNKNOWN_ERROR
    return frame[_API][_ERROR_CREATE](args)
