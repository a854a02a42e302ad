"""Writes, checks and rounds bin edges on the CPU.

This little work runs in native functions, because a Numba kernel for it would take longer to
compile. Every value there is an int64, so a float64 is the word that holds its bits.
"""

from math import inf, prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType
from shoal._ops.histogram import op
from shoal._ops.histogram.bins import unordered_edges_error
from shoal._ops.histogram.op import bits_of_float
from shoal._ops.search.rounding import lossless_dtype
from shoal._runtime.cpu.elements import view
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.instructions import Instruction, stack

FLOAT, SIGNED, UNSIGNED = range(3)  # kinds of number
ONE, INFINITY, _TWO_TO_63, _TWO_TO_64 = map(bits_of_float, (1, inf, 2**63, 2**64))
SIGN, _GREATEST = -(2**63), 2**63 - 1

# The words of the record that describes a dimension to `kernels/locate.py`. Word 0 is the address
# of its first sample, and the last five are floats. The bin of x is one of the WINDOW bins that
# start at `(x - LOW) * SCALE + SHIFT`, rounded down.
#
# If EDGES is null, WINDOW is at most 2 and edge i is `i * STEP + LOW`. Otherwise 64-bit integers
# are compared as integers, and the guess measures them from the first edge. No sample can lie past
# the first REACH bins. With flow bins, a sample below the edges goes to the bin UNDER, and any
# other that is outside them to the bin OVER.
#
# If FRACTION_BITS is positive, `(x - LOW) * SCALE` is the position of x among the edges, with an
# error below `2**-FRACTION_BITS`, and that many bits after the point still fit an int32.
EDGES, BINS, REACH, UNDER, OVER, FRACTION_BITS, WINDOW = range(1, 8)
LOW, HIGH, STEP, SCALE, SHIFT, RECORD_WORDS = range(8, 14)
# The slack of a window, in bins. It is far more than the rounding error of a guess.
_MARGIN = bits_of_float(0.25)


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


add, subtract, multiply, divide = map(_of_floats, ("fadd", "fsub", "fmul", "fdiv"))
less, at_most = (_of_floats(f"fcmp {test}", "zext i1") for test in ("olt", "ole"))
from_signed, from_unsigned = (_through_float(each, "bitcast") for each in ("sitofp", "uitofp"))
to_signed, to_unsigned = (_through_float("bitcast", each) for each in ("fptosi", "fptoui"))
from_single = Instruction(
    "{r}a = trunc i64 {0} to i32; {r}b = bitcast i32 {r}a to float; "
    "{r}c = fpext float {r}b to double; {r} = bitcast double {r}c to i64"
)


@Native
def in_order(a: Word, b: Word, kind: Word) -> Word:
    """Return `a <= b`."""
    if kind == FLOAT:
        return at_most(a, b)
    return a <= b if kind == SIGNED else a ^ SIGN <= b ^ SIGN


@Native
def out_of_range(number: Word, kind: Word, other: Word) -> Word:
    """Return -1 if a number is below all of the `other` kind, 1 if above all or NaN, or else 0."""
    if other == FLOAT:
        return 0
    if kind != FLOAT:
        return (number < 0) * (-1 if kind == SIGNED else 1)
    if less(number, _TWO_TO_63 | SIGN if other == SIGNED else 0):
        return -1
    return not less(number, _TWO_TO_63 if other == SIGNED else _TWO_TO_64)


@Native
def round_to_kind(number: Word, kind: Word, other: Word, up: Word) -> Word:
    """Round a number up or down to the `other` kind, as `round_directed` does for arrays."""
    side = out_of_range(number, kind, other)
    if side:
        return (SIGN if side < 0 else _GREATEST) ^ (SIGN if other == UNSIGNED else 0)
    if kind == FLOAT:
        whole = to_signed(number) if other == SIGNED else to_unsigned(number)
        back = from_signed(whole) if other == SIGNED else from_unsigned(whole)
        return whole + less(back, number) if up else whole - less(number, back)
    if other != FLOAT:
        return number
    near = from_signed(number) if kind == SIGNED else from_unsigned(number)
    step = -1 if near < 0 else 1  # adding this to the bits yields the next greater float
    if out_of_range(near, FLOAT, kind):
        return near if up else near - step
    back = to_signed(near) if kind == SIGNED else to_unsigned(near)
    if up:
        return near if in_order(number, back, kind) else near + step
    return near if in_order(back, number, kind) else near - step


@Native
def _linspace(
    first: Word, last: Word, edges: Word, bins: Word, low: Word, high: Word, step: Word
) -> None:
    for at in range(first, last):
        edges[at] = add(multiply(from_signed(at), step), low) if at < bins else high


@Native
def _integer_linspace(
    first: Word, last: Word, edges: Word, bins: Word, low: Word, step: Word, rest: Word
) -> None:
    for at in range(first, last):
        edges[at] = low + at * step + (at * rest + bins - 1) // bins


@Native
def read_edge(given: Word, at: Word, size: Word, kind: Word) -> Word:
    """Return an edge of `size` bytes in its lossless dtype. A float has at least 4."""
    if size == 8:
        return given[at]
    element, spare = stack(1), 64 - 8 * size
    element[0] = 0
    C.memcpy(element, given + at * size, size)
    edge = element[0]
    if kind == FLOAT:
        return from_single(edge)
    return from_signed(edge if kind == UNSIGNED else edge << spare >> spare)


@Native
def _copy_in_order(
    given: Word, count: Word, length: Word, size: Word, kind: Word, copy: Word
) -> Word:
    """Widen the edges into `copy`, unless that is null. Return where order fails, or 0."""
    earlier = 0
    for at in range(count):
        edge = read_edge(given, at, size, kind)
        if not in_order(earlier, edge, kind if size == 8 else FLOAT) and at % length:
            return at
        if copy:
            copy[at] = edge
        earlier = edge
    return 0


@Native
def describe_integers(record: Word) -> None:
    record[HIGH] = from_signed(record[BINS] - 1)


@Native
def round_edges(record: Word, given: Word, kind: Word, bounds: Word) -> None:
    """Round edges of the `given` kind into `bounds` of another kind. The two may alias."""
    edges, bins, reach = record[EDGES], record[BINS], 1
    all_over = out_of_range(edges[bins], given, kind) < 0
    drops = all_over or out_of_range(edges[0], given, kind) > 0
    for at in range(bins + 1):
        reach += at > 0 and at < bins and out_of_range(edges[at], given, kind) <= 0
        bounds[at] = round_to_kind(edges[at], given, kind, at < bins)
    if drops:
        bounds[0], bounds[bins] = 1, 0  # an empty range drops every sample
        side = bins + 1 if all_over else 0
        record[UNDER], record[OVER] = side, side
    record[EDGES], record[REACH], bounds[reach] = bounds, reach, bounds[bins]


@Native
def describe_edges(record: Word, kind: Word, measures: Word) -> None:
    """Fit a linear guess to the edges. Unless it `measures` them, the window is all bins.

    Each edge lies between `early` and `late` bins past where it would be if the bins were equal.
    """
    edges, reach = record[EDGES], record[REACH]
    low, high = edges[0], edges[reach]
    if kind != FLOAT:
        low, high = 0, from_unsigned(high - low) if in_order(low, high, kind) else 0
    scale = divide(from_signed(reach), subtract(high, low))
    early, late = 0, 0 if measures else INFINITY
    for at in range((reach + 1) * measures):
        past = subtract(edges[at], low) if kind == FLOAT else from_unsigned(edges[at] - edges[0])
        offset = subtract(multiply(past, scale), from_signed(at))
        if less(offset, early):
            early = offset
        if not at_most(offset, late):
            late = offset if less(offset, INFINITY) else INFINITY
    spread, record[WINDOW] = add(subtract(late, early), _MARGIN), reach
    if less(spread, from_signed(reach - 1)):
        record[WINDOW] = round_to_kind(spread, FLOAT, SIGNED, True) + 1
    record[LOW], record[HIGH], record[SCALE] = low, high, scale
    record[SHIFT] = add(late, _MARGIN) ^ SIGN


@op.EDGES.register("cpu")
class WriteEdges(Algorithm):
    name = "linspace"

    def __init__(self, props: DeviceProps, params: op.Edges, like: Spec | None = None) -> None:
        self._dimension, self.accumulator = params

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        write = _linspace if self.accumulator.is_float else _integer_linspace
        count = self._dimension.bins + 1
        traffic = count * self.accumulator.size
        queue.parallel(write, count, traffic, operands[-1], *self._dimension.linspace)


@op.CHECK_EDGES.register("cpu")
class CopyEdges(Algorithm):
    name = "check_edges"

    def __init__(self, props: DeviceProps, params: op.CheckEdges, edges: Spec) -> None:
        self._name, self._dtype = params.name, edges.dtype
        self._sizes = prod(edges.shape), edges.shape[-1]
        self.accumulator = lossless_dtype(edges.dtype)

    def check(self, queue: Queue, *operands: int) -> None:
        self.run(queue, 0, operands[0], 0)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (given, copy), name, dtype = operands, self._name, self._dtype

        def error(edges: int, at: int, length: int) -> Exception:
            own = view(edges, at + 1, dtype)[at - at % length :]
            return unordered_edges_error(own, at % length, name)

        at = queue.call(_copy_in_order, given, *self._sizes, dtype.size, kind_of(dtype), copy)
        queue.program.fail_if(at, error, given, at, self._sizes[1])
