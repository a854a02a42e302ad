"""The stored form of a primitive's parameters, which exported programs and compiler caches hold.

It is JSON, such as `{"version":1,"params":{"op":"sum","num_segments":{"$size":0}}}`. A named tuple
is an object with its field names, and another tuple is a list. A dtype is `{"$dtype":"int32"}`. A
symbolic size is `{"$size":N}`, and its value is item N of a list that is passed beside the text.

A field that has its default is left out. So a new field with a default needs no new version, and
older releases still run the programs that do not use it. Any other change to a primitive's name,
operands, fields or defaults must raise `VERSION`, and `decode_params` must translate the old form.
"""

import functools
import inspect
import json
import typing
from collections.abc import Sequence
from typing import Any

from shoal._core.dtypes import DTYPES, DType
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import PRIMITIVES, Primitive
from shoal._core.symbolic import is_symbolic
from shoal._runtime.cache import import_digest

VERSION = 1


@functools.cache
def source_digest() -> str:
    """Hash the primitives' source code, for the key of a compiler's cache."""
    return import_digest(*sorted({each.infer.__module__ for each in PRIMITIVES.values()}))[:8]


def encode_params(params: Any, **notes: Any) -> tuple[str, list[Any]]:
    """Return the text of `params`, and its symbolic sizes. `decode_params` ignores the `notes`."""
    sizes: list[Any] = []
    stored = {"version": VERSION, "params": _to_json(params, sizes), **notes}
    return json.dumps(stored, separators=(",", ":")), sizes


def decode_params(primitive: Primitive, text: str, sizes: Sequence[int] = ()) -> Any:
    """Undo `encode_params`. Raise `UnsupportedError` if a later release wrote something unknown."""
    stored = json.loads(text)
    if stored["version"] > VERSION:
        raise too_new(f"version {stored['version']} of the format of {primitive.name}")
    return _from_json(stored["params"], params_classes(primitive), sizes)


def primitive_named(name: str) -> Primitive:
    if name not in PRIMITIVES:
        raise too_new(f"the operator {name}")
    return PRIMITIVES[name]


def too_new(feature: str) -> UnsupportedError:
    return UnsupportedError(
        f"this program uses {feature}, which only a later release of shoal has; upgrade shoal"
    )


@functools.cache
def params_classes(primitive: Primitive) -> list[Any]:
    """Return the classes that `infer` declares for its `params`."""
    first = next(iter(inspect.signature(primitive.infer, eval_str=True).parameters.values()))
    return _named_tuples([first.annotation])


def _named_tuples(hints: Sequence[Any]) -> list[Any]:
    """Return the named tuples that some type hints mention."""
    nested = [cls for hint in hints for cls in _named_tuples(typing.get_args(hint))]
    return [hint for hint in hints if hasattr(hint, "_fields")] + nested


def _to_json(value: Any, sizes: list[Any]) -> Any:
    if is_symbolic(value):
        sizes.append(value)
        return {"$size": len(sizes) - 1}
    if isinstance(value, DType):
        return {"$dtype": value.name}
    if hasattr(value, "_fields"):
        fields = {name: _to_json(item, sizes) for name, item in value._asdict().items()}
        defaults = {name: _to_json(item, []) for name, item in value._field_defaults.items()}
        return {name: item for name, item in fields.items() if item != defaults.get(name, ...)}
    return [_to_json(item, sizes) for item in value] if isinstance(value, tuple) else value


def _from_json(value: Any, classes: list[Any], sizes: Sequence[int]) -> Any:
    """Decode a value. An object becomes the first of `classes` that takes its fields."""
    if isinstance(value, list):
        return tuple([_from_json(item, classes, sizes) for item in value])
    if not isinstance(value, dict):
        return value
    if "$size" in value:
        return sizes[value["$size"]]
    if "$dtype" in value:
        if value["$dtype"] not in DTYPES:
            raise too_new(f"the dtype {value['$dtype']}")
        return DTYPES[value["$dtype"]]
    for cls in classes:
        if {*cls._fields} - {*cls._field_defaults} <= value.keys() <= {*cls._fields}:
            return cls(**{name: _field(cls, name, value, sizes) for name in value})
    unknown = value.keys() - {name for cls in classes for name in cls._fields}
    raise too_new(f"the parameter {', '.join(sorted(unknown or value))}")


def _field(cls: Any, name: str, fields: dict[str, Any], sizes: Sequence[int]) -> Any:
    hint, value = _type_hints(cls)[name], fields[name]
    if hint is Any and "primitive" in fields:  # it wraps the primitive that it names
        return _from_json(value, params_classes(primitive_named(fields["primitive"])), sizes)
    choices = _choices(hint)
    if choices and isinstance(value, str) and value not in choices:
        raise too_new(f"{name}={value!r}")
    return _from_json(value, _named_tuples([hint]), sizes)


def _choices(hint: Any) -> list[str]:
    """Return the strings that a `Literal`, or a union of those, allows."""
    if isinstance(hint, str):
        return [hint]
    return [choice for each in typing.get_args(hint) for choice in _choices(each)]


_type_hints = functools.cache(typing.get_type_hints)
