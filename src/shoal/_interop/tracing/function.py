"""Functions whose calls run as programs, which are traced from them at need.

A program serves every call that has the key of the one that it was traced from, and that passes its
guards. An integer is a symbol if its parameter or its field is annotated as one. Other numbers are
left as they are, and pinned.
"""

import collections
import functools
import inspect
import itertools
import numbers
import operator
import sys
import types
from array import array
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from shoal._core.arrays import Array, PytreeNode
from shoal._core.dtypes import DType
from shoal._core.errors import ShoalError
from shoal._core.options import changed_options, current_options
from shoal._core.primitive import Primitive
from shoal._core.sizes import CACHE_ENTRIES
from shoal._interop import compiling
from shoal._interop.registry import adapter_for
from shoal._interop.tracing.placeholder import Placeholder
from shoal._runtime import entry
from shoal._runtime.cpu import fenv
from shoal._runtime.program import Program
from shoal._runtime.symbols import Symbol, UntraceableError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

PROGRAMS_KEPT = 256  # for one key
# With more sets of pinned numbers than this under one key, those may change at every call. Python
# then serves the others, and hands them to the primitives as symbols.
MAX_LITERAL_SETS = 16
_SIZES = int, int | None, tuple[int, ...], tuple[int, ...] | None


class _Entry(NamedTuple):
    """`entry.py` reads the code."""

    code: bytes
    objects: list[object]
    literals: tuple[int, ...] | None  # None if it only defers to Python


class Constant:
    """An argument of this kind is part of a call's key, so it must never change."""


_CONSTANTS = str, type, np.dtype, DType, Primitive, Constant


class OmittedSizeError(UntraceableError):
    """The call would go on as if it had been given `read(array)` as `argument`."""

    def __init__(self, argument: str, array: Placeholder, read: Callable[[Array], int]) -> None:
        self.argument, self.array, self.read = argument, array, read


class _Readers(dict[type, Any]):
    """How `entry.py` reads the values of each type."""

    def __init__(self, subclasses: bool) -> None:
        self._subclasses = subclasses

    def __missing__(self, kind: type) -> Any:
        return self.setdefault(kind, self._reader(kind))

    def _reader(self, kind: type) -> Any:
        if plain := getattr(adapter := adapter_for(kind), "plain_types", None):
            return adapter.reader if self._subclasses or kind in plain else entry.UNREADABLE  # type: ignore[union-attr]
        if issubclass(kind, PytreeNode):
            return operator.attrgetter("_array", "_size")
        if kind in (types.NoneType, bool, np.bool) or repr(kind) == "<class 'torch.dtype'>":
            return entry.SINGLETON
        if kind is list:
            return entry.LIST
        if issubclass(kind, numbers.Integral) and hasattr(kind, "__index__"):
            return entry.INTEGER
        known = {_CONSTANTS: entry.CONSTANT, (float,): entry.FLOAT, (tuple,): entry.TUPLE}
        return next((known[each] for each in known if issubclass(kind, each)), entry.UNREADABLE)


_READERS = {subclasses: _Readers(subclasses) for subclasses in (False, True)}
# No number is given out twice, so this can be cleared while keys still hold them.
_NUMBERS: dict[Any, int] = collections.defaultdict(itertools.count(1).__next__)
_TABLES: list[dict[bytes, tuple[_Entry, ...]]] = []


class TracedFunction:
    """`call(args, kwargs)` gives what `function` would.

    Args:
        function: It is traced on placeholders.
        otherwise: What serves a call that cannot be traced, and raises the errors of any call.
        always: Every call can be traced, and an array of a subclass counts as a plain one.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        otherwise: Callable[..., Any] | None = None,
        always: bool = False,
    ) -> None:
        self._function, self._otherwise, self._always = function, otherwise or function, always
        self._programs: dict[bytes, tuple[_Entry, ...]] = {}
        self.call: Callable[[tuple[Any, ...], dict[str, Any]], Any] = self._first_call
        _TABLES.append(self._programs)

    def _first_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tables = self._programs, _READERS[self._always], _NUMBERS
        self.call = entry.make_launcher((*tables, self._learn, self._otherwise))
        return self.call(args, kwargs)

    def _learn(self, key: bytes, *call: Any) -> bool:
        trace = self._trace
        if "torch._dynamo" in sys.modules:  # it may be waiting to compile any frame
            trace = sys.modules["torch"].compiler.disable(trace)
        literals = {each.literals for each in self._programs.get(key, ())}
        if not (found := trace(len(literals) > MAX_LITERAL_SETS and not self._always, *call)):
            return False
        if len(self._programs) > CACHE_ENTRIES or len(_NUMBERS) > 8 * CACHE_ENTRIES:
            self._programs.clear()
            _NUMBERS.clear()
        others = self._programs.get(key, ())[: PROGRAMS_KEPT - 1]
        self._programs[key] = (*others, found) if found.literals is None else (found, *others)
        return True

    @fenv.using(fenv.AT_IMPORT)
    def _trace(
        self, crowded: bool, inputs: bytes, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> _Entry | None:
        program = Program(array("q", inputs))
        program.observe(changed_options)
        current_options()  # the environment's may be wrong, which is not an error of the trace
        reading = _Reading(program, _READERS[self._always])
        try:
            positional, named = self._annotations
            names = itertools.chain(positional, itertools.repeat(""))
            args = tuple(
                reading.of(x, named.get(name)) for x, name in zip(args, names, strict=False)
            )
            kwargs = {name: reading.of(x, named.get(name)) for name, x in kwargs.items()}
            if reading.tracer is None or (crowded and reading.literals):
                raise UntraceableError("no program would serve another call")
            result = self._function(*args, **kwargs)
            literals = tuple(map(int, reading.literals))
            code, objects = reading.tracer.finish(result)
            return _Entry(code, objects, literals)
        except (ShoalError, UntraceableError) as error:
            if self._always:
                raise
            if isinstance(error, ShoalError):
                return None
            serve = self._otherwise
            if isinstance(error, OmittedSizeError):
                serve = self._after_reading(error, args, kwargs) or serve
            return _Entry(*program.finish_deferred(serve), None)
        finally:
            for each in reading.arrays:  # what a trace leaves waits for the cycle collector
                each.example = None

    @functools.cached_property
    def _annotations(self) -> tuple[list[str], dict[str, Any]]:
        """The names of the positional parameters, and the annotation of each parameter."""
        code = self._function.__code__
        return list(code.co_varnames[: code.co_argcount]), inspect.get_annotations(self._function)

    def _after_reading(
        self, omitted: OmittedSizeError, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Callable[..., Any] | None:
        """What reads an omitted size, and then makes the call with it."""
        (positional, named), argument, read = self._annotations, omitted.argument, omitted.read
        places: list[Any] = [
            at for at, x in (*enumerate(args), *kwargs.items()) if x is omitted.array
        ]
        if not places or argument not in named:
            return None
        source, at = places[0], positional.index(argument) if argument in positional else len(args)

        def resume(*args: Any, **kwargs: Any) -> Any:
            size = read(args[source] if type(source) is int else kwargs[source])
            if at < len(args):
                return self.call((*args[:at], size, *args[at + 1 :]), kwargs)
            return self.call(args, kwargs | {argument: size})

        return resume


class _Reading:
    """Goes through a call's arguments as `entry.py` did, and gives what stands for each."""

    def __init__(self, program: Program, readers: _Readers) -> None:
        self._program, self._readers = program, readers
        self._words: Iterator[Symbol] = iter(program.inputs)
        self.tracer: Any = None
        self.literals: list[Symbol] = []
        self.arrays: list[Placeholder] = []

    def of(self, value: Any, annotation: Any) -> Any:
        kind: Any = type(value)
        adapter: Any = adapter_for(kind)
        if adapter:
            self.tracer = self.tracer or adapter.tracer(
                adapter, adapter.device(value), self._program
            )
            if (adapter, adapter.device(value)) != (self.tracer.real, self.tracer.device(value)):
                raise UntraceableError("the arrays do not belong together")
            self.arrays.append(self.tracer.argument(value, self._words))
            return self.arrays[-1]
        if isinstance(value, PytreeNode):
            next(self._words)
            return value._unflatten(*self.of(value._flatten(), int))
        reader = self._readers[kind]
        if reader in (entry.INTEGER, entry.FLOAT):
            word = next(self._words)
            if reader == entry.INTEGER and annotation in _SIZES and word.value == value:
                return word
            self.literals.append(word)
        elif fields := getattr(kind, "_fields", None):
            annotations = getattr(kind, "__annotations__", {})
            return kind._make(map(self.of, value, map(annotations.get, fields)))
        elif reader in (entry.TUPLE, entry.LIST):
            items = [self.of(item, annotation) for item in value]
            return items if kind is list else tuple(items)
        return value


def traced(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Mark a function whose results follow from its arguments and the options alone."""
    programs = TracedFunction(function)

    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if compiling.is_dynamo_compiling():
            return function(*args, **kwargs)
        result: Result = programs.call(args, kwargs)
        return result

    return functools.wraps(function)(call)


def clear_programs() -> None:
    """Drop every program, for when a device or a tuning constant has changed."""
    for table in _TABLES:
        table.clear()
