"""Merges the tables of chunks, and makes the result from the last."""

from collections.abc import Sequence

import numpy as np

from shoal._core.arrays import Array
from shoal._dask.chunks import as_float64, framework_for, library_of
from shoal._dask.segment.problem import Problem
from shoal._dask.segment.tables import Table
from shoal._ops.segment.op import DIVIDE, Divide

# Every mantissa overflows or vanishes by this exponent. CuPy's ldexp cuts an exponent to 32 bits.
_EXPONENT_LIMIT = 4096


def merge(problem: Problem, parts: Sequence[Table]) -> Table:
    """`parts` are in the order of their rows, and may span any segments."""
    reached = [part for part in parts if len(part.values)] or parts[:1]
    start = min(part.start for part in reached)
    length = max(part.start + len(part.values) for part in reached) - start
    xp = library_of(reached[0].values)
    arrays: list[Array] = [
        None if each is None else xp.zeros((length, *each.shape[1:]), each.dtype)
        for each in reached[0][1:]
    ]
    values, counts, positions, exponents = arrays
    if problem.op == "prod":
        values.fill(1)
    for part in reached:
        span = slice(part.start - start, part.start - start + len(part.values))
        if problem.selects:
            wins = _beats(problem, part.values, values[span]) | _by_row(counts[span] == 0, values)
            wins &= _by_row(part.counts > 0, values)
            values[span] = xp.where(wins, part.values, values[span])
            if positions is not None:
                positions[span] = xp.where(wins, part.positions, positions[span])
        elif problem.op == "prod":
            values[span] *= part.values
        else:
            values[span] += part.values
        if counts is not None:
            counts[span] += part.counts
        if exponents is not None:
            exponents[span] += part.exponents
    if exponents is not None:
        values, shifts = xp.frexp(values)
        exponents += shifts
    return Table(start, values, counts, positions, exponents)


def _beats(problem: Problem, later: Array, earlier: Array) -> Array:
    """NaN beats every number, and the earlier wins a tie."""
    if problem.result.is_float:  # CuPy would take float32 subnormals for zero
        later, earlier = as_float64(later), as_float64(earlier)
    return ~(later <= earlier if problem.op == "max" else later >= earlier) & (earlier == earlier)


def _by_row(column: Array, table: Array) -> Array:
    return column.reshape(len(column), *[1] * (table.ndim - 1))


def finish(problem: Problem, table: Table) -> tuple[Array, Array]:
    """The values of all the segments, and their positions."""
    xp, positions = library_of(table.values), None

    def whole(part: Array, empty: np.generic) -> Array:
        result = xp.full((problem.segments, *part.shape[1:]), empty, empty.dtype)
        part = part.astype(empty.dtype, copy=False)
        if problem.selects:
            part = xp.where(_by_row(table.counts > 0, part), part, empty)
        result[table.start : table.start + len(part)] = part
        return result

    if problem.positions:
        positions = whole(table.positions, np.dtype(problem.positions).type(problem.rows))
    fill = np.array([problem.fill]).view(problem.dtype)[0]
    return whole(_rounded(problem, table), fill), positions


def _rounded(problem: Problem, table: Table) -> Array:
    """The table's results, in their own type.

    The kernel that divides a mean rounds the others too, since CuPy's cast flushes subnormals.
    """
    values = table.values
    xp, framework = library_of(values), framework_for(values)
    if table.exponents is not None:
        exponents = xp.clip(table.exponents, -_EXPONENT_LIMIT, _EXPONENT_LIMIT)
        values = xp.ldexp(values, exponents.astype("int32"))
    if problem.op == "mean":
        inputs = values, as_float64(table.counts)
    elif values.dtype.name != problem.dtype:
        inputs = values, xp.ones(len(values), values.dtype)
    else:
        return values
    return framework.apply(DIVIDE, Divide(problem.result), inputs, True)[0]
