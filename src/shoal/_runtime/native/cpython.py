"""The native code through which a program calls Python."""

from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.instructions import int32, stack

# What a caller wants of a result: a reference, its value as an integer, or only its address.
OBJECT, INTEGER, IDENTITY = range(3)
EXITING = -1  # in place of an exception, for a thread that Python did not start
TYPE = object.__basicsize__ // 8 - 1  # the position, in words, of an object's type


@Native
def call_python(wanted: Word, function: Word, items: Word, words: Word, outcome: Word) -> Word:
    """Call a function, or with 0 only make the tuple of its arguments. The GIL need not be held.

    `items` is a count, and as many positions in `words`. A negative one is the complement of the
    position of an integer, and any other is that of an object. An exception is left at `outcome`.
    """
    if not int32(C.Py_IsInitialized()) and not C.PyGILState_GetThisThreadState():
        outcome[0] = EXITING  # taking the GIL would end a thread that its owner waits for
        return 0
    gil, count, complete = int32(C.PyGILState_Ensure()), items[0], True
    arguments, result = stack(count), 0
    for at in range(count):
        item = items[1 + at]
        arguments[at] = words[item] if item >= 0 else C.PyLong_FromLongLong(words[-1 - item])
        complete &= arguments[at] != 0
    if complete:
        result = (
            C.PyObject_Vectorcall(function, arguments, count, 0)
            if function
            else C.PyTuple_New(count)
        )
    for at in range(count):
        if result and not function:
            C.Py_IncRef(arguments[at])
            C.PyTuple_SetItem(result, at, arguments[at])
        if items[1 + at] < 0:
            C.Py_DecRef(arguments[at])
    word = C.PyLong_AsLongLong(result) if result and wanted == INTEGER else result
    if wanted != OBJECT:
        C.Py_DecRef(result)
    if not result or (word == -1 and C.PyErr_Occurred()):
        outcome[0] = _caught()
    C.PyGILState_Release(gil)
    return word


@Native
def _caught() -> Word:
    """The exception that was raised. A thread that Python did not start would lose it."""
    parts = stack(3)
    C.PyErr_Fetch(parts, parts + 8, parts + 16)
    C.PyErr_NormalizeException(parts, parts + 8, parts + 16)
    if parts[2]:
        C.PyException_SetTraceback(parts[1], parts[2])
    C.Py_DecRef(parts[0])
    C.Py_DecRef(parts[2])
    return parts[1]
