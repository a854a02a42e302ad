"""Native handlers for XLA's foreign function interface, whose layout is in `xla/ffi/api/c_api.h`.

When XLA compiles or loads a custom call, `_instantiate` asks Python for the call's state, which
XLA then keeps. `_execute` finds the program in that state, and runs it without Python. Like XLA's
own functions, a handler returns a pointer to an error, or 0.
"""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.cpython import INTEGER, TYPE, call_python
from shoal._runtime.native.instructions import atomic_add, int32, load_byte, stack, static
from shoal._runtime.runner import DONE, execute

Value = TypeVar("Value")

TARGET = "shoal"
# The words of a state: how many times XLA has dropped it, the number of GPUs, a program for each
# GPU by ordinal, and one more for any other device. A program's inputs are the stream, and then
# the addresses of the call's operands and results.
DROPPED, GPUS, PROGRAMS = range(3)

# The static words: the Python function that returns a state, and the class `MemoryError`.
_ACQUIRE, _NO_MEMORY = range(2)
_STATE_TYPE = int.from_bytes(b"shoal")  # XLA's own ids count up from 1
_VERSION = 3 << 32  # 0.3, the first whose states have a stage; later ones only add fields
_COMMAND_BUFFER_COMPATIBLE = 1

# Field offsets, in words. Every struct starts with its size in bytes and its first extension.
_SIZE, _EXTENSION = range(2)
_API, _CONTEXT, _ARGUMENTS, _RESULTS, _ATTRIBUTES = 2, 3, 5, 10, 15  # XLA_FFI_CallFrame
_COUNT, _BUFFERS, _VALUES = 2, 4, 5  # its lists of arguments, results and attributes
_DATA = 3  # XLA_FFI_Buffer
# The functions in XLA_FFI_Api.
_ERROR_CREATE, _STREAM_GET, _STATE_SET, _STATE_GET, _DEVICE_ORDINAL_GET = 6, 10, 13, 14, 23
_KIND, _NEXT, _METADATA = 1, 2, 3  # XLA_FFI_Metadata_Extension
_API_VERSION, _TRAITS, _STATE_TYPE_ID = 3, 4, 5  # XLA_FFI_Metadata
# Values of enumerations.
_METADATA_KIND, _INSTANTIATE_STAGE, _UNKNOWN_ERROR = 1, 0, 2


def register(acquire: Callable[[str], int]) -> None:
    """Register the handlers. `acquire(text)` returns a state that must live until it is dropped."""
    callback = immortal(lambda address, size: acquire(ctypes.string_at(address, size).decode()))
    _store_statics(id(callback), id(MemoryError))
    handlers = {"instantiate": _instantiate.address, "execute": _execute.address}
    state_type = {
        "type_id": ctypes.addressof(immortal(ctypes.c_int64(_STATE_TYPE))),
        "type_info": ctypes.addressof(immortal((ctypes.c_int64 * 3)(24, 0, _drop.address))),
    }
    for platform in ("cpu", "CUDA"):
        jax.ffi.register_ffi_type(TARGET, _capsules(state_type), platform)
        jax.ffi.register_ffi_target(TARGET, _capsules(handlers), platform)


def immortal(value: Value) -> Value:
    """Leak a reference, because XLA may still run or drop a program while Python exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def _capsules(addresses: dict[str, int]) -> Any:
    return {name: jax.ffi.pycapsule(address) for name, address in addresses.items()}


@Native
def _store_statics(acquire: Word, no_memory: Word) -> None:
    words = static()
    words[_ACQUIRE], words[_NO_MEMORY] = acquire, no_memory


@Native
def _instantiate(frame: Word) -> Word:
    if _fill_metadata(frame):
        return 0
    text, items, outcome = (frame + 8 * _ATTRIBUTES)[_VALUES][0], stack(3), stack(1)
    items[0], items[1], items[2], outcome[0] = 2, -1, -2, 0  # the text's address and its length
    state = stack(1)
    state[0] = call_python(INTEGER, static()[_ACQUIRE], items, text, outcome)
    return _error(frame, outcome[0]) if outcome[0] else _access_state(frame, _STATE_SET, state)


@Native
def _drop(state: Word) -> None:
    """XLA calls this from any thread, and may hold locks, so it must not wait for the GIL."""
    atomic_add(state + 8 * DROPPED, 1)


@Native
def _execute(frame: Word) -> Word:
    if _fill_metadata(frame):
        return 0
    operands, results = frame + 8 * _ARGUMENTS, frame + 8 * _RESULTS
    slot, inputs = stack(1), stack(1 + operands[_COUNT] + results[_COUNT])
    error = _access_state(frame, _STATE_GET, slot)
    if error:
        return error
    state, device, inputs[0] = slot[0], 0, 0
    if state[GPUS]:
        error = _query(frame, _STREAM_GET, 8, inputs)
        if not error:
            error = _query(frame, _DEVICE_ORDINAL_GET, 4, slot)
        if error:
            return error
        device = slot[0] if slot[0] < state[GPUS] else state[GPUS]
    for at in range(operands[_COUNT]):
        inputs[1 + at] = operands[_BUFFERS][at][_DATA]
    for at in range(results[_COUNT]):
        inputs[1 + operands[_COUNT] + at] = results[_BUFFERS][at][_DATA]
    status = execute(state[PROGRAMS + device], inputs, slot)
    return 0 if status == DONE else _error(frame, slot[0])


@Native
def _fill_metadata(frame: Word) -> Word:
    """Fill in the metadata if XLA asks only for that, as it does at registration, and say so."""
    extension = frame[_EXTENSION]
    while extension and int32(extension[_KIND]) != _METADATA_KIND:
        extension = extension[_NEXT]
    if extension:
        metadata = extension[_METADATA]
        metadata[_API_VERSION], metadata[_STATE_TYPE_ID] = _VERSION, _STATE_TYPE
        metadata[_TRAITS] = _COMMAND_BUFFER_COMPATIBLE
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
    args, empty = stack(4), stack(1)
    args[_SIZE], args[_EXTENSION], args[2], args[3], empty[0] = 28, 0, empty, _UNKNOWN_ERROR, 0
    if not int32(C.Py_IsInitialized()):  # nobody is left to read a message
        return frame[_API][_ERROR_CREATE](args)
    gil = int32(C.PyGILState_Ensure())
    text = C.PyObject_Str(exception) if exception else 0
    args[2] = C.PyUnicode_AsUTF8(text) if text else 0
    C.PyErr_Clear()
    if not (args[2] and load_byte(args[2])):
        args[2] = C.PyExceptionClass_Name(exception[TYPE] if exception else static()[_NO_MEMORY])
    error = frame[_API][_ERROR_CREATE](args)
    C.Py_DecRef(text)
    C.Py_DecRef(exception)
    C.PyGILState_Release(gil)
    return error
