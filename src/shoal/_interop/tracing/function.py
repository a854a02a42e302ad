"""A function that is traced on a cache miss, and otherwise runs as a cached program.

A program serves every call that has the same key as the traced call and passes its guards. An
integer becomes a symbol if its parameter or field is annotated as `int`. Any other number is a
literal: the program is specialized to its value.
"""

import collections
import functools
import inspect
import itertools
import numbers
import operator
import sys
from array import array
from collections.abc import Callable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from shoal._core.arrays import Array, PytreeNode
from shoal._core.dtypes import DType
from shoal._core.errors import ShoalError
from shoal._core.options import changed_options, current_options
from shoal._core.primitive import Primitive
from shoal._core.sizes import CACHE_ENTRIES
from shoal._interop import compiling
from shoal._interop.registry import adapter_for, qualified_name
from shoal._interop.tracing.placeholder import Placeholder
from shoal._runtime import entry
from shoal._runtime.cpu import fenv
from shoal._runtime.program import Executable, Program
from shoal._runtime.symbols import Symbol, UntraceableError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

MAX_PROGRAMS_PER_KEY = 256
# Once a key has seen more sets of literals than this, they probably change at every call. Further
# calls then run in Python, which passes the numbers to each primitive as symbols.
MAX_LITERAL_SETS = 16
_SYMBOLIC_ANNOTATIONS = int, int | None, tuple[int, ...], tuple[int, ...] | None


class Constant:
    """The base of immutable arguments that are part of a call's key."""


_CONSTANTS = str, type, np.dtype, DType, Primitive, Constant
# These classes are compared by identity. They are named because PyTorch may not be imported.
_SINGLETONS = {"builtins.NoneType", "builtins.bool", "numpy.bool", "torch.dtype"}


class OmittedSizeError(UntraceableError):
    """Ends a trace to ask that the call be repeated with `read(array)` as `argument`."""

    def __init__(self, argument: str, array: Placeholder, read: Callable[[Array], int]) -> None:
        self.argument, self.array, self.read = argument, array, read


class _CachedProgram(Executable):
    literals: tuple[int, ...] | None = None  # None if the program only falls back to Python


class _Readers(dict[type, Any]):
    """Maps the class of an argument to the way in which `_runtime/entry.py` reads it."""

    def __init__(self, allows_subclasses: bool) -> None:
        self._allows_subclasses = allows_subclasses

    def __missing__(self, cls: type) -> Any:
        return self.setdefault(cls, self._reader(cls))

    def _reader(self, cls: type) -> Any:
        adapter: Any = adapter_for(cls)
        if plain := getattr(adapter, "plain_types", None):
            return adapter.reader if self._allows_subclasses or cls in plain else entry.UNREADABLE
        if issubclass(cls, PytreeNode):
            return operator.attrgetter("_array", "_size")
        if qualified_name(cls) in _SINGLETONS:
            return entry.SINGLETON
        if cls is list:
            return entry.LIST
        if issubclass(cls, numbers.Integral) and hasattr(cls, "__index__"):
            return entry.INTEGER
        known = {_CONSTANTS: entry.CONSTANT, (float,): entry.FLOAT, (tuple,): entry.TUPLE}
        return next((known[each] for each in known if issubclass(cls, each)), entry.UNREADABLE)


_READERS = {allows_subclasses: _Readers(allows_subclasses) for allows_subclasses in (False, True)}
# A key holds a constant's id. No id is reused, so this can be cleared while old keys remain.
_CONSTANT_IDS: dict[Any, int] = collections.defaultdict(itertools.count(1).__next__)
_CACHES: list[dict[bytes, tuple[_CachedProgram, ...]]] = []


class TracedFunction(Generic[Result]):
    """A cache of programs. `call(args, kwargs)` returns the same as `function(*args, **kwargs)`.

    `fallback`, which defaults to `function`, runs on the real arguments if a call cannot be traced
    or raises an error. With `always`, it runs only if an argument cannot be read: errors come from
    the trace itself, and array subclasses are read as plain arrays.
    """

    def __init__(
        self,
        function: Callable[..., Result],
        fallback: Callable[..., Result] | None = None,
        always: bool = False,
    ) -> None:
        self._function, self._fallback, self._always = function, fallback or function, always
        self._programs: dict[bytes, tuple[_CachedProgram, ...]] = {}
        self.call: Callable[[tuple[Any, ...], dict[str, Any]], Result] = self._first_call
        _CACHES.append(self._programs)

    def _first_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Result:
        """Replace `call` with the native launcher, which `import shoal` must not load."""
        tables = self._programs, _READERS[self._always], _CONSTANT_IDS
        self.call = entry.make_launcher((*tables, self._on_miss, self._fallback))
        return self.call(args, kwargs)

    def _on_miss(self, key: bytes, *call: Any) -> bool:
        """Trace a call that no program serves, and return whether that added a program."""
        trace = self._trace
        if "torch._dynamo" in sys.modules:  # Dynamo may be waiting to compile any Python frame
            trace = sys.modules["torch"].compiler.disable(trace)
        literals = {each.literals for each in self._programs.get(key, ())}
        if not (new := trace(len(literals) > MAX_LITERAL_SETS and not self._always, *call)):
            return False
        if len(self._programs) > CACHE_ENTRIES or len(_CONSTANT_IDS) > 8 * CACHE_ENTRIES:
            self._programs.clear()
            _CONSTANT_IDS.clear()
        others = self._programs.get(key, ())[: MAX_PROGRAMS_PER_KEY - 1]
        self._programs[key] = (*others, new) if new.literals is None else (new, *others)
        return True

    @fenv.using(fenv.AT_IMPORT)
    def _trace(
        self, refuses_literals: bool, inputs: bytes, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> _CachedProgram | None:
        program = Program(array("q", inputs), holds_gil=True)
        program.observe(changed_options)
        current_options()  # a bad environment variable must raise here, and not just end the trace
        arguments, are_wrapped = _Arguments(program, _READERS[self._always]), False
        try:
            positional, annotations = self._signature
            pairs = zip(args, itertools.chain(positional, itertools.repeat("")), strict=False)
            args = tuple(arguments.wrap(x, annotations.get(name)) for x, name in pairs)
            kwargs = {name: arguments.wrap(x, annotations.get(name)) for name, x in kwargs.items()}
            are_wrapped = True
            if arguments.tracer is None or (refuses_literals and arguments.literals):
                raise UntraceableError("no program would serve another call")
            result = self._function(*args, **kwargs)
            literals = tuple(map(int, arguments.literals))  # this guards on their values
            cached = _CachedProgram(*arguments.tracer.finish(result))
            cached.literals = literals
            return cached
        except (ShoalError, UntraceableError) as error:
            if self._always:
                raise
            # An argument that cannot be wrapped has a dtype that every call with this key has.
            if isinstance(error, ShoalError) and are_wrapped:
                return None
            fallback = self._fallback
            if isinstance(error, OmittedSizeError):
                fallback = self._retry_with_size(error, args, kwargs) or fallback
            return _CachedProgram(*program.finish_deferred(fallback))
        finally:
            for each in arguments.arrays:  # placeholders linger until the cycle collector runs
                each.example = None

    @functools.cached_property
    def _signature(self) -> tuple[list[str], dict[str, Any]]:
        """The names of the positional parameters, and the annotation of each parameter."""
        code = self._function.__code__
        return list(code.co_varnames[: code.co_argcount]), inspect.get_annotations(self._function)

    def _retry_with_size(
        self, omitted: OmittedSizeError, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Callable[..., Result] | None:
        """Return a function that reads an omitted size and repeats the call with it, if it can."""
        (positional, annotations), name, read = self._signature, omitted.argument, omitted.read
        given: list[tuple[Any, Any]] = [*enumerate(args), *kwargs.items()]
        source = next((key for key, value in given if value is omitted.array), None)
        if source is None or name not in annotations:
            return None
        position = positional.index(name) if name in positional else len(args)

        def retry(*args: Any, **kwargs: Any) -> Result:
            size = read(args[source] if type(source) is int else kwargs[source])
            if position < len(args):
                return self.call((*args[:position], size, *args[position + 1 :]), kwargs)
            return self.call(args, kwargs | {name: size})

        return retry


class _Arguments:
    """Walks a call's arguments in the order of `_runtime/entry.py`, and consumes their inputs."""

    def __init__(self, program: Program, readers: _Readers) -> None:
        self._program, self._readers = program, readers
        self._words: Iterator[Symbol] = iter(program.inputs)
        self.tracer: Any = None  # the first array decides its framework and its device
        self.literals: list[Symbol] = []
        self.arrays: list[Placeholder] = []

    def wrap(self, value: Any, annotation: Any) -> Any:
        """Return `value` with placeholders for its arrays, and symbols for its sizes."""
        cls: Any = type(value)
        adapter: Any = adapter_for(cls)
        if adapter:
            device = adapter.device(value)
            self.tracer = self.tracer or adapter.tracer_class(adapter, device, self._program)
            if (adapter, device) != (self.tracer.eager, self.tracer.device(value)):
                raise UntraceableError("the arrays do not belong together")
            self.arrays.append(self.tracer.wrap_argument(value, self._words))
            return self.arrays[-1]
        if isinstance(value, PytreeNode):
            next(self._words)  # the address of the object itself
            return value._unflatten(*self.wrap(value._flatten(), int))
        reader = self._readers[cls]
        if reader in (entry.INTEGER, entry.FLOAT):
            word, is_size = next(self._words), annotation in _SYMBOLIC_ANNOTATIONS
            if reader == entry.INTEGER and is_size and word.value == value:  # it fits in int64
                return word
            self.literals.append(word)
        elif fields := getattr(cls, "_fields", None):
            annotations = getattr(cls, "__annotations__", {})
            return cls._make(map(self.wrap, value, map(annotations.get, fields)))
        elif reader in (entry.TUPLE, entry.LIST):
            items = [self.wrap(item, annotation) for item in value]
            return items if cls is list else tuple(items)
        return value


def traced(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Run a function as cached programs. It may depend only on its arguments and the options."""
    programs = TracedFunction(function)

    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if compiling.is_dynamo_compiling():
            return function(*args, **kwargs)
        return programs.call(args, kwargs)

    return functools.wraps(function)(call)


def clear_programs() -> None:
    """Drop every cached program. Call this after changing a device or a tuning constant."""
    for cache in _CACHES:
        cache.clear()
