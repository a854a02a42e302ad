"""A .cuh file of kernels, and the generated source of each of its variants.

The file declares `struct Args`, made of pointers, int64s and arrays of those, and kernels that take
it by value. Python reads the field names from that struct, so they are declared only once.

`Settings` select a variant. They are declared before the file is included: the dtype `row_id` as
the type `RowId`, and the number `batch_rows` as the constant `kBatchRows`.
"""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from shoal._core.dtypes import DType
from shoal._runtime.cache import source_digest

PACKAGE = Path(__file__).parents[2]
INCLUDE = Path(__file__).parent / "include"
WARP = 32
STAGING_SLACK = 32  # extra bytes of shared memory that each copy by `stage.cuh` needs


class Settings(tuple[tuple[str, Any], ...]):
    """The compile-time constants of a variant, which are given by keyword and read as attributes.

    They are dtypes, switches and tile shapes, never a size of the problem. `threads` is the block
    size.
    """

    def __new__(cls, *, threads: int = 256, **values: Any) -> Self:
        return super().__new__(cls, sorted((values | {"threads": threads}).items()))

    def __getattr__(self, name: str) -> Any:
        if name not in (values := dict(iter(self))):
            raise AttributeError(name)
        return values[name]


class Module:
    """The kernel file `name`, in the folder of the Python file `neighbor`.

    `headers` lists the folders of lower families whose headers the file includes.
    """

    def __init__(self, neighbor: str, name: str, headers: Sequence[Path] = ()) -> None:
        self.path = Path(neighbor).with_name(name)
        self.folders = tuple(dict.fromkeys((self.path.parent, *headers, INCLUDE)))  # include path

    @functools.cached_property
    def fields(self) -> dict[str, int]:
        """The word offset of each `field` and `field[i]` of `Args`. "" maps to the total size."""
        text = re.sub(r"//.*", "", self._with_includes(self.path, set()))
        fields = {"": 0}
        for name, count in re.findall(r"(\w+)(?:\[(\d+)])?;", _members(text, "Args")):
            fields[name], words = fields[""], int(count or 1)
            fields |= {f"{name}[{at}]": fields[name] + at for at in range(words)}
            fields[""] += words
        return fields

    def _with_includes(self, path: Path, seen: set[str]) -> str:
        """Return the text of a file and of its headers, which may declare `Args` or its bases."""
        text = path.read_text()
        for name in re.findall(r'#include "(.+)"', text):
            if name not in seen:
                seen.add(name)
                found = next(at / name for at in self.folders if (at / name).exists())
                text += self._with_includes(found, seen)
        return text

    @functools.cached_property
    def pdl_kernels(self) -> frozenset[str]:
        """The kernels that begin with `pdl_wait()`, and so use programmatic dependent launch."""
        pattern = r"(\w+)\(const Args args\) {\s+pdl_wait\(\);"
        return frozenset(re.findall(pattern, self.path.read_text()))

    @property
    def digest(self) -> str:
        return source_digest("*.cuh", *self.folders)

    def source(self, settings: Settings) -> str:
        return "\n".join(
            [
                '#include "types.cuh"',
                *(_declaration(name, value) for name, value in settings),
                f'#include "{self.path.name}"',
                f"static_assert(sizeof(Args) == {8 * self.fields['']});",
            ]
        )


def _members(text: str, struct: str) -> str:
    """Return the members of a struct in C++ source, after those of its base."""
    base, members = re.findall(rf"struct {struct}(?: : (\w+))? {{([^}}]*)", text)[0]
    return (_members(text, base) if base else "") + str(members)


def _declaration(name: str, value: Any) -> str:
    camel = name.title().replace("_", "")
    if isinstance(value, DType):
        return f"using {camel} = {'uint8' if value.kind == 'bool' else value.name};"
    if isinstance(value, str):
        return f"constexpr {camel} k{camel} = {camel}::{value};"
    return f"constexpr auto k{camel} = {str(value).lower()};"
