"""A file of kernels, and the source of one variant of it.

A kernel file declares `struct Args`, of pointers, int64s and arrays of those, and kernels that
take one by value. That struct is the only declaration of the arguments: Python reads the field
names from it. What is fixed at compile time comes from a named tuple of settings, whose fields
are declared ahead of the file: a type `row_id` as `RowId`, a number `batch_rows` as `kBatchRows`.
Underscores vanish, so `index_` spares the method of tuples and gives `Index`.
"""

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

from shoal._core.dtypes import DType
from shoal._runtime.cache import source_digest

INCLUDE = Path(__file__).parent / "include"
WARP = 32
STAGING_SLACK = 32  # the shared memory that a copy by `stage.cuh` takes beyond its elements


class Module:
    """The kernel file `name`, beside the Python file `neighbour`. `args` declares its `Args`."""

    def __init__(self, neighbour: str, name: str, args: str | None = None) -> None:
        self.path = Path(neighbour).with_name(name)
        self._args = self.path.with_name(args or name)

    @functools.cached_property
    def fields(self) -> dict[str, int]:
        """The position of each field of `Args`, and of each `field[i]`. That of "" is its end."""
        text = re.sub(r"//.*", "", self._args.read_text()).partition("struct Args {")[2]
        fields = {"": 0}
        for name, count in re.findall(r"(\w+)(?:\[(\d+)])?;", text.partition("}")[0]):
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
        return self.path.parent, INCLUDE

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


def _declaration(name: str, value: Any) -> str:
    camel = name.title().replace("_", "")
    if isinstance(value, DType):
        return f"using {camel} = {'uint8' if value.kind == 'bool' else value.name};"
    if isinstance(value, str):
        return f"constexpr {camel} k{camel} = {camel}::{value};"
    return f"constexpr auto k{camel} = {str(value).lower()};"
