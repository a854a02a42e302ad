"""Ways to divide rows among segments, and values whose sums are exact in any order."""

import ml_dtypes
import numpy as np

from tests.support.checks import is_float

ORDERS = ("sorted", "offsets", "unsorted", "deterministic")

# Each gives the number of rows in every segment.
PATTERNS = {
    "even": lambda rng: rng.integers(0, 8, 30),
    "wild": lambda rng: rng.integers(0, 8, 30),  # with dropped rows at both ends
    "tiny": lambda rng: [3, 0, 1, 2],  # with a dropped row
    "skew": lambda rng: [2, 0, 2500, *rng.integers(0, 3, 300), 700],
    "gaps": lambda rng: np.bincount(np.repeat([1500, 1501, 4000], [3, 70, 1]), minlength=7000),
    "singles": lambda rng: [1] * 700,
    "one_segment": lambda rng: [1100],
    "one_row": lambda rng: [0, 1, 0],
    "no_rows": lambda rng: [0, 0, 0],
    "all_dropped": lambda rng: [0, 0, 0],
    "no_segments": lambda rng: [],
}
UNUSUAL = [pattern for pattern in PATTERNS if pattern not in ("even", "skew", "tiny")]


def strays(pattern, count, id_dtype):
    """Ids below and above the segments. Some would name a segment if they were cut to 32 bits."""
    if pattern not in ("wild", "all_dropped", "no_segments"):
        return [], [count] * (pattern == "tiny")
    low, high = np.iinfo(id_dtype).min, np.iinfo(id_dtype).max
    below = [low, 1 - 2**32, -count - 1, -1]
    above = [count, count + 1, 2**31, 2**32 + 1, 2**63 + 1, high]
    return [x for x in below if low <= x], [x for x in above if x <= high]


def segments(rng, pattern, order, id_dtype, patterns=PATTERNS):
    """The number of rows, the longest segment's, and the arguments that assign them."""
    lengths = np.array(patterns[pattern](rng), int)
    below, above = strays(pattern, len(lengths), id_dtype)
    ids = np.array([*below, *np.repeat(range(len(lengths)), lengths).tolist(), *above], id_dtype)
    if order == "offsets":
        arguments = {"offsets": np.cumsum([len(below), *lengths]).astype(id_dtype)}
    else:
        ids = ids if order == "sorted" else rng.permutation(ids)
        arguments = {"segment_ids": ids, "num_segments": len(lengths)}
    if order == "deterministic":
        arguments["deterministic"] = True
    if order == "grouped":
        arguments["grouped"] = ("segment_ids",)
    return len(ids), lengths.max(initial=1), arguments


def values(rng, op, shape, dtype, longest=1):
    """Values with many ties. A segment of `longest` rows has a product that stays in range."""
    if dtype == "bool":
        return rng.random(shape) < (0.2 if op == "max" else 0.8)
    if not is_float(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = np.append(np.array([low, high], dtype), rng.integers(low, high, 10, dtype))
        return rng.choice(pool | 1 if op == "prod" else pool, shape)
    if op == "prod":
        factors = rng.choice([0, *[0.5, 0.75, 1.5, 2] * 6], shape)
        factors[rng.random(shape) > 6 / longest] = 1
        return (factors * rng.choice([-1, 1], shape)).astype(dtype)
    bits = 40 if dtype == "float64" else min(ml_dtypes.finfo(dtype).nmant, 10)
    return rng.choice(rng.integers(-(2**bits), 2**bits, 50) / 2 ** (bits - 2), shape).astype(dtype)


def distinct(rng, shape):
    """Multiples of 1/64 without ties or zeros, whose sums are exact."""
    return rng.choice(np.arange(-127, 128, 2), shape, replace=False) / 64


def with_specials(rng, data):
    specials = np.array([np.nan, -np.nan, np.inf, -np.inf, -np.inf, np.inf, 0.0, -0.0], data.dtype)
    return np.where(rng.random(data.shape) < 0.25, rng.choice(specials, data.shape), data)
