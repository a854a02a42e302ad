"""A program that was traced at one size does what selection would, at every size that it serves."""

import contextlib
import ctypes
import operator
import random
from array import array

import pytest
from hypothesis import given, settings, strategies as st

import shoal
from shoal._core.algorithm import choose_algorithm
from shoal._core.symbolic import tree_map
from shoal._runtime import runner, symbols
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.cuda.queue import Queue as CudaQueue
from shoal._runtime.devices import DEVICES
from shoal._runtime.native import Native
from shoal._runtime.program import Program
from tests.cases import PROBLEMS
from tests.support.generated import QUICK
from tests.support.launches import HUGE, N, S, h100

pytestmark = pytest.mark.backends("cpu")

LARGEST = 2**33
# Between one row and `LARGEST`. A size that is pinned would need a program for each of its values.
MOST_PROGRAMS = 100


def run(executable, *inputs):
    """Whether its guards held."""
    words = array("q", [0, *inputs])
    outcome = words.buffer_info()[0]
    status = runner.execute(executable.address, outcome + 8, outcome)
    assert status in (runner.DONE, runner.MISSED)
    return status == runner.DONE


WORDS = st.integers(-(2**63), 2**63 - 1) | st.integers(-70, 70)
OPERATIONS = [
    *(
        getattr(operator, name)
        for name in ["add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor"]
    ),
    *(getattr(operator, name) for name in ["lt", "le", "gt", "ge", "eq", "ne"]),
    *(symbols.sym_min, symbols.sym_max, min, max),
    lambda a, b: a << b % 70,
    lambda a, b: a >> b % 70,
    lambda a, b: -a,
    lambda a, b: symbols.gcd(abs(a), abs(b)),
    lambda a, b: symbols.isqrt(abs(a)),
    lambda a, b: a.bit_length(),
    lambda a, b: a * b < 2**63,
]


@pytest.mark.every_case
@pytest.mark.parametrize("operation", OPERATIONS)
@settings(QUICK, max_examples=40)
@given(st.tuples(WORDS, WORDS), st.tuples(WORDS, WORDS))
def test_arithmetic_is_pythons_or_the_program_misses(operation, first, second):
    try:
        expected = [operation(*each) for each in (first, second)]
    except ZeroDivisionError:
        return
    program, results = Program(first), []
    program.python(results.append, operation(*program.inputs))
    executable = program.finish()
    assert run(executable, *first)
    assert results == expected[: 1 + run(executable, *second)]


def test_remembered_arithmetic_serves_only_the_sizes_that_passed_its_guards():
    def compute(address, size, step):
        for _ in range(40):
            size = size * 3 // 2 + step
        return (address + size, size) if size < 10**10 and address % 8 == 0 else None

    program, results = Program([16, 5, 1], holds_gil=True), []
    address, *sizes = program.inputs
    program.python(results.append, compute(program.address_input(address), *sizes))
    executable = program.finish()
    execute = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 4)(runner.execute.address)
    for sizes in (0, 0), (5, 1), (5, 2), (10**6, 2), (5, 2), (6, 2), (0, 0):
        for address in 16, 16, 20, 800:
            words, expected = array("q", [0, address, *sizes]), compute(address, *sizes)
            outcome = words.buffer_info()[0]
            status = execute(executable.address, outcome + 8, outcome)
            assert (results.pop() if status == runner.DONE else None) == expected


class Noted(Program):
    """Notes the words of its calls and stores, and makes none. What it loads is always `word`."""

    def __init__(self, inputs, word):
        super().__init__(inputs)
        self.log, self._word = [], word

    def note(self, *words):
        self.python_word(lambda *words: self.log.append(words) or 0, *words)
        return self._emit(runner.MOVE, self._register(self._word), 0)

    def words(self, values):
        return self.note(*values)

    call = load = store = note

    def fail_if(self, condition, error, *words):
        self.note(*words)

    def fork(self, run):
        run(0)
        return contextlib.nullcontext((0, 1))


class H100:
    context, supports_pdl, error = 1, True, None
    entry_point = staticmethod(hash)

    def function(self, *kernel):
        return hash(kernel)


class Loaded(Queue):
    def address(self, kernel):
        return kernel.address if isinstance(kernel, Native) else kernel.address_slot


def resized(value, rows, segments):
    """A part of a problem, with other numbers of rows and of segments."""
    sizes = {N: rows, 10 * N: rows, HUGE: rows, 2 * HUGE: rows, S: segments, S + 1: segments + 1}
    return tree_map(lambda leaf: sizes.get(leaf, leaf) if type(leaf) is int else leaf, value)


def traced(problem, device, deterministic, word, rows, segments, symbolic):
    """The executable and its log. Selection sees plain integers unless it is `symbolic`."""
    program = Noted([rows, segments], word)
    primitive, params, *specs = resized(
        problem, *(program.inputs if symbolic else (rows, segments))
    )
    props = h100() if device == "cuda" else DEVICES["cpu"].props
    algorithm = choose_algorithm(primitive.candidates(props, params, specs), deterministic)
    outputs = primitive.infer(params, *specs)
    program.note(hash(algorithm.name), algorithm.workspace_bytes, *(x.nbytes for x in outputs))
    addresses = [(x is not None) * at << 50 for at, x in enumerate((*specs, *outputs), 2)]
    queue = CudaQueue(H100(), program, 5) if device == "cuda" else Loaded(program)
    algorithm.run(queue, 1 << 50, *addresses)
    return program.finish(), program.log


@pytest.mark.parametrize("ratio", [16, 1])
@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_traced_selection_is_direct_selection_on_both_sides_of_every_threshold(name, device, ratio):
    problem, rng = PROBLEMS[name], random.Random(name)
    if device == "cpu" and name == "transpose":
        pytest.skip("only a GPU has this primitive")
    choices = problem, device, ratio == 1, rng.randrange(2)

    def sizes(rows):
        return rows, min(rows // ratio + 1, 2**24)

    def check(executable, log, rows):
        direct, expected = traced(*choices, *sizes(rows), symbolic=False)
        log.clear()
        assert run(executable, *sizes(rows))
        assert run(direct, *sizes(rows))
        assert log == expected, rows

    first, programs = 5, 0
    while first < LARGEST:
        try:
            executable, log = traced(*choices, *sizes(first), symbolic=True)
        except shoal.InvalidProblemError:  # the size has outgrown the problem's int32 results
            if first < 2**31:
                raise
            break
        last, step = first, 1
        while step:  # gallop to a size that it does not serve, and back
            served = last + step < LARGEST and run(executable, *sizes(last + step))
            last, step = (last + step, 2 * step) if served else (last, step // 2)
        others = first - 1, rng.randint(first, last), rng.randint(5, 2 * last)
        for rows in first, last, *(x for x in others if run(executable, *sizes(x))):
            check(executable, log, rows)
        first, programs = last + 1, programs + 1
        assert programs < MOST_PROGRAMS, f"a size is pinned near {first}"
