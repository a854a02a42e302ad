"""Sorted tables, and queries that are on, next to and far from their entries."""

import numpy as np

from tests.cases.sort.inputs import keys
from tests.cases.sort.reference import ARGSORT
from tests.support.checks import bits, is_float


def entries(rng, kind, shape, dtype):
    """`kind` is one of those of `keys`, or "clustered": a few far outliers around close values."""
    if kind != "clustered":
        return keys(rng, kind, shape, dtype)
    return rng.normal(0, np.where(rng.random(shape) < 0.01, 1e30, 1e-3)).astype(dtype)


def beside(rng, values):
    """Each value, or one of its two neighbors in its type."""
    if values.dtype == bool:
        return values
    steps = rng.integers(-1, 2, values.shape).astype(bits(values).dtype)
    return (bits(values) + steps).view(values.dtype)


@np.errstate(all="ignore")
def queries(rng, table, shape, dtype):
    others = keys(rng, "mixed", [200], dtype)
    taken = rng.choice(table.ravel(), 2 * np.prod(shape, dtype=int) + 600) if table.size else others
    taken = taken.astype(float) if is_float(taken.dtype) and taken.dtype != dtype else taken
    pool = np.append(beside(rng, taken.astype(dtype)), others)
    return np.asarray(rng.choice(pool, shape), dtype)


def arguments(rng, kind, table_shape, shape, dtype, query_dtype=None, sorter=None):
    """With `sorter`, which is a type, the table is left out of order."""
    table = entries(rng, kind, table_shape, dtype)
    order = ARGSORT.reference(x=table)
    made = {"sorted_seq": table, "values": queries(rng, table, shape, query_dtype or dtype)}
    if sorter:
        return made | {"sorter": order.astype(sorter)}
    return made | {"sorted_seq": np.take_along_axis(table, order, -1)}
