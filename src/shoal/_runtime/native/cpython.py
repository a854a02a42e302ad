"""Calls from a running program back into Python."""

from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.instructions import int32, stack

# Result modes: return a new reference, the result's value as an integer, or only its address.
OBJECT, INTEGER, IDENTITY = range(3)
EXITING = -1  # replaces the exception in a non-Python thread while the interpreter shuts down
TYPE = object.__basicsize__ // 8 - 1  # the word offset of `ob_type` in an object
TUPLE_ITEMS = tuple.__basicsize__ // 8  # and that of a tuple's first item


@Native
def call_python(mode: Word, function: Word, items: Word, words: Word, outcome: Word) -> Word:
    """Do the job of `call_holding_gil` in a thread that may not hold the GIL."""
    if not int32(C.Py_IsInitialized()) and not C.PyGILState_GetThisThreadState():
        outcome[0] = EXITING  # taking the GIL would kill a thread that its owner waits for
        return 0
    gil = int32(C.PyGILState_Ensure())
    word = call_holding_gil(mode, function, items, words, outcome)
    C.PyGILState_Release(gil)
    return word


@Native
def call_holding_gil(mode: Word, function: Word, items: Word, words: Word, outcome: Word) -> Word:
    """Call a Python function, or just build the tuple of arguments if `function` is 0.

    `items` points to a count and that many indices into `words`. An index `i` names an object, and
    `~i` an integer. An exception is stored at `outcome`.
    """
    count, complete = items[0], True
    arguments = stack(count)
    for at in range(count):
        item = items[1 + at]
        arguments[at] = words[item] if item >= 0 else C.PyLong_FromLongLong(words[-1 - item])
        complete &= arguments[at] != 0
    if complete and function:
        result = C.PyObject_Vectorcall(function, arguments, count, 0)
    else:
        result = C.PyTuple_New(count) if complete else 0
    for at in range(count):
        if result and not function:
            if items[1 + at] >= 0:
                C.Py_IncRef(arguments[at])
            result[TUPLE_ITEMS + at] = arguments[at]
        elif items[1 + at] < 0:
            C.Py_DecRef(arguments[at])
    word = C.PyLong_AsSsize_t(result) if result and mode == INTEGER else result
    if mode != OBJECT:
        C.Py_DecRef(result)
    if not result or (word == -1 and C.PyErr_Occurred()):
        outcome[0] = _fetch_exception()
    return word


@Native
def _fetch_exception() -> Word:
    """Clear and return the current exception, which a non-Python thread would otherwise lose."""
    parts = stack(3)
    C.PyErr_Fetch(parts, parts + 8, parts + 16)
    C.PyErr_NormalizeException(parts, parts + 8, parts + 16)
    if parts[2]:
        C.PyException_SetTraceback(parts[1], parts[2])
    C.Py_DecRef(parts[0])
    C.Py_DecRef(parts[2])
    return parts[1]
