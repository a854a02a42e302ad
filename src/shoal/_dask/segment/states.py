"""The partial state of each reduction: how a chunk gives it, how two combine, and its result."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64, INT64, DType, scalar_bits
from shoal._dask.operands import array_module, as_float64
from shoal._dask.segment.chunk import Chunk, Problem
from shoal._ops.indexing.op import TAKE, Take
from shoal._ops.segment.op import BROADCAST, Broadcast, Op, working_dtype
from shoal._ops.segment.operands import promote, promote_converted
from shoal._ops.segment.reduce import total_weights
from shoal._ops.segment_ends.op import FIND_ENDS, FIND_VALID_ENDS, FindEnds
from shoal._ops.segment_sort.op import TAKE_ELEMENTS, TakeElements

# Any mantissa overflows or underflows at this exponent. CuPy's ldexp truncates one to 32 bits.
_EXPONENT_LIMIT = 4096
# The variance of deviations within 2 to this power, and its inverse, is far from float64's limits.
_SAFE_EXPONENT = 400
# No sum of float64s overflows once they are divided by this.
_HEADROOM = 2.0**64


class State(NamedTuple):
    """Arrays with a row for each segment. Those that a reduction does not need are None.

    `values` has the shape of the result, and the others broadcast to it. Merging adds `counts`,
    which are 0 for an empty segment. They are bools where that is all that matters.
    """

    values: Array
    counts: Array = None
    positions: Array = None  # Row numbers in the whole array.
    exponents: Array = None
    maxima: Array = None
    offsets: Array = None

    def map(self, function: Callable[[Array], Array]) -> "State":
        return State(*(None if array is None else function(array) for array in self))

    def slice(self, start: int, stop: int) -> "State":
        return self.map(lambda array: array[start:stop])


class Reduction(ABC):
    identity: ClassVar[int | None] = None  # The default `fill_value`, as `fill_bits` takes it.
    neutral: ClassVar[float] = 0  # The `values` of a segment without rows. The rest of it is 0.

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    @abstractmethod
    def reduce(self, chunk: Chunk) -> State: ...

    @abstractmethod
    def combine(self, total: State, part: State) -> None:
        """Update all of `total` but its counts in place, with the state of a later chunk."""

    def finish(self, state: State) -> tuple[Array, Array]:
        """Return the values before they are rounded, and where they are valid, or None for all."""
        return state.values, None if state.counts is None else state.counts != 0

    def _presence(self, chunk: Chunk) -> Array:
        """Return which results have any value, or None if the others are right as they are."""
        if self._problem.fill == scalar_bits(self.neutral, self._problem.result, "data"):
            return None
        return chunk.counts() > 0


def _promoted(chunk: Chunk, converts: bool = False) -> tuple[Chunk, DType]:
    """Cast the operands as in memory, and return the dtype that the kernels would write.

    With `converts`, the kernels read integers as float64 if the result is a float.
    """
    framework, result, weights = chunk.framework, chunk.problem.result, chunk.weights
    if converts and result.is_float and not framework.spec(chunk.data, "data").dtype.is_float:
        weights, dtype = promote_converted(framework, weights, weights, FLOAT64)
        return chunk._replace(weights=weights), dtype
    data, weights, dtype = promote(framework, chunk.data, weights, weights, result)
    return chunk._replace(data=data, weights=weights), dtype


class Sum(Reduction):
    """Floats are summed in float64."""

    identity: ClassVar[int | None] = 0

    def reduce(self, chunk: Chunk) -> State:
        chunk, dtype = _promoted(chunk, converts=True)
        (sums,) = chunk.reduce("sum", FLOAT64 if dtype.is_float else dtype)
        return State(sums, self._counts(chunk))

    def _counts(self, chunk: Chunk) -> Array:
        return self._presence(chunk)

    def combine(self, total: State, part: State) -> None:
        total.values[...] += part.values


class Mean(Sum):
    """The counts of a weighted mean are the sums of its weights."""

    identity = None

    def _counts(self, chunk: Chunk) -> Array:
        if chunk.weights is None:
            return chunk.counts()
        params, deterministic = chunk.params("sum", FLOAT64), self._problem.deterministic
        return chunk.by_row(total_weights(chunk.framework, params, chunk.inputs, deterministic))

    def finish(self, state: State) -> tuple[Array, Array]:
        return state.values / state.counts, state.counts != 0


class Count(Sum):
    def reduce(self, chunk: Chunk) -> State:
        shape = len(chunk.segments), *chunk.data.shape[1:]
        return State(array_module(chunk.data).broadcast_to(chunk.counts(), shape))


class Product(Reduction):
    """A product of floats is `values * 2**exponents`, with `values` in float64."""

    identity = neutral = 1

    def reduce(self, chunk: Chunk) -> State:
        chunk, dtype = _promoted(chunk)
        if not dtype.is_float:
            return State(chunk.reduce("prod", dtype)[0], self._presence(chunk))
        values, exponents = chunk.reduce("prod", FLOAT64, INT64)
        return State(values, self._presence(chunk), exponents=exponents)

    def combine(self, total: State, part: State) -> None:
        total.values[...] *= part.values
        if total.exponents is not None:
            total.values[...], shifts = array_module(total.values).frexp(total.values)
            total.exponents[...] += part.exponents + shifts

    def finish(self, state: State) -> tuple[Array, Array]:
        if state.exponents is not None:
            xp = array_module(state.values)
            exponents = xp.clip(state.exponents, -_EXPONENT_LIMIT, _EXPONENT_LIMIT)
            state = state._replace(values=xp.ldexp(state.values, exponents.astype("int32")))
        return super().finish(state)


class Selection(Reduction):
    """Keeps the value of one row.

    Chunks that tile several axes are not in the order of their rows, so positions decide there.
    """

    @property
    def _tiles(self) -> bool:
        return len(self._problem.row_shape) > 1

    @abstractmethod
    def _wins(self, total: State, part: State) -> Array:
        """Return where `part` replaces `total`, if both have a value."""

    def combine(self, total: State, part: State) -> None:
        wins, xp = (
            part.counts & (~total.counts | self._wins(total, part)),
            array_module(part.values),
        )
        total.values[...] = xp.where(wins, part.values, total.values)
        if total.positions is not None:
            total.positions[...] = xp.where(wins, part.positions, total.positions)


class Maximum(Selection):
    """Floats keep the dtype in which the kernels compare rows, so that the same rows tie."""

    op: ClassVar[Op] = "max"

    def reduce(self, chunk: Chunk) -> State:
        chunk, dtype = _promoted(chunk)
        if dtype.is_float:
            weights = chunk.framework.specs(chunk.inputs)[3]
            dtype = working_dtype(dtype, weights.dtype if weights else None)
        # Floats that tie can differ, in the sign of a zero.
        locates = self._problem.index_dtype or (self._tiles and dtype.is_float)
        values, *found = chunk.reduce(self.op, dtype, INT64 if locates else None)
        return State(values, chunk.counts() > 0, chunk.locate(found[0]) if locates else None)

    def _wins(self, total: State, part: State) -> Array:
        earlier, later = total.values, part.values
        if self._problem.result.is_float:  # CuPy would flush float32 subnormals to zero.
            earlier, later = as_float64(earlier), as_float64(later)
        wins = self._beats(later, earlier)
        if self._tiles and total.positions is not None:
            wins |= ~self._beats(earlier, later) & (part.positions < total.positions)
        return wins

    def _beats(self, first: Array, second: Array) -> Array:
        """NaN beats every number."""
        return ~(first <= second if self.op == "max" else first >= second) & (second == second)


class Minimum(Maximum):
    op = "min"


class AnyTrue(Maximum):
    identity = 0


class AllTrue(Minimum):
    identity = 1


class First(Selection):
    last: ClassVar[bool] = False

    def reduce(self, chunk: Chunk) -> State:
        data, ids = chunk.data, chunk.ids
        params = FindEnds(self._problem.order, len(data), len(chunk.segments), self.last)
        if self._problem.skip_nan:
            (rows,) = chunk.apply(FIND_VALID_ENDS, params, data, ids)
            (values,) = chunk.apply(TAKE_ELEMENTS, TakeElements(), data, rows, None, None)
        else:
            (rows,) = chunk.apply(FIND_ENDS, params, ids)
            (values,) = chunk.apply(TAKE, Take(), data, rows)
        rows = chunk.by_row(rows)
        return State(values, rows >= 0, chunk.locate(rows) if self._tiles else None)

    def _wins(self, total: State, part: State) -> Array:
        return (part.positions > total.positions) == self.last if self._tiles else self.last


class Last(First):
    last = True


class LogSumExp(Reduction):
    neutral = -math.inf

    def reduce(self, chunk: Chunk) -> State:
        values = chunk._replace(data=as_float64(chunk.data)).statistic("logsumexp", -math.inf)
        return State(values, self._presence(chunk))

    def combine(self, total: State, part: State) -> None:
        total.values[...] = array_module(total.values).logaddexp(total.values, part.values)


class Variance(Reduction):
    """The sums of squared deviations from the mean, combined by Chan's formula, in float64.

    A mean is `maxima + offsets`, because the rounding error of a single float64 can be as large as
    the data's spread. An offset also measures that spread. So the sums in `values` are divided by
    the square of its power of two, and neither overflow nor underflow. For a narrower result, a
    chunk's mean itself serves as its maximum. Offsets are in the `_units` of their maxima.
    """

    def reduce(self, chunk: Chunk) -> State:
        counts, xp = chunk.counts(), array_module(chunk.data)
        chunk = chunk._replace(data=as_float64(chunk.data))
        if self._problem.result is FLOAT64:
            (maxima,) = chunk.reduce("max", FLOAT64)
            units, offsets = _units(maxima), self._mean_deviations(chunk, maxima)
            if (overflowed := xp.isinf(offsets)).any():
                shrunk = chunk._replace(data=chunk.data / _HEADROOM)
                again = self._mean_deviations(shrunk, maxima / _HEADROOM) / units * _HEADROOM
                offsets = xp.where(overflowed, again, offsets / units)
            else:
                offsets /= units
        else:
            (maxima,) = chunk.reduce("mean", FLOAT64)
            offsets = xp.zeros_like(maxima)
        exponents = _exponents(offsets)
        if (abs(exponents) > _SAFE_EXPONENT).any():
            variances = xp.ldexp(chunk.statistic("std"), -exponents) ** 2
        else:
            variances = xp.ldexp(chunk.statistic("var"), -2 * exponents)
        return State(variances * counts, counts, maxima=maxima, offsets=offsets)

    def _mean_deviations(self, chunk: Chunk, maxima: Array) -> Array:
        params = Broadcast(self._problem.order, len(chunk.data))
        (rows,) = chunk.apply(BROADCAST, params, maxima, chunk.ids, None, None)
        deviations = array_module(rows).subtract(chunk.data, rows, out=rows)
        return chunk._replace(data=deviations).reduce("mean", FLOAT64)[0]

    def combine(self, total: State, part: State) -> None:
        xp, both = array_module(total.values), (total, part)
        first = xp.where(total.counts > 0, total.maxima, part.maxima)
        second = xp.where(part.counts > 0, part.maxima, first)
        maxima = xp.maximum(first, second)
        units = _units(maxima)
        first, second = (
            own / units - maxima / units + each.offsets * (_units(own) / units)
            for own, each in ((first, total), (second, part))
        )
        shares = [each.counts / xp.maximum(total.counts + part.counts, 1) for each in both]
        offsets = first * shares[0] + second * shares[1]
        exponents = _exponents(offsets)
        squares = (xp.ldexp(second - first, -exponents) * units) ** 2 * (total.counts * shares[1])
        for each in both:
            squares += xp.ldexp(each.values, 2 * (_exponents(each.offsets) - exponents))
        total.values[...], total.maxima[...], total.offsets[...] = squares, maxima, offsets

    def finish(self, state: State) -> tuple[Array, Array]:
        xp, exponents = array_module(state.values), _exponents(state.offsets)
        freedom = state.counts - self._problem.correction
        if self._problem.op == "std":
            return xp.ldexp(xp.sqrt(state.values / freedom), exponents), freedom > 0
        return xp.ldexp(state.values / freedom, 2 * exponents), freedom > 0


def _units(maxima: Array) -> Array:
    """Return a unit in which the distance from a maximum to any lesser float64 is finite."""
    return array_module(maxima).where(maxima > _HEADROOM, 4.0, 1.0)


def _exponents(values: Array) -> Array:
    return array_module(values).frexp(values)[1]


REDUCTIONS: dict[str, type[Reduction]] = {
    "sum": Sum,
    "mean": Mean,
    "count": Count,
    "prod": Product,
    "max": Maximum,
    "min": Minimum,
    "any": AnyTrue,
    "all": AllTrue,
    "first": First,
    "last": Last,
    "logsumexp": LogSumExp,
    "var": Variance,
    "std": Variance,
}
