"""Prints `primitives.txt`, the names, fields and defaults that exported programs rely on.

    python tests/stored/primitives.py > tests/stored/primitives.txt

A new primitive, or a new field with a default, only adds to that file, and a class may be renamed.
Any other change breaks the programs that users have saved: see `shoal/_interop/encoding.py`.
"""

import typing

from shoal._core.primitive import PRIMITIVES
from shoal._interop import encoding


def described(classes):
    """Yield a line for each named tuple, and for each one inside those."""
    for cls in classes:
        defaults = {name: f"={value}" for name, value in cls._field_defaults.items()}
        fields = (name + defaults.get(name, "") for name in sorted(cls._fields))
        yield f"params {cls.__module__.split('.')[2]}.{cls.__name__}: {' '.join(fields)}"
        yield from described(encoding._named_tuples(list(typing.get_type_hints(cls).values())))


def lines():
    found = {line for x in PRIMITIVES.values() for line in described(encoding.params_classes(x))}
    return [f"version {encoding.VERSION}", *sorted(found | {f"primitive {x}" for x in PRIMITIVES})]


if __name__ == "__main__":
    print(*lines(), sep="\n")
