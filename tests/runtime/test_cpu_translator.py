"""The compiler of CPU kernels. A compiled function must agree with the same code in Python."""

import ctypes
import itertools
from typing import NamedTuple

import numpy as np
import pytest

from shoal import KernelError
from shoal._core.dtypes import FLOAT32, FLOAT64, INT32
from shoal._runtime.cpu.lib.compiler import compile_object, forceinline, inline, kernel
from shoal._runtime.native import linker, targets

pytestmark = pytest.mark.backends("cpu")

OFF, STEP = False, 3


def compiled(function, **elements):
    binary = compile_object(kernel(**elements)(function), "entry", targets.host().machine())
    words = [ctypes.c_int64] * (1 + function.__code__.co_argcount)
    return ctypes.CFUNCTYPE(*words)(linker.link(binary, ["entry"])[0])


class Span(NamedTuple):
    low: int
    high: int


def arithmetic(a, b) -> int:
    quotient = a // b * 100 + a % b if b else -1
    return (quotient << 8) + (~a & 15 ^ abs(b)) + int(a / 4) * (1 << 40) + (-a >> 1)


def ranges(a, b) -> int:
    total, at = 0, 99
    for at in range(a, b, STEP):
        total = total * 7 + at
    for back in range(a, b, -2):
        for inner in range(back):
            total += inner * at
    for other in range(0, 3 * a, b or 1):
        total += other
    return total + at


def jumps(a, b) -> int:
    total = 0
    while True:
        a += 1
        if a % 3 == 0:
            continue
        for at in range(a):
            if at == b:
                break
            if at > 5:
                return -total
            total += at
        if a > 6:
            break
    return total


def swaps(a, b) -> int:
    pair = Span(a, b)
    for _ in range(5):
        a, b = b, a + b
        pair = Span(pair.high, a) if a & 1 else pair
    return a * 1000 + pair.low * 10 + pair[1]


def short_circuits(a, b) -> int:
    first, second = a and b, a or b or 5
    if not (a > 0 or b > 0) or (-2 < a <= b and a != 1):
        first += 100
    return first * 10 + second + (0 <= a < b) * 1000


def widening(a, b) -> int:
    """The inner loop makes `step` a float, which makes `total` one on the next outer turn."""
    total = step = 1
    for _ in range(a):
        total = total + step
        for _ in range(b):
            step = step * 1.5
    return int(total * 64)


def carried(a, b) -> int:
    """`previous` is unassigned before the loop, and `spare` is never read across a join."""
    total, spare = 0, (a, b)
    for at in range(a):
        if at % 3 == 0:
            previous = spare = at * b
            total += spare
        total += previous
    return total


def over_a_tuple(a, b) -> int:
    total = 0
    for weight, value in ((1, a), (10, b), (100, a)):
        if value < 0:
            continue
        if value == 2:
            break
        total += weight * value
    return total


def pruned(a, b) -> int:
    if a > 0 and OFF:
        return "never translated"
    return [] if STEP * 2 != 6 or not STEP else a - b


@pytest.mark.parametrize(
    "function",
    [arithmetic, ranges, jumps, swaps, short_circuits, widening, carried, over_a_tuple, pruned],
)
def test_agrees_with_python(function):
    pairs, run = list(itertools.product(range(-4, 9), range(-4, 5))), compiled(function)
    assert [run(*pair) for pair in pairs] == [function(*pair) for pair in pairs]


@pytest.mark.parametrize("helper", [inline, forceinline])
def test_helpers_return_early_and_keep_their_own_variables(helper):
    def build(mark):
        @mark
        def bounds(a, scale):
            for at in range(4):
                if at == a:
                    return Span(at, at * scale)
            return Span(-1, a * scale)

        def run(a, b) -> int:
            at = b
            total = bounds(a, 2).high + (bounds(b, 0.5).high if a else bounds(b, 2).low)
            return int(total * 2) + at * 100

        return run

    pairs, run = list(itertools.product(range(-1, 6), repeat=2)), compiled(build(helper))
    assert [run(*pair) for pair in pairs] == [build(lambda x: x)(*pair) for pair in pairs]


def test_scalars_are_promoted_as_in_numba():
    def run(narrow, single, out) -> None:
        out[0] = narrow[0] + narrow[0]
        out[1] = single[0] * single[0]
        out[2] = single[0] * 0.1
        total = single[0]
        for _ in range(2):
            out[3] = total * total  # this is a float64 from the start
            total = total * 1.0
        narrow[1] += 5

    narrow, single, out = np.int32([2**31 - 1, 1]), np.float32([0.1]), np.zeros(4)
    function = compiled(run, narrow=INT32, single=FLOAT32, out=FLOAT64)
    function(*(array.ctypes.data for array in (narrow, single, out)))
    wide = float(single[0])
    assert out.tolist() == [2**32 - 2, float(single[0] * single[0]), wide * 0.1, wide * wide]
    assert narrow[1] == 6


def makes_a_list(a) -> int:
    return [a][0]


def calls_python(a) -> int:
    return max(a, 1)


def mixes_types(a) -> int:
    value = (a, a) if a else a
    return value


def reads_too_early(a) -> int:
    for _ in range(a):
        total += 1  # noqa: F821
    return total


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (makes_a_list, r"cannot use `\[a\]`"),
        (calls_python, r"cannot call max\(int64, int64\)"),
        (mixes_types, "on one path and int64 on another"),
        (reads_too_early, "total is read before it is assigned"),
    ],
)
def test_an_error_names_its_line_and_its_cause(function, cause):
    with pytest.raises(KernelError, match=rf"test_cpu_translator.py, line \d+ .*{cause}"):
        compiled(function)
