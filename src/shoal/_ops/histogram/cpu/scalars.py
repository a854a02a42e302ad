"""Numbers of 64 bits for native functions, in which a float64 is the word that holds its bits.

The little work that is done for each edge or cell is native, since a kernel for it would take
longer to compile.
"""

from math import inf

from shoal._core.dtypes import DType
from shoal._ops.histogram.op import bits_of_float
from shoal._runtime.native import Native, Word
from shoal._runtime.native.instructions import Instruction

FLOAT, SIGNED, UNSIGNED = range(3)  # kinds of number
ONE, INFINITY, _TWO_TO_63, _TWO_TO_64 = map(bits_of_float, (1, inf, 2**63, 2**64))
SIGN, _GREATEST = -(2**63), 2**63 - 1


def kind_of(dtype: DType) -> int:
    return FLOAT if dtype.is_float else SIGNED if dtype.kind == "int" else UNSIGNED


def _of_floats(operation: str, word: str = "bitcast double") -> Instruction:
    return Instruction(
        "{r}a = bitcast i64 {0} to double; {r}b = bitcast i64 {1} to double; "
        f"{{r}}c = {operation} double {{r}}a, {{r}}b; {{r}} = {word} {{r}}c to i64"
    )


def _through_float(inward: str, outward: str) -> Instruction:
    return Instruction(
        f"{{r}}a = {inward} i64 {{0}} to double; {{r}} = {outward} double {{r}}a to i64"
    )


plus, minus, times, over = map(_of_floats, ("fadd", "fsub", "fmul", "fdiv"))
less, at_most = (_of_floats(f"fcmp {test}", "zext i1") for test in ("olt", "ole"))
from_signed, from_unsigned = (_through_float(each, "bitcast") for each in ("sitofp", "uitofp"))
to_signed, to_unsigned = (_through_float("bitcast", each) for each in ("fptosi", "fptoui"))
from_single = Instruction(
    "{r}a = trunc i64 {0} to i32; {r}b = bitcast i32 {r}a to float; "
    "{r}c = fpext float {r}b to double; {r} = bitcast double {r}c to i64"
)


@Native
def in_order(a: Word, b: Word, kind: Word) -> Word:
    """`a <= b`."""
    if kind == FLOAT:
        return at_most(a, b)
    return a <= b if kind == SIGNED else a ^ SIGN <= b ^ SIGN


@Native
def beyond(number: Word, kind: Word, other: Word) -> Word:
    """-1 if it is below all numbers of the `other` kind, 1 if it is above them or NaN, or 0."""
    if other == FLOAT:
        return 0
    if kind != FLOAT:
        return (number < 0) * (-1 if kind == SIGNED else 1)
    if less(number, _TWO_TO_63 | SIGN if other == SIGNED else 0):
        return -1
    return not less(number, _TWO_TO_63 if other == SIGNED else _TWO_TO_64)


@Native
def rounded(number: Word, kind: Word, other: Word, up: Word) -> Word:
    """The next number of the `other` kind, upwards or downwards, as in `search/rounding.py`."""
    side = beyond(number, kind, other)
    if side:
        return (SIGN if side < 0 else _GREATEST) ^ (SIGN if other == UNSIGNED else 0)
    if kind == FLOAT:
        whole = to_signed(number) if other == SIGNED else to_unsigned(number)
        back = from_signed(whole) if other == SIGNED else from_unsigned(whole)
        return whole + less(back, number) if up else whole - less(number, back)
    if other != FLOAT:
        return number
    near = from_signed(number) if kind == SIGNED else from_unsigned(number)
    step = -1 if near < 0 else 1  # which leads to the next greater float
    if beyond(near, FLOAT, kind):
        return near if up else near - step
    back = to_signed(near) if kind == SIGNED else to_unsigned(near)
    if up:
        return near if in_order(number, back, kind) else near + step
    return near if in_order(back, number, kind) else near - step
