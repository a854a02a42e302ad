"""Static arguments as text, for the programs that frameworks keep on disk.

The text is the same in every process. It also names the source of the primitives, so that no
program is reused once their outputs may differ.
"""

import json
from collections.abc import Sequence
from typing import Any

from shoal._core.dtypes import DTYPES, DType
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import PRIMITIVES, named
from shoal._core.symbolic import is_symbolic
from shoal._runtime.cache import import_digest

_SOURCE = import_digest(*sorted({each.infer.__module__ for each in PRIMITIVES.values()}))[:8]


def encoded(value: Any) -> tuple[str, list[Any]]:
    """The text of plain values, types and tuples, and the symbolic sizes that it leaves open."""
    sizes: list[Any] = []
    return json.dumps([_SOURCE, _plain(value, sizes)], separators=(",", ":")), sizes


def decoded(text: str, sizes: Sequence[int] = ()) -> Any:
    source, value = json.loads(text)
    if source != _SOURCE:
        raise UnsupportedError("this program holds calls of another version of shoal; recompile it")
    return _restored(value, sizes)


def _plain(value: Any, sizes: list[Any]) -> Any:
    """A list stands for anything but a plain value, and starts with the name of its kind."""
    if is_symbolic(value):
        sizes.append(value)
        return ["size", len(sizes) - 1]
    if isinstance(value, DType):
        return ["dtype", value.name]
    if isinstance(value, tuple):
        kind = type(value)
        return [f"{kind.__module__}.{kind.__name__}", *(_plain(part, sizes) for part in value)]
    return value


def _restored(value: Any, sizes: Sequence[int]) -> Any:
    if not isinstance(value, list):
        return value
    kind, *parts = value
    if kind == "size":
        return sizes[parts[0]]
    if kind == "dtype":
        return DTYPES[parts[0]]
    return tuple.__new__(named(kind), [_restored(part, sizes) for part in parts])
