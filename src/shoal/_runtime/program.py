"""The builder of programs, and the executable that it produces for `runner.py`."""

import contextlib
import ctypes
import itertools
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from shoal._core.arrays import PytreeNode
from shoal._runtime import runner
from shoal._runtime.native import Word, c_function, cpython
from shoal._runtime.native.instructions import MAX_ARGUMENTS
from shoal._runtime.symbols import Address, Instruction, ShapeEnv, Symbol

# Fewer instructions take less time to run again than to look up.
_MIN_MEMOIZED = 32
_is_gil_enabled = getattr(sys, "_is_gil_enabled", lambda: True)


class Executable(NamedTuple):
    code: bytes
    objects: list[object]  # keeps alive the objects whose addresses are in the code

    @property
    def address(self) -> int:
        return ctypes.cast(ctypes.c_char_p(self.code), ctypes.c_void_p).value or 0

    def run(self, *inputs: int) -> None:
        """Run a program that has no guards and returns no Python object."""
        words = array("q", [0, *inputs])
        outcome = words.buffer_info()[0]
        if runner.execute(self.address, outcome + 8, outcome) != runner.DONE:
            raise _steal_reference(words[0]) if words[0] else MemoryError


def _steal_reference(address: int) -> Any:
    """Return the object at an address, and take over the caller's reference to it."""
    found = ctypes.cast(address, ctypes.py_object).value
    ctypes.pythonapi.Py_DecRef(ctypes.py_object(found))
    return found


def _fork_error(result: int) -> BaseException:
    error: BaseException = MemoryError() if result == runner.NO_MEMORY else _steal_reference(result)
    return error


class Reference:
    """A Python object that differs from run to run. `word` is its address."""

    def __init__(self, word: Word) -> None:
        self.word = word


class Program(ShapeEnv):
    """A program under construction. Each method appends instructions.

    Size arithmetic and guards run first, whenever they were added, so a program that fails a guard
    has had no effect.
    """

    def __init__(self, inputs: Sequence[int | None], holds_gil: bool = False) -> None:
        """`holds_gil` promises that every run is entered with the GIL held."""
        super().__init__(inputs)
        self._holds_gil = holds_gil
        self._addresses: set[int] = set()  # the registers of the inputs that are addresses
        self.loaders: list[Callable[[], object]] = []  # each loads a kernel ahead of its first use
        self._objects: list[object] = []
        self._late: dict[int, Callable[[], int]] = {}  # the registers that `finish` fills
        self._references: list[int] = []
        self._observed: dict[tuple[Any, ...], Any] = {}
        # The sections that follow the arithmetic, in the order in which they run.
        self._observations: list[Instruction] = []
        self._body = self._section
        self._reacquire_gil: list[Instruction] = []
        self._cleanups: list[list[Instruction]] = []
        self._forks: list[Instruction] = []  # these are stored apart from the program's own code

    def address_input(self, word: Symbol) -> Word:
        """Return an input as an `Address`, which is expected to change even if no size does."""
        self._addresses.add(word.register)
        return Address.of(word)

    def observe(self, function: Callable[..., Any], *args: Any, example: Any = None) -> Any:
        """Return `function(*args)`, and guard on its returning the same object in every run.

        If an argument is a `Reference`, `example` is its object in the traced call.
        """
        if (key := (function, *args)) not in self._observed:
            found = function(*(example if isinstance(x, Reference) else x for x in args))
            with self._adding_to(self._observations):
                word = self._python(cpython.IDENTITY, function, args)
                self._exit_unless(word, self._keep_alive(found), runner.MISSED)
            self._observed[key] = found
        return self._observed[key]

    def words(self, values: Sequence[Word]) -> Word:
        """Return the address of a writable array of these words, which lasts for the run.

        Plain integers are stored once, when the run starts, even if this is called in a loop.
        """
        first, pairs = len(self._registers), list[int]()
        self._registers += [0 if isinstance(value, Symbol) else value for value in values]
        for at, value in enumerate(values, first):
            if isinstance(value, Symbol):
                pairs += at, value.register
        return self._emit(runner.GATHER, first, 0, len(pairs), *pairs, kind=Address)

    def late_constant(self, compute: Callable[[], int]) -> Word:
        """Return a word whose value `finish` gets from `compute`."""
        self._late[register := len(self._registers)] = compute
        self._registers.append(0)
        return Symbol(self, register, None)

    def load(self, address: Word) -> Word:
        return self._emit(runner.LOAD, self._register(address), 0)

    def store(self, address: Word, word: Word) -> None:
        self._section.append([runner.STORE, 0, self._register(address), self._register(word)])

    def call(self, function: Word, *words: Word) -> Word:
        """Call the C function at an address."""
        assert len(words) <= MAX_ARGUMENTS
        callee, *arguments = map(self._register, (function, *words))
        return self._emit(runner.CALL, callee, 0, len(arguments), *arguments)

    @contextlib.contextmanager
    def when(self, condition: Word) -> Iterator[None]:
        """Run the block's instructions only if `condition` is not 0.

        If they are skipped, their symbols are 0, or keep their values from an earlier iteration.
        """
        self._section.append(jump := [runner.JUMP_UNLESS, 0, self._register(condition), 0])
        start = len(self._section)
        yield
        jump[1] = _size(self._section[start:])

    @contextlib.contextmanager
    def loop(self, count: Word) -> Iterator[Word]:
        """Run the block's instructions `count` times. Yield the loop index."""
        index = self._emit(runner.MOVE, self._register(0), 0)
        start = len(self._section)
        with self.when(index < count):
            yield self._emit(runner.MOVE, index.register, 0)
            self._section.append([runner.ADD, index.register, index.register, self._register(1)])
            self._section.append(back := [runner.JUMP_UNLESS, 0, self._register(0), 0])
            back[1] = -_size(self._section[start:])

    @contextlib.contextmanager
    def fork(self, run: Callable[[Word, Word, Word], Word]) -> Iterator[tuple[Word, Word]]:
        """Make the block a function of a range, which several threads may run at once.

        Yield the two ends of the range. `run(function, *args)` adds the calls, each of the form
        `function(first, last, *args)`, and returns any result that is not 0. Each call has its own
        copy of the registers, so only its stores to memory outlast it. A `finally_` runs at the end
        of the call. The GIL must not be held, and the block must make no `Reference`.
        """
        outer, start = (self._cleanups, self._references), len(self._registers)
        self._cleanups, self._references = [], []
        self._registers += 0, 0
        with self._adding_to(body := list[Instruction]()):
            yield Symbol(self, start, None), Symbol(self, start + 1, None)
        instructions = self._committed(body, [])
        self._forks += instructions
        self._cleanups, self._references = outer
        code = array("q", [len(self._registers) + 1, start, *itertools.chain(*instructions)])
        self._keep_alive(code)
        registers = self._emit(runner.GATHER, 0, 0, 0)
        error = run(runner.execute_fork.address, code.buffer_info()[0], registers)
        self.fail_if(error, _fork_error, error)

    def fresh_registers(self) -> contextlib.AbstractContextManager[object]:
        """Run a block of a loop as if for the first time, so that its `words` start anew."""
        return self.fork(lambda function, *args: self.call(function, 0, 0, *args))

    @contextlib.contextmanager
    def finally_(self) -> Iterator[None]:
        """Run the block's instructions however the program ends. The last such block runs first."""
        self._cleanups.insert(0, [])
        with self._adding_to(self._cleanups[0]):
            yield

    @contextlib.contextmanager
    def without_gil(self) -> Iterator[None]:
        """Release the GIL for the block. The program must be entered with the GIL held."""
        saved, restore = self.words([0]), c_function("PyEval_RestoreThread")
        self.store(saved, state := self.call(c_function("PyEval_SaveThread")))
        held, self._holds_gil = self._holds_gil, False
        yield
        self._holds_gil = held
        self.call(restore, state)
        self.store(saved, 0)
        with self._adding_to(self._reacquire_gil), self.when(state), self.when(self.load(saved)):
            self.call(restore, state)

    def python(self, function: Any, *args: Any) -> Reference:
        """Call a Python function. Its arguments may hold symbols and references."""
        word = self._python(cpython.OBJECT, function, args)
        self._references.append(word.register)
        return Reference(word)

    def python_word(self, function: Callable[..., int], *args: Any) -> Word:
        """Call a Python function that returns an integer or raises."""
        return self._python(cpython.INTEGER, function, args)

    def fail_if(self, condition: Word, error: Callable[..., BaseException], *words: Word) -> None:
        """Raise `error(*words)` if `condition` holds. `error` may read the operands' memory."""
        with self.when(condition):
            self.python_word(_raise, error, *words)

    def finish(self, result: Any = None, status: int = runner.DONE) -> Executable:
        """Return the executable. Its outcome is `result`, unless that is None."""
        if result is not None:
            word = self._object(result)
            self.call(c_function("Py_IncRef"), word)
            self._section.append([runner.MOVE, runner.OUTCOME, self._register(word), 0])
        if status != runner.DONE:
            self._exit_unless(0, 1, status)
        for register, compute in self._late.items():
            self._registers[register] = compute()
        rest = [*self._observations, *self._committed(self._body, self._reacquire_gil)]
        arithmetic = _drop_dead_code(self._arithmetic, rest + self._forks)
        if self._holds_gil and _is_gil_enabled():
            arithmetic = self._memoized(arithmetic)
        code = array("q", [len(self._registers) + 1, len(self.inputs), *self._registers, 0])
        for instruction in (*arithmetic, *rest):
            code.extend(instruction)
        return Executable(code.tobytes(), self._objects)

    def finish_deferred(self, function: Callable[..., Any]) -> Executable:
        """Return an executable that keeps only the guards, and hands the call to `function`."""
        self._section = self._body = []
        self._reacquire_gil, self._cleanups, self._references = [], [], []
        self._late = {}
        return self.finish(function, runner.DEFERRED)

    def _memoized(self, arithmetic: list[Instruction]) -> list[Instruction]:
        """Skip the arithmetic on sizes, if they are those that last passed its guards.

        The memo is a copy of the registers after the inputs, which end with those sizes. Only the
        GIL keeps two threads from using it at once.
        """
        on_sizes, on_addresses = _split_by_dependence(arithmetic, self._addresses)
        if len(on_sizes) < _MIN_MEMOIZED:
            return arithmetic
        read = {register for instruction in on_sizes for register in instruction[2:]}
        sizes = [1, *(x for x in self.inputs if x.register in read)]  # the first memo is all 0
        first = runner.INPUTS + len(self.inputs)
        self._keep_alive(words := array("q", [0]) * (len(self._registers) + len(sizes) - first))
        memo, size, key_size = words.buffer_info()[0], 8 * len(words), 8 * len(sizes)
        with self._adding_to(code := list[Instruction]()):
            key, registers = self.words(sizes), self._emit(runner.GATHER, first, 0, 0)
            order = self.call(c_function("memcmp"), key, memo + size - key_size, key_size)
            with self.when(differs := order & 0xFFFFFFFF):
                code += on_sizes
                self.call(c_function("memcpy"), memo, registers, size)
            with self.when(differs == 0):
                self.call(c_function("memcpy"), registers, memo, size)
        return code + on_addresses

    def _committed(self, body: list[Instruction], first: list[Instruction]) -> list[Instruction]:
        """Return a body, and then the cleanup that every exit runs, which starts with `first`."""
        held = self._references[::-1]
        return [
            [runner.COMMIT, _size(body), 0, 0],
            *body,
            *first,
            [runner.RELEASE, len(self._registers), 0, 0, len(held), *held],
            *(instruction for section in self._cleanups for instruction in section),
            [runner.END, 0, 0, 0],
        ]

    def _python(self, mode: int, function: Any, args: Sequence[Any]) -> Word:
        items = [
            ~x.register if isinstance(x, Symbol) else self._register(self._object(x)) for x in args
        ]
        callee = 0 if function is None else self._object(function)
        operands = self._register(callee), self._register(mode)
        operation = runner.PYTHON_HOLDING_GIL if self._holds_gil else runner.PYTHON
        return self._emit(operation, *operands, len(items), *items)

    def _object(self, value: Any) -> Word:
        """Return the address of `value`, which each run rebuilds if it varies or is mutable."""
        if isinstance(value, Reference):
            return value.word
        if not _varies(value):
            return self._keep_alive(value)
        if isinstance(value, Symbol):
            return self.python(int, value).word
        if isinstance(value, PytreeNode):
            return self.python(value._unflatten, *value._flatten()).word
        items, kind = self.python(None, *value), type(value)
        if kind is not tuple:
            items = self.python(*((list,) if kind is list else (tuple.__new__, kind)), items)
        return items.word

    def _keep_alive(self, value: object) -> int:
        self._objects.append(value)
        return id(value)

    def _exit_unless(self, a: Word, b: Word, status: int) -> None:
        self._section.append([runner.EXIT_UNLESS, status, self._register(a), self._register(b)])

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


def _drop_dead_code(arithmetic: list[Instruction], rest: list[Instruction]) -> list[Instruction]:
    """Return the instructions of `arithmetic` that a guard or the `rest` depends on."""
    used, kept = {max(item, ~item) for instruction in rest for item in instruction[2:]}, []
    for instruction in reversed(arithmetic):
        if instruction[0] == runner.EXIT_UNLESS or instruction[1] in used:
            used.update(instruction[2:])
            kept.append(instruction)
    return kept[::-1]


def _split_by_dependence(
    arithmetic: list[Instruction], registers: set[int]
) -> tuple[list[Instruction], list[Instruction]]:
    """Return the instructions that do not depend on these registers, and those that do."""
    reached, parts = set(registers), (list[Instruction](), list[Instruction]())
    for instruction in arithmetic:
        parts[depends := not reached.isdisjoint(instruction[2:])].append(instruction)
        if depends and instruction[0] != runner.EXIT_UNLESS:
            reached.add(instruction[1])
    return parts


def _raise(error: Callable[..., BaseException], *words: int) -> int:
    raise error(*words)
