"""Serializes static parameters as JSON, for the graphs that PyTorch and XLA cache on disk.

The text is the same in every process. It includes a hash of the primitives' source code, so that a
cached graph is not reused once their outputs may differ.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any

from shoal._core.dtypes import DTYPES, DType
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import PRIMITIVES
from shoal._core.symbolic import is_symbolic
from shoal._interop.registry import qualified_name
from shoal._runtime.cache import import_digest

_SOURCE = import_digest(*sorted({each.infer.__module__ for each in PRIMITIVES.values()}))[:8]


def encode(value: Any) -> tuple[str, list[Any]]:
    """Serialize nested tuples of scalars and dtypes. Symbolic sizes are returned separately."""
    sizes: list[Any] = []
    return json.dumps([_SOURCE, _to_json(value, sizes)], separators=(",", ":")), sizes


def decode(text: str, sizes: Sequence[int] = ()) -> Any:
    source, value = json.loads(text)
    if source != _SOURCE:
        raise UnsupportedError("this program holds calls of another version of shoal; recompile it")
    return _from_json(value, sizes)


def _to_json(value: Any, sizes: list[Any]) -> Any:
    """Encode anything but a scalar as a list that starts with a tag."""
    if is_symbolic(value):
        sizes.append(value)
        return ["size", len(sizes) - 1]
    if isinstance(value, DType):
        return ["dtype", value.name]
    if isinstance(value, tuple):
        return [qualified_name(type(value)), *(_to_json(item, sizes) for item in value)]
    return value


def _from_json(value: Any, sizes: Sequence[int]) -> Any:
    if not isinstance(value, list):
        return value
    tag, *items = value
    if tag == "size":
        return sizes[items[0]]
    if tag == "dtype":
        return DTYPES[items[0]]
    return tuple.__new__(_tuple_class(tag), [_from_json(item, sizes) for item in items])


@functools.cache
def _tuple_class(name: str) -> Any:
    """Find a class of parameters. Python lists every named tuple among `tuple`'s subclasses."""
    return {qualified_name(cls): cls for cls in (tuple, *tuple.__subclasses__())}[name]
