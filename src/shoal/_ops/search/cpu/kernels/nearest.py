"""Converts lanes of queries to the type that they are compared in, and tells what that lost."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import INT64, DType, integer_range
from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.lib.floats import as_doubles
from shoal._runtime.cpu.lib.intrinsics import select
from shoal._runtime.cpu.lib.lanes import converter


def nearest(given: DType, wanted: DType) -> Callable[[Any], Any]:
    """A function from lanes to `(near, above, below)`.

    No value of the 64-bit type `wanted` lies between a lane and `near`, and the flags tell on which
    side of that the lane is. NaN is above every integer.
    """
    as_wanted, as_longs = converter(wanted), converter(INT64)
    if wanted.is_float:
        back = nearest(wanted, given)

        @inline
        def to_float(x: Any) -> Any:
            near = as_doubles(x)
            whole, past, _ = back(near)
            return near, x > whole, (x < whole) | past

        return to_float

    least, greatest = np.array(integer_range(wanted), wanted.name)
    signed = wanted is INT64

    @inline
    def from_float(lanes: Any) -> Any:
        x = as_doubles(lanes)
        over, under = (x >= greatest) | (x != x), x < least  # as a float, `greatest` is one more
        near = select(over, greatest, select(under, least, as_wanted(x)))
        return near, over | (x > near), x < near

    @inline
    def from_integer(x: Any) -> Any:
        beyond = as_longs(x) < 0
        near = select(beyond, greatest if signed else least, as_wanted(x))
        return near, beyond & signed, beyond & (not signed)

    return from_float if given.is_float else from_integer


def query_reader(query: DType, compared: DType, rounds: bool, right: bool) -> Callable[[Any], Any]:
    """A function from lanes of queries to `(values, ties)`.

    If it `rounds`, `ties` tells where the entries that equal a value count. Otherwise it is unused.
    """
    if not rounds:
        as_compared = converter(compared)
        return inline(lambda x: (as_compared(x), x != x))
    near = nearest(query, compared)

    @inline
    def read(x: Any) -> Any:
        values, above, below = near(x)
        return values, below ^ True if right else above

    return read
