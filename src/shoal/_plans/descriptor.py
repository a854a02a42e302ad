"""The base of every descriptor."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from shoal._core.dtypes import parse_dtype
from shoal._core.errors import prefix_errors
from shoal._core.options import as_bool
from shoal._core.sizes import as_integer, as_shape, as_size

Axis = Annotated[int, "counts from the end if it is negative"]
Shape = tuple[int, ...]
Own = Annotated[Any, "parsed by the descriptor itself"]

_PARSERS: dict[Any, Callable[[Any, str], Any]] = {
    int: as_size,
    bool: as_bool,
    Axis: as_integer,
    Shape: as_shape,
    Own: lambda value, argument: value,
    Any: lambda dtype, argument: parse_dtype(dtype, argument).name,
}


@dataclass(frozen=True)
class CheckedDescriptor:
    """Parses each field by its annotation: an int is a size, and `Any` is an element type."""

    def __post_init__(self) -> None:
        with prefix_errors(type(self).__name__):
            for field in dataclasses.fields(self):
                value = _PARSERS[field.type](getattr(self, field.name), field.name)
                object.__setattr__(self, field.name, value)
            self._check()

    def _check(self) -> None:
        """Raise if the fields do not fit together."""
