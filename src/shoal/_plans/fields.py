"""The base classes of descriptors and args, and the functions that declare their fields.

A field is declared once, with its description. Parsing, input shapes and docstrings follow from it.
"""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, dataclass_transform

from shoal._core.dtypes import INT32_MAX, parse_dtype
from shoal._core.errors import InvalidProblemError, prefix_errors
from shoal._core.options import as_bool
from shoal._core.sizes import as_integer, as_shape, as_size

Axis = Annotated[int, "axis"]  # It may be negative, unlike a plain `int`, which is a size.
Shape = tuple[int, ...]
DTypeLike = Annotated[Any, "dtype"]  # It is stored as its name, and needs no `parameter`.

# For each annotation of a descriptor's field: its name in docstrings, and its parser.
FIELD_TYPES: dict[Any, tuple[str, Callable[[Any, str], Any]]] = {
    int: ("int", as_size),
    bool: ("bool", as_bool),
    Axis: ("int", as_integer),
    Shape: ("tuple of int", as_shape),
    DTypeLike: ("dtype", lambda dtype, name: parse_dtype(dtype, name).name),
    Any: ("", lambda value, name: value),  # The descriptor's own `_check` parses it.
}


def parameter(doc: str, *, default: Any = dataclasses.MISSING, overflow: str = "") -> Any:
    """Declare a descriptor's field. If `overflow` gives a reason, the value must fit in int32."""
    return dataclasses.field(default=default, metadata={"doc": doc, "overflow": overflow})


@dataclass_transform(frozen_default=True, field_specifiers=(parameter,))
class Descriptor:
    """A frozen dataclass whose fields are parsed by their annotations."""

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(__package__):  # Users decorate their own subclasses.
            dataclasses.dataclass(frozen=True)(cls)

    def __post_init__(self) -> None:
        with prefix_errors(type(self).__name__):
            for field in dataclasses.fields(self):  # type: ignore[arg-type]
                name, (_, parse) = field.name, FIELD_TYPES.get(field.type, FIELD_TYPES[Any])
                vars(self)[name] = value = parse(getattr(self, name), name)
                if (reason := field.metadata.get("overflow")) and value > INT32_MAX:
                    raise InvalidProblemError(f"{name} is {value}; {reason} {INT32_MAX}")
            self._check()

    def _check(self) -> None:
        """Raise if the fields do not describe a problem."""


# "element" is the descriptor's dtype, and "index" is int32 or int64, as the caller chooses.
OperandDType = Literal["element", "index", "int32"]


class Operand(NamedTuple):
    """An array in a plan's args."""

    shape: str  # In terms of the descriptor's fields, as in "(batch, k)". See `Plan._input_specs`.
    doc: str
    dtype: OperandDType
    is_output: bool


def reads(shape: str, doc: str, dtype: OperandDType = "element") -> Any:
    """Declare an input of a plan."""
    return dataclasses.field(metadata={"operand": Operand(shape, doc, dtype, False)})


def writes(shape: str, doc: str, dtype: OperandDType = "element") -> Any:
    """Declare an output of a plan."""
    return dataclasses.field(metadata={"operand": Operand(shape, doc, dtype, True)})


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(reads, writes))
class Args:
    """A frozen dataclass of arrays, which takes keywords and compares by identity."""

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(__package__):
            dataclasses.dataclass(frozen=True, eq=False, kw_only=True)(cls)
