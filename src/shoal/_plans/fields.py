"""The base classes of descriptors and args, and the functions that declare their fields.

A field is declared once, with its description. Parsing, input shapes and docstrings follow from it.
"""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, dataclass_transform

from shoal._core.dtypes import parse_dtype
from shoal._core.errors import prefix_errors
from shoal._core.options import as_bool
from shoal._core.sizes import as_integer, as_shape, as_size

Axis = Annotated[int, "axis"]  # It may be negative, unlike a plain `int`, which is a size.
Shape = tuple[int, ...]
DTypeLike = Annotated[Any, "dtype"]  # It is stored as its name.

# For each annotation of a descriptor's field: its name in docstrings, and its parser.
FIELD_TYPES: dict[Any, tuple[str, Callable[[Any, str], Any]]] = {
    int: ("int", as_size),
    bool: ("bool", as_bool),
    Axis: ("int", as_integer),
    Shape: ("tuple of int", as_shape),
    DTypeLike: ("dtype", lambda dtype, name: parse_dtype(dtype, name).name),
    Any: ("", lambda value, name: value),  # The descriptor's own `_check` parses it.
}


def parameter(doc: str, *, default: Any = dataclasses.MISSING) -> Any:
    """Declare a field of a descriptor. Only `element` may be declared without this."""
    return dataclasses.field(default=default, metadata={"doc": doc})


@dataclass_transform(frozen_default=True, field_specifiers=(parameter,))
class Descriptor:
    """A frozen dataclass whose fields are parsed by their annotations."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__annotations__:
            dataclasses.dataclass(frozen=True)(cls)

    def __post_init__(self) -> None:
        with prefix_errors(type(self).__name__):
            for field in dataclasses.fields(self):  # type: ignore[arg-type]
                _, parse = FIELD_TYPES[field.type]
                vars(self)[field.name] = parse(getattr(self, field.name), field.name)
            self._check()

    def _check(self) -> None:
        """Raise if the fields do not describe a problem."""


# "element" is the descriptor's dtype, and "index" is int32 or int64, as the caller chooses.
OperandDType = Literal["element", "index", "int32"]


class Operand(NamedTuple):
    """An array in a plan's args. `shape` is in terms of the descriptor, as in "(batch, k)".

    `Plan._input_specs` reads the shapes of inputs. Those of outputs are only documentation.
    """

    shape: str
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
        super().__init_subclass__()
        if cls.__annotations__:
            dataclasses.dataclass(frozen=True, eq=False, kw_only=True)(cls)
