"""The recipe file, in which a run lists what it needs compiled. `precompile.py` reads it.

Each line is a JSON list: a kind, and then the arguments that `precompile.py` takes for that kind. A
dtype is `{"dtype": name}`, and a named tuple is `{"class": "module:name", "items": [...]}`.
"""

import importlib
import json
import os
import re
from typing import Any

from shoal._core.dtypes import DTYPES, DType
from shoal._core.errors import KernelError

VARIABLE = "SHOAL_RECORD_KERNELS"


def record(*recipe: Any) -> None:
    """Add a line to the recipe file, if there is one and it lacks that line."""
    if not (path := os.environ.get(VARIABLE)):
        return
    line = json.dumps(_encode(recipe)) + "\n"
    try:
        with open(path, "a+") as file:  # several processes may append at once
            file.seek(0)
            if line not in file.readlines():
                file.write(line)
    except OSError as error:
        raise KernelError(f"{VARIABLE} names a file that cannot be written: {error}") from error


def _encode(value: Any) -> Any:
    if isinstance(value, DType):
        return {"dtype": value.name}
    if not isinstance(value, tuple):
        return value
    items, cls = [_encode(item) for item in value], type(value)
    is_named = hasattr(cls, "_fields")
    return {"class": f"{cls.__module__}:{cls.__name__}", "items": items} if is_named else items


def parse(line: str) -> Any:
    """Undo `record`. A line can only name shoal's own modules, and none of its values is called."""
    return _decode(json.loads(line))


def _decode(value: Any) -> Any:
    match value:
        case list():
            return tuple(map(_decode, value))
        case {"dtype": name}:
            return DTYPES[name]
        case {"class": str(name), "items": list(items)}:
            module, _, name = name.partition(":")
            return getattr(own_module(module), name)._make(_decode(items))
        case dict():
            raise ValueError(f"{value} is neither a dtype nor a named tuple")
    return value


def own_module(name: str) -> Any:
    """Import one of shoal's private modules."""
    return importlib.import_module(matching(r"shoal\._(core|runtime|interop|ops)(\.\w+)+", name))


def matching(pattern: str, text: str) -> str:
    """Return `text`, or raise `ValueError` if it does not match the pattern."""
    if not re.fullmatch(pattern, text):
        raise ValueError(f"{text!r} is not allowed here")
    return text
