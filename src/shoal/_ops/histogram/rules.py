"""NumPy's named rules for the number of equal bins.

Kernels compute a few statistics of the samples in range, and the host turns those into the width of
a bin. The number of bins is often a whole number before it is rounded up, so each formula rounds in
the order and the precision of NumPy's.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64, INT32_MAX, opmath_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._interop.base import Framework
from shoal._ops.histogram import counting
from shoal._ops.histogram.bins import parse_range
from shoal._ops.histogram.results import Outputs
from shoal._ops.reading import read_on_host
from shoal._ops.search.api import searchsorted
from shoal._ops.sort.api import kthvalue, sort

# Stone's rule tries this many numbers of bins in one search. More would take more host memory.
_CANDIDATES_PER_SEARCH = 128


class _Samples:
    """The samples within a range. In sorted order, they are `count` that follow `below` others."""

    def __init__(self, framework: Framework, x: Array, ends: Any) -> None:
        self._framework, self._x = framework, x
        dtype = framework.spec(x, "x").dtype
        self._real = opmath_dtype(dtype) if dtype.is_float else FLOAT64
        self._scalar = np.dtype(self._real.name).type
        extrema = [each.item() for each in counting.min_and_max(framework, x, "x")]
        if ends is None:
            counting.check_extrema(extrema[0], extrema[1], "x")
        self._range = parse_range(extrema if ends is None else ends, "range")
        self.below, self.count = 0, x.shape[0]
        if ends is not None:
            self.below, self.count, _ = self._read(self._histogram(None, flow=True)[0])
        if 0 < self.count < x.shape[0]:
            extrema = [self._at_rank(0), self._at_rank(self.count - 1)]
        low, high = extrema
        with np.errstate(over="ignore"):
            self._least, self.spread = low, self._scalar(high - low)
        if ends is None:
            self._ends, self.width = (self._scalar(low), self._scalar(high)), self.spread
        else:
            self._ends, self.width = self._range, np.float64(self._range[1] - self._range[0])

    def _read(self, array: Array) -> Any:
        return self._framework.with_host_values([array], lambda _, values: values[0])

    def _histogram(self, weights: Array, **switches: Any) -> Any:
        one_bin, outputs = {"": (1, self._range)}, Outputs(**switches)
        return counting.count_samples(self._framework, {"x": self._x}, one_bin, weights, outputs)

    def _mean(self, values: Array) -> float:
        """Return the mean of one value for each sample, over the samples in range."""
        return float(self._histogram(values)[0].item() / self.count)

    def _at_rank(self, rank: int) -> Any:
        return kthvalue(self._x, self.below + rank + 1).values.item()

    def quartile(self, quarters: int) -> Any:
        """Return a quartile. That of integers is measured from their minimum, which is exact."""
        rank, part = divmod((self.count - 1) * quarters, 4)
        pair = [self._at_rank(at) for at in range(rank, rank + 1 + bool(part))]
        origin = 0 if isinstance(self._least, float) else self._least
        return np.quantile(np.array([x - origin for x in pair], self._scalar), [part / 4])[0]

    @functools.cached_property
    def _deviations(self) -> Array:
        """The distance of each sample from the mean, in a unit in which no power overflows."""
        framework, x, least = self._framework, self._x, self._least
        if not isinstance(least, float) and self.spread <= INT32_MAX:
            # Floats could merge close integers, so subtract first. Any wrapping cancels.
            wrapped = np.array(least).astype(framework.index_dtype.name).item()
            x, least = framework.cast(x, framework.index_dtype) - wrapped, 0
        with np.errstate(all="ignore"):
            values = framework.to_supported_dtype(framework.cast(x, self._real))
            values = (values - float(least)) / float(self.spread)
            return values - self._mean(values)

    def moment(self, power: int) -> float:
        """Return a central moment, in units of `spread`."""
        with np.errstate(all="ignore"):
            return self._mean(functools.reduce(operator.mul, [self._deviations] * power))

    @functools.cached_property
    def _ordered(self) -> Array:
        return sort(self._x).values

    def collisions(self, candidates: range) -> list[float]:
        """For each number of bins, return the probability that two samples share a bin."""
        low, high = self._ends
        inner = [np.linspace(low, high, bins + 1, dtype=self._scalar)[1:-1] for bins in candidates]
        edges = self._framework.asarray(np.concatenate(inner), self._framework.device(self._x))
        ranks = np.array(self._read(searchsorted(self._ordered, edges)), np.int64) - self.below
        parts = np.split(ranks, np.cumsum(list(map(len, inner)))[:-1])
        shares = (np.diff(each, prepend=0, append=self.count) / self.count for each in parts)
        return [each @ each for each in shares]


def _sqrt(samples: _Samples) -> Any:
    return samples.spread / np.sqrt(samples.count)


def _sturges(samples: _Samples) -> Any:
    return samples.spread / (np.log2(samples.count) + 1)


def _rice(samples: _Samples) -> Any:
    return samples.spread / (2 * samples.count ** (1 / 3))


def _freedman_diaconis(samples: _Samples) -> Any:
    return 2 * (samples.quartile(3) - samples.quartile(1)) * samples.count ** (-1 / 3)


def _auto(samples: _Samples) -> Any:
    return min(max(_freedman_diaconis(samples), _sqrt(samples) / 2), _sturges(samples))


def _scott(samples: _Samples) -> Any:
    deviation = samples.spread * math.sqrt(samples.moment(2))
    return (24 * math.sqrt(math.pi) / samples.count) ** (1 / 3) * deviation


def _doane(samples: _Samples) -> Any:
    if (count := samples.count) < 3:
        return 0
    skewness = samples.moment(3) / samples.moment(2) ** 1.5
    error = math.sqrt(6 * (count - 2) / ((count + 1) * (count + 3)))
    return samples.spread / (1 + np.log2(count) + np.log2(1 + abs(skewness) / error))


def _stone(samples: _Samples) -> Any:
    """Minimize the risk that leave-one-out cross-validation estimates."""
    candidates, step = range(1, max(100, math.isqrt(samples.count)) + 1), _CANDIDATES_PER_SEARCH
    collisions = [
        each
        for at in candidates[::step]
        for each in samples.collisions(candidates[at - 1 :][:step])
    ]
    widths = [samples.spread / bins for bins in candidates]
    risks = (2 - (samples.count + 1) * np.array(collisions)) / widths
    return widths[risks.argmin()]


_WIDTH_RULES: dict[str, Callable[[_Samples], Any]] = {
    "auto": _auto,
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": _rice,
    "scott": _scott,
    "sqrt": _sqrt,
    "stone": _stone,
    "sturges": _sturges,
}


def check_rule(rule: str, weights: Array) -> None:
    if rule not in _WIDTH_RULES:
        raise InvalidProblemError(f"bins is {rule!r}; the rules are {', '.join(_WIDTH_RULES)}")
    if weights is not None:
        raise UnsupportedError(
            f"bins is {rule!r}, but no rule allows for weights; pass a number of bins or edges"
        )


def choose_num_bins(framework: Framework, x: Array, rule: str, ends: Any, weights: Array) -> int:
    """Return the number of equal bins that `rule` gives the samples within the range `ends`."""
    check_rule(rule, weights)
    x = framework.aligned(read_on_host(framework, x, "x", "bins as a number"))
    flat = framework.reshape(x, (math.prod(x.shape),))
    samples = _Samples(framework, flat, ends)
    if samples.count and not math.isfinite(samples.spread):  # it overflows float32
        samples = _Samples(framework, framework.cast(flat, FLOAT64), ends)
    if not (samples.count and samples.spread and (width := _WIDTH_RULES[rule](samples))):
        return 1
    if not framework.spec(flat, "x").dtype.is_float:
        width = max(width, 1)
    with np.errstate(over="ignore"):
        return math.ceil(min(samples.width / width, 2.0**63))
