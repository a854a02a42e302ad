"""Random sizes and choices for the problems of the random suite."""

import math
from random import Random

# An entry that is listed twice is chosen twice as often.
ID_DISTRIBUTIONS = ("uniform", "uniform", "zipf", "zipf", "all-in-one")
FLOAT_DTYPES = ("float32", "float32", "bfloat16", "float64")
# This share of the problems that can have a backward pass include it.
GRADIENT_SHARE = 0.3


def log_uniform(rng: Random, low: int, high: int) -> int:
    """Return an integer from `low` to `high`, with each order of magnitude equally likely."""
    return round(math.exp(rng.uniform(math.log(low), math.log(max(low, high)))))


def random_shape(rng: Random, size: int, longest: int, shortest: int = 1) -> tuple[int, int]:
    """Return a (rows, row length) shape with about `size` elements."""
    length = log_uniform(rng, shortest, min(longest, size))
    return max(size // length, 1), length
