"""NumPy's definitions of a quantile, in the form that the kernels of both back ends evaluate.

Among n sorted values, the quantile q has the position `(n + count_shift) * q + position_shift`,
counted from 0. The product and the sum are each rounded to float64. The method's `Rounding` adjusts
that position, which is then clamped to [0, n - 1]. Its floor and its ceiling are the ranks of the
lower and the upper element, and its fraction is the weight of the upper.

A weight of 0, or two equal elements, yield the lower element itself. Otherwise the result is
computed in float64 and rounded once. It is `(lower + upper) / 2` for a weight of 0.5,
`lower + (upper - lower) * weight` below that, and `upper - (upper - lower) * (1 - weight)` above.
If that is not finite, it is `(1 - weight) * lower + weight * upper`.
"""

from enum import IntEnum
from typing import NamedTuple

from shoal._core.dtypes import FLOAT64, scalar_bits


class Rounding(IntEnum):
    """What becomes of a position. From `DOWN` on, the result is whole: nothing is interpolated."""

    NONE = 0
    MIDPOINT = 1  # the mean of its floor and its ceiling
    AVERAGED = 2  # its ceiling, but 0.5 more if it is already whole
    DOWN = 3
    UP = 4
    NEAREST = 5  # with ties to even
    UP_TO_ODD = 6  # its ceiling, but 1 more if it is already whole and even


class Method(NamedTuple):
    count_shift: float
    position_shift: float
    rounding: Rounding

    @property
    def interpolates(self) -> bool:
        return self.rounding < Rounding.DOWN

    @property
    def words(self) -> tuple[int, int, int]:
        """The fields as kernel arguments, with the floats as their bits."""
        count, position = (scalar_bits(shift, FLOAT64, "a shift") for shift in self[:2])
        return count, position, int(self.rounding)


def _continuous(alpha: float, beta: float) -> Method:
    """Return a method of Hyndman and Fan (1996), given its plotting positions."""
    return Method(1 - alpha - beta, alpha - 1, Rounding.NONE)


METHODS = {
    "linear": _continuous(1.0, 1.0),
    "lower": Method(-1.0, 0.0, Rounding.DOWN),
    "higher": Method(-1.0, 0.0, Rounding.UP),
    "nearest": Method(-1.0, 0.0, Rounding.NEAREST),
    "midpoint": Method(-1.0, 0.0, Rounding.MIDPOINT),
    "inverted_cdf": Method(0.0, -1.0, Rounding.UP),
    "averaged_inverted_cdf": Method(0.0, -1.0, Rounding.AVERAGED),
    "closest_observation": Method(0.0, -1.5, Rounding.UP_TO_ODD),
    "interpolated_inverted_cdf": _continuous(0.0, 1.0),
    "hazen": _continuous(0.5, 0.5),
    "weibull": _continuous(0.0, 0.0),
    "median_unbiased": _continuous(1 / 3, 1 / 3),
    "normal_unbiased": _continuous(3 / 8, 3 / 8),
}
