"""A file of kernels, and the source of one variant of it.

A kernel file declares `struct Args`, of pointers, int64s and arrays of those, and kernels that
take one by value. That struct is the only declaration of the arguments: Python reads the field
names from it. What is fixed at compile time comes from a named tuple of settings, whose fields
are declared ahead of the file: a type `row_id` as `RowId`, a number `batch_rows` as `kBatchRows`.
Underscores vanish, so `index_` spares the method of tuples and gives `Index`.
"""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shoal._core.dtypes import DType
from shoal._runtime.cache import source_digest

INCLUDE = Path(__file__).parent / "include"
WARP = 32
STAGING_SLACK = 32  # the shared memory that a copy by `stage.cuh` takes beyond its elements


class Module:
    """The kernel file `name`, beside the Python file `neighbour`.

    `args` names a header beside it that declares its `Args`, or the base of its `Args`. `headers`
    lists the folders of lower families whose headers it includes.
    """

    def __init__(
        self, neighbour: str, name: str, args: str | None = None, headers: Sequence[Path] = ()
    ) -> None:
        self.path = Path(neighbour).with_name(name)
        self._args, self._headers = self.path.with_name(args or name), headers

    @functools.cached_property
    def fields(self) -> dict[str, int]:
        """The position of each field of `Args`, and of each `field[i]`. That of "" is its end."""
        text = re.sub(r"//.*", "", self._args.read_text() + self.path.read_text())
        fields = {"": 0}
        for name, count in re.findall(r"(\w+)(?:\[(\d+)])?;", _members(text, "Args")):
            fields[name], words = fields[""], int(count or 1)
            fields |= {f"{name}[{at}]": fields[name] + at for at in range(words)}
            fields[""] += words
        return fields

    @functools.cached_property
    def pdl_kernels(self) -> frozenset[str]:
        """The kernels that begin by waiting for the one ahead, and so may be started early."""
        pattern = r"(\w+)\(const Args args\) {\s+pdl_wait\(\);"
        return frozenset(re.findall(pattern, self.path.read_text()))

    @property
    def folders(self) -> tuple[Path, ...]:
        """Where the headers that the file includes are found."""
        return tuple(dict.fromkeys((self.path.parent, *self._headers, INCLUDE)))

    @property
    def digest(self) -> str:
        return source_digest("*.cuh", *self.folders)

    def source(self, settings: NamedTuple) -> str:
        return "\n".join(
            [
                '#include "types.cuh"',
                *(_declaration(name, value) for name, value in settings._asdict().items()),
                f'#include "{self.path.name}"',
                f"static_assert(sizeof(Args) == {8 * self.fields['']});",
            ]
        )


def _members(text: str, struct: str) -> str:
    """Return the members of a struct in C++ source, after those of its base."""
    base, members = re.findall(rf"struct {struct}(?: : (\w+))? {{([^}}]*)", text)[0]
    return _members(text, base) + members if base else members


def _declaration(name: str, value: Any) -> str:
    if isinstance(value, tuple):  # settings that several files share
        return "\n".join(map(_declaration, value._fields, value))  # type: ignore[attr-defined]
    camel = name.title().replace("_", "")
    if isinstance(value, DType):
        return f"using {camel} = {'uint8' if value.kind == 'bool' else value.name};"
    if isinstance(value, str):
        return f"constexpr {camel} k{camel} = {camel}::{value};"
    return f"constexpr auto k{camel} = {str(value).lower()};"
