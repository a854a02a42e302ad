"""Ways to bin a dimension, values on and next to their edges, and weights with exact sums."""

from typing import Any, NamedTuple

import numpy as np

from tests.cases.histogram.reference import edges_of
from tests.cases.segment.answers import INF
from tests.cases.sort.inputs import specials
from tests.support.checks import is_float

T = 17 * 10**17  # a time in nanoseconds, where float64 has every 256th integer


class Binning(NamedTuple):
    bins: Any  # a number, or a list of edges
    range: tuple | None = None

    @property
    def edges(self):
        return edges_of(None, *self)


BINNINGS = {
    "one": Binning(1, (-1, 1)),
    "two": Binning(2, (-1, 1)),
    "tenths": Binning(10, (0, 1)),
    "sevenths": Binning(7, (-0.3, 2.9)),
    "fine": Binning(1000, (-4, 4.1)),
    "many": Binning(100_003, (-4, 4)),  # more than any GPU's shared memory holds
    "whole": Binning(37, (-100, 120)),
    "empty": Binning(5, (3, 3)),
    "far": Binning(300, (636_001.7, 636_003.1)),  # float32 has 16 values to a unit
    "crowded": Binning(50, (2.0**53, 2.0**53 + 120)),  # float64 has hardly more values than edges
    "times": Binning(7, (T + 1, T + 10_000)),
    "dates": Binning([T - 500, T + 1, T + 1, T + 100, T + 101, T + 4000]),
    "huge": Binning(9, (-8e307, 8e307)),
    "minute": Binning(9, (-1e-44, 1e-43)),  # subnormal in float32
    "subnormal": Binning(9, (0, 1e-310)),  # the bins in a unit overflow float64
    "past_2_53": Binning(30, (2.0**53 - 10, 2.0**62)),
    "past_2_63": Binning(7, (2.0**63 - 4096, 2.0**64)),
    "pair": Binning([-0.7, 0.1]),
    "unequal": Binning([-3, -0.1, 0, 1e-9, 0.3, 1, 2.5, 100.1]),
    "infinite": Binning([-INF, -1e300, -1, 0.1, 1e39, INF]),
    "repeated": Binning([0, 0, 0.1, 1, 1, 1, 2, 2]),
    "geometric": Binning(np.geomspace(1e-30, 1e30, 500).tolist()),
    "many_edges": Binning((np.linspace(-2, 2, 70_001) ** 3).tolist()),
}


@np.errstate(over="ignore")
def _beside(edges, dtype):
    """The values of `dtype` that are nearest to each edge, and where a cast to float64 turns."""
    if dtype == "bool":
        return specials(dtype)
    if is_float(dtype):
        on = edges.astype(dtype)
        return np.concatenate([on, *(np.nextafter(on, np.array(x, dtype)) for x in (-INF, INF))])
    limits = np.iinfo(dtype)
    near = [
        int(edge) + sign * int(np.spacing(edge) / 2) + step
        for edge in edges[np.isfinite(edges)]
        for sign in (-1, 0, 1)
        for step in (-1, 0, 1)
    ]
    return np.array([min(max(x, limits.min), limits.max) for x in near], dtype)


@np.errstate(all="ignore")
def values(rng, binning, shape, dtype, spread="edges"):
    """The spread is one of:

    - "edges": beside every edge, if there is room, and the type's extremes; the rest are inside.
    - "finite": the same, without the extremes.
    - "inside": anywhere in any bin.
    - "same": one value.
    """
    edges, count = binning.edges, int(np.prod(shape))
    finite = edges[np.isfinite(edges)]
    inside = np.interp(rng.uniform(0, len(finite) - 1, count), np.arange(len(finite)), finite)
    if spread == "same":
        inside[:] = inside[:1]
    picked = [_beside(edges, dtype)] * (spread in ("edges", "finite"))
    picked += [specials(dtype)] * (spread == "edges")
    flat = np.concatenate([*picked, inside.astype(dtype)])[:count]
    return rng.permutation(flat).reshape(shape)


def weights(rng, shape, dtype):
    """Eighths or small integers, most of them positive."""
    if is_float(dtype):
        return np.asarray(rng.integers(-4, 17, shape) / 8).astype(dtype)
    return rng.integers(-3, 9, shape).astype(dtype)


def ids(rng, count, top, dtype, spread="uniform"):
    """Up to `top`, which occurs: "uniform", the "same", or in part "negative" or "wild"."""
    x = rng.integers(top if spread == "same" else 0, top + 1, count).astype(dtype)
    if spread in ("negative", "wild"):
        limits = np.iinfo(dtype)
        strays = [-1, limits.min, 1 - 2**32]
        strays += [top + 1, limits.max, 2**31, 2**32 + 1] * (spread == "wild")
        strays = np.array([i for i in strays if limits.min <= i <= limits.max], dtype)
        x = np.where(rng.random(count) < 0.2, rng.choice(strays, count), x)
    x[count // 2 :][:1] = top
    return x
