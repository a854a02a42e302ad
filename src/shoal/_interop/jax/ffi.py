"""The handlers of XLA's foreign function interface, as `xla/ffi/api/c_api.h` lays it out.

When XLA compiles or loads a custom call, `_instantiate` asks Python for the *table* of its text,
which XLA then keeps as the call's state. `_execute` finds the program there, without Python.
"""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.cpython import INTEGER, TYPE, call_python
from shoal._runtime.native.instructions import fetch_add, int32, load_byte, stack, static
from shoal._runtime.runner import DONE, execute

Value = TypeVar("Value")

TARGET = "shoal"
# A table counts the calls that XLA has dropped, and holds a program for each of its `GPUS`, by
# ordinal. One more follows, for any other device. A program's inputs are the stream, and then the
# addresses of the call's operands and results.
DROPPED, GPUS, PROGRAMS = range(3)

# The static words: the Python function that gives a table, and the class `MemoryError`.
_ACQUIRE, _NO_MEMORY = range(2)
_STATE_TYPE = int.from_bytes(b"shoal")  # XLA's own ids count up from 1
_VERSION = 3 << 32  # 0.3, the first whose states have a stage; later ones only add fields
_COMMAND_BUFFER_COMPATIBLE = 1

# Positions, in words. Every struct starts with its size in bytes, and its first extension.
_SIZE, _EXTENSION = range(2)
_API, _CONTEXT, _ARGUMENTS, _RESULTS, _ATTRIBUTES = 2, 3, 5, 10, 15  # of a call frame
_COUNT, _BUFFERS, _VALUES = 2, 4, 5  # of its three lists
_DATA = 3  # of a buffer
_ERROR_CREATE, _STREAM_GET, _STATE_SET, _STATE_GET, _DEVICE_ORDINAL_GET = 6, 10, 13, 14, 23
_KIND, _NEXT, _METADATA = 1, 2, 3  # of an extension
_API_VERSION, _TRAITS, _STATE_TYPE_ID = 3, 4, 5  # of the metadata
# Values of enumerations.
_METADATA_KIND, _INSTANTIATE_STAGE, _UNKNOWN_ERROR = 1, 0, 2


def register(acquire: Callable[[str], int]) -> None:
    """`acquire(text)` gives the address of a table, which must last until it is dropped."""
    _keep(id(immortal(lambda *span: acquire(ctypes.string_at(*span).decode()))), id(MemoryError))
    handlers = {"instantiate": _instantiate.address, "execute": _execute.address}
    state = {
        "type_id": ctypes.addressof(immortal(ctypes.c_int64(_STATE_TYPE))),
        "type_info": ctypes.addressof(immortal((ctypes.c_int64 * 3)(24, 0, _drop.address))),
    }
    for platform in ("cpu", "CUDA"):
        jax.ffi.register_ffi_type(TARGET, _capsules(state), platform)
        jax.ffi.register_ffi_target(TARGET, _capsules(handlers), platform)


def immortal(value: Value) -> Value:
    """XLA may still run a program, or drop one, while Python exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def _capsules(addresses: dict[str, int]) -> Any:
    return {name: jax.ffi.pycapsule(address) for name, address in addresses.items()}


@Native
def _keep(acquire: Word, no_memory: Word) -> None:
    words = static()
    words[_ACQUIRE], words[_NO_MEMORY] = acquire, no_memory


@Native
def _instantiate(frame: Word) -> Word:
    """A handler gives an error, or 0."""
    if _gave_metadata(frame):
        return 0
    text, items, outcome = (frame + 8 * _ATTRIBUTES)[_VALUES][0], stack(3), stack(1)
    items[0], items[1], items[2], outcome[0] = 2, -1, -2, 0  # the text's address and its length
    table = stack(1)
    table[0] = call_python(INTEGER, static()[_ACQUIRE], items, text, outcome)
    return _error(frame, outcome[0]) if outcome[0] else _state(frame, _STATE_SET, table)


@Native
def _drop(table: Word) -> None:
    """XLA calls this from any thread, and may hold locks, so it must not wait for the GIL."""
    fetch_add(table + 8 * DROPPED, 1)


@Native
def _execute(frame: Word) -> Word:
    if _gave_metadata(frame):
        return 0
    operands, results = frame + 8 * _ARGUMENTS, frame + 8 * _RESULTS
    found, inputs = stack(1), stack(1 + operands[_COUNT] + results[_COUNT])
    error = _state(frame, _STATE_GET, found)
    if error:
        return error
    table, device, inputs[0] = found[0], 0, 0
    if table[GPUS]:
        error = _ask(frame, _STREAM_GET, 8, inputs)
        if not error:
            error = _ask(frame, _DEVICE_ORDINAL_GET, 4, found)
        if error:
            return error
        device = found[0] if found[0] < table[GPUS] else table[GPUS]
    for at in range(operands[_COUNT]):
        inputs[1 + at] = operands[_BUFFERS][at][_DATA]
    for at in range(results[_COUNT]):
        inputs[1 + operands[_COUNT] + at] = results[_BUFFERS][at][_DATA]
    status = execute(table[PROGRAMS + device], inputs, found)
    return 0 if status == DONE else _error(frame, found[0])


@Native
def _gave_metadata(frame: Word) -> Word:
    """Whether XLA only asked what the handler is, as it does at registration."""
    extension = frame[_EXTENSION]
    while extension and int32(extension[_KIND]) != _METADATA_KIND:
        extension = extension[_NEXT]
    if extension:
        metadata = extension[_METADATA]
        metadata[_API_VERSION], metadata[_STATE_TYPE_ID] = _VERSION, _STATE_TYPE
        metadata[_TRAITS] = _COMMAND_BUFFER_COMPATIBLE
    return extension


@Native
def _state(frame: Word, function: Word, table: Word) -> Word:
    """Set the call's state from the word at `table`, or get it there."""
    args, kind = stack(6), stack(1)
    args[_SIZE], args[_EXTENSION], args[2], kind[0] = 48, 0, frame[_CONTEXT], _STATE_TYPE
    args[3], args[4], args[5] = _INSTANTIATE_STAGE, kind, table[0]
    error = frame[_API][function](args)
    table[0] = args[5]
    return error


@Native
def _ask(frame: Word, function: Word, size: Word, answer: Word) -> Word:
    """Leave at `answer` the unsigned value, of `size` bytes, that the call's context gives."""
    args = stack(4)
    args[_SIZE], args[_EXTENSION], args[2], args[3] = 24 + size, 0, frame[_CONTEXT], 0
    error = frame[_API][function](args)
    answer[0] = args[3]
    return error


@Native
def _error(frame: Word, exception: Word) -> Word:
    """XLA's error for an exception, which is given up. With 0, memory ran out."""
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
