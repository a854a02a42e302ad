"""The native code that runs a program.

A program is an array of words: a header, the first contents of its registers, and instructions.
An instruction is an operation and three numbers: the register `target`, and the registers `a` and
`b`. Some are followed by a list: a count, and as many numbers of registers. The program's inputs
are copied to the registers from `INPUTS` on.

Up to `COMMIT`, a program only computes sizes and tests its guards. It ends there with `MISSED` if
one fails, or if a result does not fit a word. After that arithmetic wraps, and any exit leads
through the instructions that release what the program holds.
"""

from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.cpython import call_python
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
OUTCOME, INPUTS = range(2)  # registers
# How a program ends. With `DONE` any outcome is its result, with `FAILED` an exception, and with
# `DEFERRED` a function that is to serve the call in its place. The caller owns that reference.
MISSED, DONE, FAILED, DEFERRED = range(4)

# `target = a OPERATION b`, as for Python's integers.
ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, SHIFT_LEFT, SHIFT_RIGHT, AND, OR, XOR = range(10)
LESS, AT_MOST, EQUAL, UNEQUAL, LESSER, GREATER, GCD, BIT_LENGTH, ISQRT, MOVE = range(10, 20)
LOAD = 20  # the word at the address `a`
STORE = 21  # `b` at the address `a`
JUMP_UNLESS = 22  # `a`, by `target` words
EXIT_UNLESS = 23  # `a` equals `b`, with the status `target`
COMMIT = 24  # the instructions that release are `target` words ahead
END = 25
# These have lists.
GATHER = 26  # copy each second register to the one listed before it, and give the address of `a`
CALL = 27  # the C function `a`
PYTHON = 28  # `call_python` for the function `a`, of which `b` is wanted; exit if it raises
RELEASE = 29  # references to Python objects


@Native
def execute(program: Word, inputs: Word, outcome: Word) -> Word:
    """Gives the status, and leaves the outcome at `outcome`. The GIL need not be held."""
    count = program[REGISTER_COUNT]
    registers = C.malloc(8 * count)
    if not registers:
        outcome[0] = 0
        return FAILED
    C.memcpy(registers, program + 8 * HEADER_WORDS, 8 * count)
    C.memcpy(registers + 8 * INPUTS, inputs, 8 * program[INPUT_COUNT])
    status = _interpret(program + 8 * (HEADER_WORDS + count), registers)
    outcome[0] = registers[OUTCOME]
    C.free(registers)
    return status


@Native
def _interpret(following: Word, registers: Word) -> Word:
    status, release, arguments = DONE, 0, stack(MAX_ARGUMENTS)
    while True:
        at, following = following, following + 32
        operation, target, a, b = at[0], at[1], registers[at[2]], registers[at[3]]
        result, wrong = 0, False
        if operation >= GATHER:
            items, count = following + 8, following[0]
            if operation == GATHER:
                for pair in range(count >> 1):
                    registers[items[2 * pair]] = registers[items[2 * pair + 1]]
                result = registers + 8 * at[2]
            elif operation == CALL:
                for item in range(count):
                    arguments[item] = registers[items[item]]
                result = call(a, arguments)
            elif operation == PYTHON:
                result = call_python(b, a, following, registers, registers + 8 * OUTCOME)
                if registers[OUTCOME]:
                    if not release:
                        return FAILED
                    status, following = FAILED, release
                    continue
            else:
                for item in range(count):
                    C.Py_DecRef(registers[items[item]])
            following = items + 8 * count
        elif operation == MOVE:
            result = a
        elif operation == ADD:
            result, wrong = a + b, sum_overflows(a, b)
        elif operation == SUBTRACT:
            result, wrong = a - b, difference_overflows(a, b)
        elif operation == MULTIPLY:
            result, wrong = a * b, product_overflows(a, b)
        elif operation in (DIVIDE, REMAINDER):
            if b == -1:  # which the processor refuses for the least word
                result, wrong = -a, operation == DIVIDE and difference_overflows(0, a)
            elif b:
                result = a // b - (a % b != 0 and a ^ b < 0)
            if operation == REMAINDER:
                result = a - result * b
            wrong |= not b
        elif operation == SHIFT_LEFT:
            result = 0 if b >> 6 else a << b
            wrong = b < 0 or result >> (b & 63) != a
        elif operation == SHIFT_RIGHT:
            result, wrong = a >> (63 if b >> 6 else b), b < 0
        elif operation == AND:
            result = a & b
        elif operation == OR:
            result = a | b
        elif operation == XOR:
            result = a ^ b
        elif operation == LESS:
            result = a < b
        elif operation == AT_MOST:
            result = a <= b
        elif operation == EQUAL:
            result = a == b
        elif operation == UNEQUAL:
            result = a != b
        elif operation == LESSER:
            result = a if a < b else b
        elif operation == GREATER:
            result = a if a > b else b
        elif operation == GCD:
            result, wrong = _gcd(a, b), a | b < 0
        elif operation == BIT_LENGTH:
            result, wrong = 64 - leading_zeros(a), a < 0
        elif operation == ISQRT:
            result, wrong = _isqrt(a), a < 0
        elif operation == LOAD:
            result = a[0]
        else:
            if operation == STORE:
                a[0] = b
            elif operation == COMMIT:
                release = following + 8 * target
            elif operation == END:
                return status
            elif operation == JUMP_UNLESS:
                following += 0 if a else 8 * target
            elif a != b:
                if not release:
                    return target
                status, following = target, release
            continue
        if wrong and not release:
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
