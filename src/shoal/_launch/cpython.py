"""The native code through which a program calls Python."""

from shoal._launch.native import C, Native, Word, int32, stack

# What a caller wants of a result: a reference, its value as an integer, or only its address.
OBJECT, INTEGER, IDENTITY = range(3)
TYPE = object.__basicsize__ // 8 - 1  # the position, in words, of an object's type


@Native
def call_python(wanted: Word, function: Word, count: Word, pairs: Word, outcome: Word) -> Word:
    """Call a function, or with 0 only make the tuple of its arguments. The GIL need not be held.

    Each of the `count` arguments is two words: whether it is an object, and it or its value. An
    exception is left at `outcome`.
    """
    gil = int32(C.PyGILState_Ensure())
    result = C.PyTuple_New(count)
    for at in range(count):
        item = pairs[2 * at + 1]
        if pairs[2 * at]:
            C.Py_IncRef(item)
        else:
            item = C.PyLong_FromLongLong(item)
        if not (result and item):
            C.Py_DecRef(item)
            C.Py_DecRef(result)
            result = 0
            break
        C.PyTuple_SetItem(result, at, item)
    if result and function:
        arguments, result = result, C.PyObject_Call(function, result, 0)
        C.Py_DecRef(arguments)
    word = C.PyLong_AsLongLong(result) if result and wanted == INTEGER else result
    if wanted != OBJECT:
        C.Py_DecRef(result)
    if C.PyErr_Occurred():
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
