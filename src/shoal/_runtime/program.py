"""A program that is being traced, and the executable that it becomes. `runner.py` runs it."""

import contextlib
import ctypes
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from shoal._core.arrays import PytreeNode
from shoal._runtime import runner
from shoal._runtime.native import Word, c_function, cpython
from shoal._runtime.native.instructions import MAX_ARGUMENTS
from shoal._runtime.symbols import Address, Symbol

Instruction = list[int]


class Executable(NamedTuple):
    code: bytes
    objects: list[object]  # whose addresses are in the code

    @property
    def address(self) -> int:
        return ctypes.cast(ctypes.c_char_p(self.code), ctypes.c_void_p).value or 0

    def run(self, *inputs: int) -> None:
        """For a program that has no guards, and makes no Python object."""
        words = array("q", [0, *inputs])
        outcome = words.buffer_info()[0]
        if runner.execute(self.address, outcome + 8, outcome) != runner.DONE:
            raise _steal_reference(words[0]) if words[0] else MemoryError


def _steal_reference(address: int) -> Any:
    """The object at an address, whose reference the caller gives up."""
    found = ctypes.cast(address, ctypes.py_object).value
    ctypes.pythonapi.Py_DecRef(ctypes.py_object(found))
    return found


class Reference:
    """A Python object that differs from run to run. `word` is its address."""

    def __init__(self, word: Word) -> None:
        self.word = word


class Program:
    """Its methods add instructions. Wherever they take a word, that is an integer or a symbol.

    Arithmetic on the inputs and every guard come first, whenever they were added. So a program
    that misses has done nothing.
    """

    def __init__(self, inputs: Sequence[int | None]) -> None:
        """`inputs` has the values of the call that is traced, or None for one that has none."""
        self._registers = [0] * (runner.INPUTS + len(inputs))
        self.inputs = [Symbol(self, at, value) for at, value in enumerate(inputs, runner.INPUTS)]
        self.loaders: list[Callable[[], object]] = []  # of kernels that a run would load at need
        self._constants: dict[int, int] = {}
        self._objects: list[object] = []
        self._known: dict[tuple[int, int, int], Symbol] = {}
        self._definitions: dict[int, Instruction] = {}
        self._guarded: set[int] = set()
        self._references: list[int] = []
        self._observed: dict[tuple[Any, ...], Any] = {}
        self._arithmetic: list[Instruction] = []
        self._observations: list[Instruction] = []
        self._body: list[Instruction] = []
        self._gil: list[Instruction] = []  # takes it back, ahead of the releases
        self._releases: list[list[Instruction]] = []
        self._section = self._body

    def compute(
        self, kind: type[Symbol], operation: int, a: Word, b: Word, value: int | None
    ) -> Word:
        """The symbol for a result of arithmetic, whose `value` may be known."""
        key = operation, self._register(a), self._register(b)
        if value is None:
            return self._emit(*key, kind=kind)
        if (found := self._known.get(key)) is None:
            found = self._known[key] = kind(self, len(self._registers), value)
            self._registers.append(0)
            self._definitions[found.register] = [operation, found.register, *key[1:]]
            self._arithmetic.append(self._definitions[found.register])
        return found

    def guard(self, condition: Word) -> None:
        """Serve only calls for which a comparison of the inputs comes out as it now does."""
        if isinstance(condition, Symbol) and condition.register not in self._guarded:
            self._guarded.add(condition.register)
            operation, _, *operands = self._definitions[condition.register]
            if operation != (runner.EQUAL if condition.value else runner.UNEQUAL):
                operands = [condition.register, self._register(condition.value)]
            self._arithmetic.append([runner.EXIT_UNLESS, runner.MISSED, *operands])

    def observe(self, function: Callable[..., Any], *args: Any, example: Any = None) -> Any:
        """What a function returns. Calls for which it returns another object are not served.

        If it takes a reference, `example` is what that now stands for.
        """
        if (key := (function, *args)) not in self._observed:
            found = function(*(example if isinstance(x, Reference) else x for x in args))
            with self._adding_to(self._observations):
                word = self._python(cpython.IDENTITY, function, args)
                self._exit_unless(word, self._kept(found), runner.MISSED)
            self._observed[key] = found
        return self._observed[key]

    def words(self, values: Sequence[Word]) -> Word:
        """The address of these words, which last for the run and may be changed.

        Those that are integers are set when the run starts, and so only once in a loop.
        """
        first, pairs = len(self._registers), list[int]()
        self._registers += [0 if isinstance(value, Symbol) else value for value in values]
        for at, value in enumerate(values, first):
            if isinstance(value, Symbol):
                pairs += at, value.register
        return self._emit(runner.GATHER, first, 0, len(pairs), *pairs, kind=Address)

    def load(self, address: Word) -> Word:
        return self._emit(runner.LOAD, self._register(address), 0)

    def store(self, address: Word, word: Word) -> None:
        self._section.append([runner.STORE, 0, self._register(address), self._register(word)])

    def call(self, function: Word, *words: Word) -> Word:
        """Call the C function at an address."""
        assert len(words) <= MAX_ARGUMENTS
        return self._emit(
            runner.CALL, self._register(function), 0, len(words), *map(self._register, words)
        )

    @contextlib.contextmanager
    def when(self, condition: Word) -> Iterator[None]:
        """What is added in the block runs only if `condition` is not 0.

        The block's symbols are 0 otherwise, or keep their values from an earlier turn of a loop.
        """
        self._section.append(jump := [runner.JUMP_UNLESS, 0, self._register(condition), 0])
        start = len(self._section)
        yield
        jump[1] = _size(self._section[start:])

    @contextlib.contextmanager
    def loop(self, count: Word) -> Iterator[Word]:
        """What is added in the block runs `count` times. It gives the number of the turn."""
        turn = self._emit(runner.MOVE, self._register(0), 0)
        start = len(self._section)
        with self.when(turn < count):
            yield self._emit(runner.MOVE, turn.register, 0)
            self._section.append([runner.ADD, turn.register, turn.register, self._register(1)])
            self._section.append(back := [runner.JUMP_UNLESS, 0, self._register(0), 0])
            back[1] = -_size(self._section[start:])

    @contextlib.contextmanager
    def finally_(self) -> Iterator[None]:
        """What is added in the block runs however the program ends, the last such block first."""
        self._releases.insert(0, [])
        with self._adding_to(self._releases[0]):
            yield

    @contextlib.contextmanager
    def without_gil(self) -> Iterator[None]:
        """For a program that is entered with the GIL."""
        saved, restore = self.words([0]), c_function("PyEval_RestoreThread")
        self.store(saved, state := self.call(c_function("PyEval_SaveThread")))
        yield
        self.call(restore, state)
        self.store(saved, 0)
        with self._adding_to(self._gil), self.when(state), self.when(self.load(saved)):
            self.call(restore, state)

    def python(self, function: Any, *args: Any) -> Reference:
        """Call a Python function. Its arguments may hold symbols and references."""
        word = self._python(cpython.OBJECT, function, args)
        self._references.append(word.register)
        return Reference(word)

    def python_word(self, function: Callable[..., int], *args: Any) -> Word:
        """`python` for a function that returns an integer, or raises."""
        return self._python(cpython.INTEGER, function, args)

    def fail_if(self, condition: Word, error: Callable[..., BaseException], *words: Word) -> None:
        """Raise `error(*words)`, which runs in Python and may read the operands."""
        with self.when(condition):
            self.python_word(_raise, error, *words)

    def finish(self, result: Any = None, status: int = runner.DONE) -> Executable:
        """The executable, whose outcome is `result` unless that is None."""
        if result is not None:
            word = self._object(result)
            self.call(c_function("Py_IncRef"), word)
            self._section.append([runner.MOVE, runner.OUTCOME, self._register(word), 0])
        if status != runner.DONE:
            self._exit_unless(0, 1, status)
        held = self._references[::-1]
        rest = [
            *self._observations,
            [runner.COMMIT, _size(self._body), 0, 0],
            *self._body,
            *self._gil,
            [runner.RELEASE, len(self._registers), 0, 0, len(held), *held],
            *(instruction for section in self._releases for instruction in section),
            [runner.END, 0, 0, 0],
        ]
        code = array("q", [len(self._registers) + 1, len(self.inputs), *self._registers, 0])
        for instruction in (*_needed(self._arithmetic, rest), *rest):
            code.extend(instruction)
        return Executable(code.tobytes(), self._objects)

    def finish_deferred(self, function: Callable[..., Any]) -> Executable:
        """The executable that has this one's guards, and leaves a call to `function`."""
        self._section = self._body = []
        self._gil, self._releases, self._references = [], [], []
        return self.finish(function, runner.DEFERRED)

    def _python(self, wanted: int, function: Any, args: Sequence[Any]) -> Word:
        items = [
            ~x.register if isinstance(x, Symbol) else self._register(self._object(x)) for x in args
        ]
        callee = 0 if function is None else self._object(function)
        operands = self._register(callee), self._register(wanted)
        return self._emit(runner.PYTHON, *operands, len(items), *items)

    def _object(self, value: Any) -> Word:
        """The address of `value`, which is made in each run if it varies or can be changed."""
        if isinstance(value, Reference):
            return value.word
        if not _varies(value):
            return self._kept(value)
        if isinstance(value, Symbol):
            return self.python(int, value).word
        if isinstance(value, PytreeNode):
            return self.python(value._unflatten, *value._flatten()).word
        items, kind = self.python(None, *value), type(value)
        if kind is not tuple:
            items = self.python(*((list,) if kind is list else (tuple.__new__, kind)), items)
        return items.word

    def _kept(self, value: object) -> int:
        self._objects.append(value)
        return id(value)

    def _exit_unless(self, a: Word, b: Word, status: int) -> None:
        self._section.append([runner.EXIT_UNLESS, status, self._register(a), self._register(b)])

    def _register(self, word: Word) -> int:
        if isinstance(word, Symbol):
            return word.register
        if (found := self._constants.get(word)) is None:
            found = self._constants[word] = len(self._registers)
            self._registers.append(word)
        return found

    def _emit(self, operation: int, *operands: int, kind: type[Symbol] = Symbol) -> Word:
        self._section.append([operation, len(self._registers), *operands])
        self._registers.append(0)
        return kind(self, len(self._registers) - 1, None)

    @contextlib.contextmanager
    def _adding_to(self, section: list[Instruction]) -> Iterator[None]:
        before, self._section = self._section, section
        yield
        self._section = before


def _size(instructions: list[Instruction]) -> int:
    return sum(map(len, instructions))


def _varies(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_varies, value))
    return isinstance(value, (Symbol, Reference, PytreeNode, list))


def _needed(arithmetic: list[Instruction], rest: list[Instruction]) -> list[Instruction]:
    """`arithmetic`, less what leads to no guard and to none of the `rest`."""
    used, kept = {max(item, ~item) for instruction in rest for item in instruction[2:]}, []
    for instruction in reversed(arithmetic):
        if instruction[0] == runner.EXIT_UNLESS or instruction[1] in used:
            used.update(instruction[2:])
            kept.append(instruction)
    return kept[::-1]


def _raise(error: Callable[..., BaseException], *words: int) -> int:
    raise error(*words)
