"""One step of a scan or of a recurrence, on a vector of columns.

A running result is a pair of vectors: 64-bit values, and int64 `aux`. For a product of floats and a
recurrence with factors, `aux` is the exponent (see `scaled.py`). For a maximum or a minimum, it is
1 once the segment has had a row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import INT64, identity_of
from shoal._ops.scan.cpu.arguments import Operands, Variant
from shoal._ops.scan.op import MAX_EXPONENT
from shoal._runtime.cpu.lib.compiler import forceinline
from shoal._runtime.cpu.lib.floats import absolute, as_doubles
from shoal._runtime.cpu.lib.integers import maximum, minimum, select
from shoal._runtime.cpu.lib.lanes import any_true, converter, load, splat, store
from shoal._runtime.cpu.lib.memory import address_of
from shoal._runtime.cpu.lib.nans import is_missing
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.lib.scaled import ldexp, multiply, normalize

State = tuple[Any, Any]

# A product in this range is stored as a mantissa with the exponent 0, which is quicker to use.
_PLAIN_RANGE = 2.0**-126, 2.0**127


class Steps(NamedTuple):
    """The functions that a kernel calls. They work on the `count` elements from element `at`."""

    identity: Any  # the value of the initial state, whose `aux` is 0
    advance: Callable[..., State]  # (operands, at, count, state) to the state after the row
    write: Callable[..., None]  # (operands, at, count, state before, state after)
    merge: Callable[..., State]  # (earlier state, later state)
    # Only a recurrence has these functions: the product of two states, and a row's factor as one.
    times: Any = None
    factor: Any = None


def steps_for(variant: Variant) -> Steps:
    return _recurrence(variant) if variant.is_recurrence else _scan(variant)


def term_loader(variant: Variant, lanes: int) -> Callable[..., Any]:
    """Return the function that loads data as accumulators, with the identity for a missing term."""
    widen, neutral = converter(variant.accumulator), int(variant.op == "prod")
    replaces = variant.skip_nan and variant.op in ("sum", "prod")

    @forceinline
    def load_terms(operands: Operands, at: int, count: int) -> Any:
        values = load(operands.data + at, count, lanes)
        return widen(select(is_missing(values), neutral, values) if replaces else values)

    return load_terms


def clearer(variant: Variant) -> Callable[..., None]:
    """Return the function that writes the outputs of a skipped row."""
    lanes, writes_residuals = variant.lanes, variant.has_aux and not variant.is_recurrence
    is_product, zero = variant.op == "prod", 0.0 if variant.output.is_float else 0

    @forceinline
    def clear(operands: Operands, at: int, count: int) -> None:
        store(operands.output + at, count, splat(zero, lanes))
        if writes_residuals and is_product and address_of(operands.mantissas):
            store(operands.mantissas + at, count, splat(zero, lanes))
            store(operands.exponents + at, count, splat(0, lanes))
        if writes_residuals and not is_product and address_of(operands.records):
            store(operands.records + at, count, splat(0, lanes))

    return clear


def _scan(variant: Variant) -> Steps:
    lanes, accumulator = variant.lanes, variant.accumulator
    is_scaled = variant.has_aux and variant.op == "prod"
    has_records = variant.has_aux and not is_scaled
    load_terms, skip_nan = term_loader(variant, lanes), variant.skip_nan
    _, absorb, merge_totals = reducer(variant.op, accumulator)
    if skip_nan and variant.op in ("max", "min"):
        absorb = merge_totals = _valid_extremum(largest=variant.op == "max")
    least, greatest = _PLAIN_RANGE

    @forceinline
    def advance(operands: Operands, at: int, count: int, state: State) -> Any:
        return absorb(state[0], state[1], load_terms(operands, at, count), 1)

    @forceinline
    def advance_extremum(operands: Operands, at: int, count: int, state: State) -> State:
        return advance(operands, at, count, state)[0], splat(1, lanes)

    @forceinline
    def write(operands: Operands, at: int, count: int, before: State, after: State) -> None:
        value, aux = before if operands.exclusive else after
        store(operands.output + at, count, ldexp(value, aux) if is_scaled else value)
        if is_scaled and address_of(operands.mantissas):
            mantissa, exponent = before
            size = absolute(mantissa)
            if any_true((size > greatest) | ((size < least) & (size != 0))):
                mantissa, exponent = normalize(mantissa, exponent)
            limit = splat(MAX_EXPONENT, lanes)
            exponent = maximum(minimum(exponent, limit), limit * -1)
            store(operands.mantissas + at, count, mantissa)
            store(operands.exponents + at, count, exponent)
        if has_records and address_of(operands.records):
            # NaN stays once it is there, unless it only stands for the lack of a valid value.
            witness, starts = (
                (after[0], splat(0, lanes)) if skip_nan else (before[0], before[1] ^ 1)
            )
            changed = (after[0] != before[0]) & (witness == witness)
            store(operands.records + at, count, select(changed, 1, starts))

    @forceinline
    def merge(earlier: State, later: State) -> Any:
        value, aux = merge_totals(earlier[0], earlier[1], later[0], later[1])
        return value, later[1] if has_records else aux

    identity = np.dtype(accumulator.name).type(identity_of(variant.op, variant.output, skip_nan))
    return Steps(identity, advance_extremum if has_records else advance, write, merge)


def _valid_extremum(largest: bool) -> Callable[..., State]:
    """Return the step of an extremum that skips missing values, and starts as one of them."""

    @forceinline
    def absorb(total: Any, aux: Any, value: Any, _: Any) -> State:
        wins = (value > total if largest else value < total) | is_missing(total)
        return select(wins & (is_missing(value) ^ True), value, total), aux

    return absorb


def _recurrence(variant: Variant) -> Steps:
    lanes, is_scaled, as_exponents = variant.lanes, variant.has_aux, converter(INT64)
    skip_nan = variant.skip_nan

    @forceinline
    def times(a: State, b: State) -> Any:
        is_zero = (a[0] == 0) | (b[0] == 0)
        if not is_scaled:
            return select(is_zero, 0.0, a[0] * b[0]), a[1]
        value, exponent = multiply(a[0], a[1] + b[1], b[0])
        return select(is_zero, 0.0, value), select(is_zero, 0, exponent)

    @forceinline
    def plus(a: State, b: State) -> State:
        total = a[0] + b[0]
        if is_scaled and any_true((a[1] != b[1]) | (absolute(total) == np.inf)):
            return _aligned_sum(a, b)
        return total, a[1]

    @forceinline
    def number(array: Any, at: int, count: int) -> State:
        return as_doubles(load(array + at, count, lanes)), splat(0, lanes)

    @forceinline
    def factor(operands: Operands, at: int, count: int) -> Any:
        if is_scaled:
            own, exponent = number(operands.factors, at, count)
            return select(own != own, 1.0, own) if skip_nan else own, exponent
        if skip_nan:
            return splat(1.0, lanes), splat(0, lanes)
        return splat(1.0, lanes) - number(operands.records, at, count)[0], splat(0, lanes)

    @forceinline
    def scale(operands: Operands, at: int, count: int, x: State) -> Any:
        if skip_nan:
            own = number(operands.factors, at, count)[0]
            x = select(own != own, 0.0, x[0]), x[1]
        elif not is_scaled:
            return times(number(operands.records, at, count), x)
        if not (is_scaled and address_of(operands.mantissas)):
            return x
        exponent = as_exponents(load(operands.exponents + at, count, lanes))
        return times((number(operands.mantissas, at, count)[0], exponent), x)

    # The transpose runs backward. If it is inclusive, a row's factor applies to its own value too.
    @forceinline
    def advance(operands: Operands, at: int, count: int, state: State) -> Any:
        term, own = number(operands.data, at, count), factor(operands, at, count)
        if not operands.transposed:
            term = scale(operands, at, count, term)
        elif not operands.exclusive:
            term = times(own, term)
        return plus(times(own, state), term)

    @forceinline
    def write(operands: Operands, at: int, count: int, before: State, after: State) -> None:
        result = before if operands.exclusive else after
        if operands.transposed:
            if not operands.exclusive:
                result = plus(before, number(operands.data, at, count))
            result = scale(operands, at, count, result)
        store(operands.output + at, count, ldexp(result[0], result[1]) if is_scaled else result[0])

    return Steps(np.float64(0), advance, write, plus, times, factor)


@forceinline
def _aligned_sum(a: State, b: State) -> State:
    """Add two extended-range numbers, whatever their exponents."""
    (left, left_exponent), (right, right_exponent) = normalize(a[0], a[1]), normalize(b[0], b[1])
    left_leads = (right == 0) | ((left != 0) & (left_exponent > right_exponent))
    exponent = select(left_leads, left_exponent, right_exponent)
    gap = select(left_leads, right_exponent, left_exponent) - exponent
    return select(left_leads, left, right) + ldexp(select(left_leads, right, left), gap), exponent
