"""Prints `primitives.txt`, the names, fields, choices and defaults that exported programs rely on.

    python tests/stored/primitives.py > tests/stored/primitives.txt

A new primitive, choice or field with a default only adds to that file, and a class may be renamed.
Any other change breaks the programs that users have saved: see `shoal/_interop/encoding.py`.
"""

import typing

from shoal._core.primitive import PRIMITIVES
from shoal._interop import encoding


def choices(hint):
    found = encoding._choices(hint)
    return f"({'|'.join(sorted(found))})" if found else ""


def described(classes):
    """Yield a line for each named tuple, and for each one inside those."""
    for cls in classes:
        defaults = {name: f"={value}" for name, value in cls._field_defaults.items()}
        hints = typing.get_type_hints(cls)
        fields = (name + choices(hints[name]) + defaults.get(name, "") for name in sorted(hints))
        yield f"params {cls.__module__.split('.')[2]}.{cls.__name__}: {' '.join(fields)}"
        yield from described(encoding._named_tuples(list(hints.values())))


def lines():
    found = {line for x in PRIMITIVES.values() for line in described(encoding.params_classes(x))}
    for name, primitive in PRIMITIVES.items():
        # If `infer` does not annotate `params`, there is no class, and no program could be loaded.
        first, *others = (cls.__name__ for cls in encoding.params_classes(primitive))
        found.add(" ".join([f"primitive {name}:", first, *others]))
    return [f"version {encoding.VERSION}", *sorted(found)]


if __name__ == "__main__":
    print(*lines(), sep="\n")
