"""The native interpreter that executes a program.

A program is an array of words: a header, the initial values of its registers, and instructions. An
instruction is four words: an operation and the registers `target`, `a` and `b`. Some are followed
by a list: a count, and that many register numbers. The inputs are copied to the registers that
start at `INPUTS`.

Before `COMMIT`, a program only computes sizes and tests guards. It exits with `MISSED` if a guard
fails or a result overflows. After `COMMIT`, arithmetic wraps, and every exit runs the cleanup code.
"""

from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.cpython import call_holding_gil, call_python
from shoal._runtime.native.instructions import (
    MAX_ARGUMENTS,
    call,
    difference_overflows,
    leading_zeros,
    product_overflows,
    stack,
    sum_overflows,
)

REGISTER_COUNT, INPUT_COUNT, HEADER_WORDS = range(3)  # the header
RANGE_REGISTER = INPUT_COUNT  # a fork's inputs are this register and the next
NO_MEMORY = 1
_MAX_STACK_REGISTERS = 1024  # the heap is slower, but a thread's stack may be small
OUTCOME, INPUTS = range(2)  # registers
# The exit status. The outcome is the result (if any) for `DONE`, an exception for `FAILED`, and a
# function to call instead for `DEFERRED`. The caller owns the reference to the outcome.
MISSED, DONE, FAILED, DEFERRED = range(4)

# `target = a OPERATION b`, as for Python's integers.
ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, SHIFT_LEFT, SHIFT_RIGHT, AND, OR, XOR = range(10)
LESS, LESS_EQUAL, EQUAL, NOT_EQUAL, MIN, MAX, GCD, BIT_LENGTH, ISQRT, MOVE = range(10, 20)
LOAD = 20  # `target = *a`
STORE = 21  # `*a = b`
JUMP_UNLESS = 22  # jump by `target` words if `a` is 0
EXIT_UNLESS = 23  # exit with the status `target` unless `a == b`
COMMIT = 24  # the cleanup code is `target` words ahead
END = 25
# These are followed by a list.
GATHER = 26  # copy each listed (destination, source) pair; `target` is the address of register `a`
CALL = 27  # call the C function `a`
PYTHON = 28  # call the Python function `a` with the result mode `b`, and exit if it raises
PYTHON_HOLDING_GIL = 29  # the same, where the GIL is known to be held
RELEASE = 30  # drop the references to the listed Python objects


@Native
def execute(program: Word, inputs: Word, outcome: Word) -> Word:
    """Run a program, store its outcome at `outcome`, and return its status. It needs no GIL."""
    count = program[REGISTER_COUNT]
    registers = stack(count) if count <= _MAX_STACK_REGISTERS else C.malloc(8 * count)
    if not registers:
        outcome[0] = 0
        return FAILED
    C.memcpy(registers, program + 8 * HEADER_WORDS, 8 * count)
    C.memcpy(registers + 8 * INPUTS, inputs, 8 * program[INPUT_COUNT])
    status = _interpret(program + 8 * (HEADER_WORDS + count), registers)
    outcome[0] = registers[OUTCOME]
    if count > _MAX_STACK_REGISTERS:
        C.free(registers)
    return status


@Native
def execute_fork(first: Word, last: Word, fork: Word, parent: Word) -> Word:
    """Run the code of `Program.fork` on a copy of the `parent` registers.

    Return 0, the address of an exception, or `NO_MEMORY`.
    """
    count = fork[REGISTER_COUNT]
    registers = C.malloc(8 * count)
    if not registers:
        return NO_MEMORY
    C.memcpy(registers, parent, 8 * count)
    registers[fork[RANGE_REGISTER]], registers[fork[RANGE_REGISTER] + 1] = first, last
    _interpret(fork + 8 * HEADER_WORDS, registers)
    error = registers[OUTCOME]
    C.free(registers)
    return error if error >= 0 else NO_MEMORY


@Native
def _interpret(pc: Word, registers: Word) -> Word:
    status, cleanup, arguments = DONE, 0, stack(MAX_ARGUMENTS)
    while True:
        at, pc = pc, pc + 32
        operation, target, a, b = at[0], at[1], registers[at[2]], registers[at[3]]
        result, invalid = 0, False
        if operation >= GATHER:
            items, count = pc + 8, pc[0]
            if operation == GATHER:
                for pair in range(count >> 1):
                    registers[items[2 * pair]] = registers[items[2 * pair + 1]]
                result = registers + 8 * at[2]
            elif operation == CALL:
                for item in range(count):
                    arguments[item] = registers[items[item]]
                result = call(a, arguments)
            elif operation != RELEASE:
                if operation == PYTHON:
                    result = call_python(b, a, pc, registers, registers + 8 * OUTCOME)
                else:
                    result = call_holding_gil(b, a, pc, registers, registers + 8 * OUTCOME)
                if registers[OUTCOME]:
                    if not cleanup:
                        return FAILED
                    status, pc = FAILED, cleanup
                    continue
            else:
                for item in range(count):
                    C.Py_DecRef(registers[items[item]])
            pc = items + 8 * count
        elif operation == MOVE:
            result = a
        elif operation == ADD:
            result, invalid = a + b, sum_overflows(a, b)
        elif operation == SUBTRACT:
            result, invalid = a - b, difference_overflows(a, b)
        elif operation == MULTIPLY:
            result, invalid = a * b, product_overflows(a, b)
        elif operation in (DIVIDE, REMAINDER):
            if b == -1:  # the processor traps on INT64_MIN / -1
                result, invalid = -a, operation == DIVIDE and difference_overflows(0, a)
            elif b:
                result = a // b - (a % b != 0 and a ^ b < 0)
            if operation == REMAINDER:
                result = a - result * b
            invalid |= not b
        elif operation == SHIFT_LEFT:
            result = 0 if b >> 6 else a << b
            invalid = b < 0 or result >> (b & 63) != a
        elif operation == SHIFT_RIGHT:
            result, invalid = a >> (63 if b >> 6 else b), b < 0
        elif operation == AND:
            result = a & b
        elif operation == OR:
            result = a | b
        elif operation == XOR:
            result = a ^ b
        elif operation == LESS:
            result = a < b
        elif operation == LESS_EQUAL:
            result = a <= b
        elif operation == EQUAL:
            result = a == b
        elif operation == NOT_EQUAL:
            result = a != b
        elif operation == MIN:
            result = a if a < b else b
        elif operation == MAX:
            result = a if a > b else b
        elif operation == GCD:
            result, invalid = _gcd(a, b), a | b < 0
        elif operation == BIT_LENGTH:
            result, invalid = 64 - leading_zeros(a), a < 0
        elif operation == ISQRT:
            result, invalid = _isqrt(a), a < 0
        elif operation == LOAD:
            result = a[0]
        else:
            if operation == STORE:
                a[0] = b
            elif operation == COMMIT:
                cleanup = pc + 8 * target
            elif operation == END:
                return status
            elif operation == JUMP_UNLESS:
                pc += 0 if a else 8 * target
            elif a != b:
                if not cleanup:
                    return target
                status, pc = target, cleanup
            continue
        if invalid and not cleanup:
            return MISSED
        registers[target] = result


@Native
def _gcd(a: Word, b: Word) -> Word:
    while b > 0:
        a, b = b, a % b
    return a


@Native
def _isqrt(square: Word) -> Word:
    root = 0
    for bit in range(32):
        trial = root | 1 << 31 - bit
        if trial <= square // trial:
            root = trial
    return root
