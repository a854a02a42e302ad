"""A call of a public function, which can be repeated with other arguments."""

import datetime
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from shoal._core.errors import ShoalError
from shoal._core.options import as_bool
from shoal._core.sizes import as_axis
from shoal._interop.operands import is_container

Function = Callable[..., Any]
PER_DIMENSION = "sample", "bins"  # these may be lists with an array for each dimension
MAX_DEPTH = 9  # of the lists that are searched, which also ends one that contains itself
_LISTS = list, tuple, range


@functools.cache
def parameters_of(function: Function) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


class Call(NamedTuple):
    """A public function, and by name the arguments that were passed to it."""

    function: Function
    arguments: dict[str, Any]

    @property
    def operation(self) -> str:
        """The function's name, which is the same for sorted and for unsorted ids."""
        return self.function.__name__.removeprefix("unsorted_")

    @property
    def skips_nan(self) -> bool:
        return as_bool(self.arguments.get("skip_nan", False), "skip_nan")

    def get(self, name: str, default: Any = None) -> Any:
        return self.arguments.get(name, default)

    def takes(self, name: str) -> bool:
        return name in parameters_of(self.function)

    def replace(self, **changes: Any) -> "Call":
        return Call(self.function, self.arguments | changes)

    def without(self, *names: str) -> "Call":
        return Call(self.function, {k: v for k, v in self.arguments.items() if k not in names})

    def to(self, function: Function, unsorted: Function | None = None) -> "Call":
        """Return a call of another function, with those of the arguments that it takes.

        A call for unsorted ids goes to `unsorted`, if that is given.
        """
        if unsorted and self.function.__name__.startswith("unsorted_"):
            function = unsorted
        known = parameters_of(function)
        return Call(function, {k: v for k, v in self.arguments.items() if k in known})

    def run(self, **changes: Any) -> Any:
        """Make the call. An error lacks the function's name, since the user's call adds its own."""
        try:
            return self.function(**self.arguments | changes)
        except ShoalError as error:
            error.args = (str(error).removeprefix(f"{self.function.__name__}: "),)
            raise

    def leaves(self) -> Iterator[tuple[str, str, Any]]:
        """Yield each argument's parameter, label and value. A list of arrays yields each one."""
        for name, value in self.arguments.items():
            if _holds_arrays(name, value):
                yield from ((name, f"{name}[{at}]", item) for at, item in enumerate(value))
            elif value is not None:
                yield name, name, value

    def with_leaves(self, changes: Mapping[str, Any]) -> "Call":
        """Return the call with new values for some of the labels that `leaves` yields."""
        arguments = {}
        for name, value in self.arguments.items():
            if _holds_arrays(name, value):
                value = [changes.get(f"{name}[{at}]", item) for at, item in enumerate(value)]
            arguments[name] = changes.get(name, value)
        return Call(self.function, arguments)

    def labelled_axes(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the axes that the segment ids label in data of this shape."""
        axis, ids = self.get("axis", 0), self.get("segment_ids")
        if isinstance(axis, (tuple, list)):
            return tuple(as_axis(each, shape) for each in axis)
        first = as_axis(axis, shape)
        return tuple(range(first, first + max(rank_of(ids), 1)))


def _holds_arrays(name: str, value: Any) -> bool:
    """Return whether this is a list of containers, or has an entry for each dimension."""
    if not isinstance(value, (list, tuple)):
        return False
    items = {type(item): item for item in value}.values()
    if name in PER_DIMENSION and any(getattr(x, "ndim", isinstance(x, _LISTS)) for x in items):
        return True
    return any(map(is_container, items))


def rank_of(ids: Any) -> int:
    if isinstance(ids, (list, tuple)):
        return 1 + (rank_of(ids[0]) if ids else 0)
    return int(getattr(ids, "ndim", isinstance(ids, range)))


def kinds_in(value: Any, depth: int = MAX_DEPTH) -> set[str]:
    """Return NumPy's letters for the dtypes in an array or a list. Python's reals have none."""
    if isinstance(value, (list, tuple)):
        if not depth or set(map(type, value)) <= {int, float, bool}:
            return set()
        return set().union(*(kinds_in(item, depth - 1) for item in value))
    dtype = getattr(value, "dtype", None)
    if isinstance(value, complex) or getattr(dtype, "is_complex", False):
        return {"c"}
    if isinstance(value, (datetime.date, datetime.timedelta)) and value == value:  # not NaT
        return {"M" if isinstance(value, datetime.date) else "m"}
    return {dtype.kind} if hasattr(dtype, "kind") else set()  # type: ignore[union-attr]


def map_values(result: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert a result, or the first of several, which is the one that holds values."""
    if not isinstance(result, tuple):
        return convert(result)
    parts = convert(result[0]), *result[1:]
    return type(result)(*parts) if hasattr(result, "_fields") else parts


def values_of(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result
