"""The native entry point of an eager call, which finds the call's program and runs it.

It flattens the arguments into two lists of words. The *key* holds everything that a program is
specialized on: the arguments' types, the dtypes and ranks of arrays, and constants. The *inputs*
hold the rest: each number, and each array's object, address, device ordinal, sizes and strides.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.cpython import TUPLE_ITEMS, TYPE
from shoal._runtime.native.instructions import int32, load_byte, load_uint32, stack
from shoal._runtime.runner import DEFERRED, DONE, FAILED, MISSED, execute

# The reader of a Python type is one of these codes, or the address of DLPack's function that
# describes a tensor, or a Python function that flattens a value into a tuple.
UNREADABLE, SINGLETON, CONSTANT, INTEGER, FLOAT, TUPLE, LIST, NDARRAY = range(8)
LONGEST_LIST = 32  # a longer list is treated as array data

# Indices into the `entry` tuple of `make_launcher`.
PROGRAMS, READERS, CONSTANTS, TRACE, FALLBACK = range(5)
# The fields of the state of flattening. `_KEY` and `_INPUTS` point to the next free words.
_ENTRY, _KEY, _INPUTS, _ROOM, _STATE_WORDS = range(5)
_CAPACITY = 2048
_ATTEMPTS = 4  # another thread may change the state that a new program guards on

# Word offsets in CPython's objects, in NumPy's arrays and in a `DLTensor`, and their flags.
_FIELDS = TYPE + 1
DATA, _NDIM, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS = range(_FIELDS, _FIELDS + 7)
_NPY_ARRAY_WRITEABLE = 0x400
_DL_DATA, _DL_DEVICE, _DL_TYPE, _DL_SHAPE, _DL_STRIDES, _DL_OFFSET, _DL_WORDS = range(7)
_PY_TPFLAGS_LONG_SUBCLASS = 1 << 24
_METH_FASTCALL = 0x80

# The `PyMethodDef` that all launchers share, and its name.
_METHOD_DEF, _NAME = (ctypes.c_int64 * 4)(), ctypes.create_string_buffer(b"launch")


def make_launcher(entry: tuple[Any, ...]) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
    """Return a built-in function of `(args, kwargs)` that runs a call. `entry` holds five items.

    1. A dictionary from the bytes of a key to a tuple of executables, which are tried in order.
    2. A dictionary from a type to its reader. It fills itself on a miss.
    3. A dictionary from a constant to a unique number. It fills itself too.
    4. `trace(key, inputs, args, kwargs)`, which is called if no executable accepts the inputs. It
       adds one, or returns False.
    5. The Python function that runs a call for which there is no executable.
    """
    _METHOD_DEF[:] = [ctypes.addressof(_NAME), _enter.address, _METH_FASTCALL, 0]
    create = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    function: Callable[..., Any] = create(("PyCFunction_NewEx", ctypes.pythonapi))(
        _METHOD_DEF, entry, None
    )
    return function


@Native
def _enter(entry: Word, arguments: Word) -> Word:
    args, kwargs, outcome = arguments[0], arguments[1], stack(1)
    key, inputs, state = stack(_CAPACITY), stack(_CAPACITY), stack(_STATE_WORDS)
    state[_ENTRY] = entry
    for _ in range(_ATTEMPTS):
        state[_KEY], state[_INPUTS], state[_ROOM] = key, inputs, _CAPACITY
        if not (_read(state, args) and _read_kwargs(state, kwargs)):
            if C.PyErr_Occurred():
                return 0
            break
        signature = C.PyBytes_FromStringAndSize(key, state[_KEY] - key)
        if not signature:
            return 0
        status = _try_programs(entry, signature, inputs, outcome)
        if status != MISSED:
            C.Py_DecRef(signature)
            return _result(status, outcome[0], args, kwargs)
        words = stack(4)
        words[0], words[2], words[3] = signature, args, kwargs
        words[1] = C.PyBytes_FromStringAndSize(inputs, state[_INPUTS] - inputs)
        traced = C.PyObject_Vectorcall(_item(entry, TRACE), words, 4, 0) if words[1] else 0
        C.Py_DecRef(words[0])
        C.Py_DecRef(words[1])
        if not traced:
            return 0
        added = int32(C.PyObject_IsTrue(traced))
        C.Py_DecRef(traced)
        if not added:
            break
    return C.PyObject_Call(_item(entry, FALLBACK), args, kwargs)


@Native
def _try_programs(entry: Word, signature: Word, inputs: Word, outcome: Word) -> Word:
    """Run the first program whose guards pass, and move it halfway to the front of its tuple."""
    programs, status = C.PyDict_GetItemWithError(_item(entry, PROGRAMS), signature), MISSED
    if programs:
        C.Py_IncRef(programs)  # another thread may replace the tuple while a program runs
        for at in range(C.PyTuple_Size(programs)):
            status = execute(C.PyBytes_AsString(_item(_item(programs, at), 0)), inputs, outcome)
            if status == DONE and at:
                items = programs + 8 * TUPLE_ITEMS
                items[at], items[at // 2] = items[at // 2], items[at]
            if status != MISSED:
                break
        C.Py_DecRef(programs)
    return status


@Native
def _result(status: Word, outcome: Word, args: Word, kwargs: Word) -> Word:
    if status == DONE:
        return outcome
    if not outcome:
        return C.PyErr_NoMemory()
    result = C.PyObject_Call(outcome, args, kwargs) if status == DEFERRED else 0
    if status == FAILED:
        C.PyErr_SetObject(outcome[TYPE], outcome)
    C.Py_DecRef(outcome)
    return result


@Native
def _read_kwargs(state: Word, kwargs: Word) -> Word:
    item = stack(3)
    item[0] = 0
    while int32(C.PyDict_Next(kwargs, item, item + 8, item + 16)):
        if not (_read(state, item[1]) and _read(state, item[2])):
            return False
    return True


@Native
def _read(state: Word, value: Word) -> Word:
    """Append `value` to the key and the inputs. On failure, return False and maybe set an error."""
    reader = _look_up(state, READERS, value[TYPE])
    if not (reader and _has_room(state, 4)):
        return False
    _put(state, _KEY, value[TYPE])
    if not C.PyType_GetFlags(reader[TYPE]) & _PY_TPFLAGS_LONG_SUBCLASS:
        _put(state, _INPUTS, value)
        parts = C.PyObject_CallOneArg(reader, value)
        done = parts and _read(state, parts)
        C.Py_DecRef(parts)
        return done
    kind = C.PyLong_AsSsize_t(reader)
    if kind == INTEGER:
        overflow = stack(1)
        word = C.PyLong_AsLongLongAndOverflow(value, overflow)
        if word == -1 and C.PyErr_Occurred():
            return False
        _put(state, _KEY, load_uint32(overflow))
        _put(state, _INPUTS, word)
        return not load_uint32(overflow) or _read_constant(state, value)
    if kind == CONSTANT:
        return _read_constant(state, value)
    if kind in (TUPLE, LIST):
        count = C.PyTuple_Size(value) if kind == TUPLE else C.PyList_Size(value)
        _put(state, _KEY, count)
        for at in range(count):
            item = _item(value, at) if kind == TUPLE else C.PyList_GetItem(value, at)
            if (kind == LIST and count > LONGEST_LIST) or not (item and _read(state, item)):
                return False
    elif kind == SINGLETON:
        _put(state, _KEY, value)
    elif kind == FLOAT:
        _put(state, _INPUTS, value[_FIELDS])
    elif kind == NDARRAY:
        _put(state, _KEY, value[_FLAGS] & _NPY_ARRAY_WRITEABLE)
        rank, shape, strides = int32(value[_NDIM]), value[_SHAPE], value[_STRIDES]
        known = _read_constant(state, value[_DTYPE])
        return known and _read_array(state, value, value[DATA], 0, rank, shape, strides)
    elif kind != UNREADABLE:
        return _read_tensor(state, value, kind)
    return kind != UNREADABLE


@Native
def _read_tensor(state: Word, value: Word, describe: Word) -> Word:
    tensor = stack(_DL_WORDS)
    if int32(describe(value, tensor)):  # DLPack cannot describe its memory
        C.PyErr_Clear()
        return False
    _put(state, _KEY, tensor[_DL_TYPE])
    _put(state, _KEY, load_byte(tensor + 8 * _DL_DEVICE))
    address = tensor[_DL_DATA] + tensor[_DL_OFFSET] if tensor[_DL_DATA] else 0
    ordinal, rank = tensor[_DL_DEVICE] >> 32, int32(tensor[_DL_TYPE])
    return _read_array(state, value, address, ordinal, rank, tensor[_DL_SHAPE], tensor[_DL_STRIDES])


@Native
def _read_array(
    state: Word, value: Word, address: Word, ordinal: Word, rank: Word, shape: Word, strides: Word
) -> Word:
    if not _has_room(state, 3 + 2 * rank):
        return False
    _put(state, _KEY, rank)
    words = state[_INPUTS]
    words[0], words[1], words[2] = value, address, ordinal
    for axis in range(rank):
        words[3 + axis], words[3 + rank + axis] = shape[axis], strides[axis]
    state[_INPUTS] += 8 * (3 + 2 * rank)
    return True


@Native
def _read_constant(state: Word, value: Word) -> Word:
    number = _look_up(state, CONSTANTS, value)
    if number:
        _put(state, _KEY, C.PyLong_AsLongLong(number))
    return number


@Native
def _look_up(state: Word, table: Word, key: Word) -> Word:
    """Return a borrowed reference to an item of one of the entry's dictionaries."""
    dictionary = _item(state[_ENTRY], table)
    found = C.PyDict_GetItemWithError(dictionary, key)
    if not (found or C.PyErr_Occurred()):
        found = C.PyObject_GetItem(dictionary, key)
        C.Py_DecRef(found)
    return found


@Native
def _has_room(state: Word, words: Word) -> Word:
    """Reserve room for `words` more in both lists. This also limits the nesting of tuples."""
    state[_ROOM] -= words
    return state[_ROOM] >= 0


@Native
def _put(state: Word, which: Word, word: Word) -> None:
    state[which][0] = word
    state[which] += 8


@Native
def _item(items: Word, at: Word) -> Word:
    return items[TUPLE_ITEMS + at]
