"""Keys of every type, with the ties and the bit patterns that a sort can get wrong."""

from math import prod

import ml_dtypes
import numpy as np

from tests.support.checks import bits, is_float

DTYPES = (
    *("float16", "bfloat16", "float32", "float64", "bool"),
    *(f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)),
)
KINDS = ("ties", "specials", "bits", "close", "constant", "ascending", "descending")


def specials(dtype):
    """Extremes with their neighbors. Floats have both signs of zero, and of several NaNs."""
    if dtype == "bool":
        return np.array([False, True])
    if not is_float(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        middle = (low + high) // 2
        return np.array([low, low + 1, 0, 1, middle, middle + 1, high - 1, high], dtype)
    one, infinity = bits(np.array([1, np.inf], dtype)).tolist()
    size, quiet = np.dtype(dtype).itemsize, 1 << ml_dtypes.finfo(dtype).nmant - 1
    sign = 1 << 8 * size - 1
    numbers = [0, 0, 1, one, one + 1, infinity - 1, infinity]
    nans = [infinity + 1, infinity + quiet, sign - 1]
    return np.array([x + s for x in numbers + nans for s in (0, sign)], f"u{size}").view(dtype)


def keys(rng, kind, shape, dtype):
    """`kind` is one of `KINDS`, "distinct", or "mixed": half specials, half any bits."""
    size, count = np.dtype(dtype).itemsize, prod(shape)
    if kind == "specials" or dtype == "bool":
        flat = rng.choice(specials(dtype), count)
    elif kind == "bits":
        flat = rng.integers(0, 256, count * size, "uint8").view(dtype)
    elif kind == "mixed":
        halves = [keys(rng, half, [count], dtype) for half in ("specials", "bits")]
        flat = rng.choice(np.concatenate(halves), count, replace=False)
    elif kind == "close":  # all but the last three bits are shared
        flat = (bits(np.ones(count, dtype)) + rng.integers(0, 8, count, f"u{size}")).view(dtype)
    elif kind == "distinct":
        flat = rng.permutation(np.linspace(-1.5, 2, count)).astype(dtype)
    elif kind == "constant":
        flat = np.full(count, 3, dtype)
    else:
        flat = (rng.integers(0, 4, count) * rng.choice([-1, 1], count)).astype(dtype)
        if kind != "ties":
            flat = np.sort(flat)[:: {"ascending": 1, "descending": -1}[kind]].copy()
    return flat.reshape(shape)
