"""Stable sorts, exact comparisons and binary search, in the order of `shoal.sort`.

Everything works along axis 0. ONNX has no stable sort, so a sort here first ranks the values, and
then sorts integers that the positions make distinct.
"""

import math
from typing import TypeAlias

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from shoal._core.dtypes import INT64_MIN
from shoal._core.symbolic import is_symbolic
from shoal.export.aten._tensors import positions, previous, require, unpermute, widen

Keys: TypeAlias = tuple[Tensor, ...]  # They are compared lexicographically.

_MAX_STEPS = 40  # No memory holds an axis of 2^40 elements.


def ordered(x: Tensor) -> Tensor:
    """Like `widen`, but uint64 keeps its order, and not its values."""
    return x.long() ^ INT64_MIN if x.dtype is torch.uint64 else widen(x)


def dense_ranks(x: Tensor, descending: bool = False) -> Tensor:
    """Return ranks from 0 to N that order the elements. Equal elements get equal ranks."""
    x, count = ordered(x), x.shape[0]
    missing = x.isnan() if x.is_floating_point() else None
    values, order = (x if missing is None else x.masked_fill(missing, math.inf)).sort(0)
    ranks = unpermute((values != previous(values)).long().cumsum(0), order)
    ranks = ranks if missing is None else torch.where(missing, count, ranks)
    return count - ranks if descending else ranks


def stable_order(ranks: Tensor) -> Tensor:
    """Return the stable permutation that sorts integers whose product with N fits in int64."""
    return (ranks * ranks.shape[0] + positions(ranks)).sort(0)[1]


def doubling_steps(size: int, x: Tensor) -> tuple[list[int], Tensor]:
    """Return the powers of two up to `size`, or up to the bound of a symbolic size, and `x`.

    ONNX does not know a `Dim`'s maximum. So `x`, of integers, fails if the steps are too few.
    """
    steps = [2**k for k in range(_MAX_STEPS) if not statically_known_true(size < 2**k)]
    if is_symbolic(size) and len(steps) < _MAX_STEPS:
        x = require(x.new_full((1,), size) < 2 ** len(steps), "a size is above its maximum", x)
    return steps, x


def comparable(first: Tensor, second: Tensor) -> tuple[Keys, Keys]:
    """Return keys that compare the elements of two arrays exactly, whatever their dtypes."""
    has_floats = first.is_floating_point() or second.is_floating_point()
    if has_floats or (first.dtype is torch.uint64) != (second.dtype is torch.uint64):
        return _rounded_and_rest(first), _rounded_and_rest(second)
    return (ordered(first),), (ordered(second),)


def _rounded_and_rest(x: Tensor) -> Keys:
    """Split numbers into the nearest float64 and the remainder. NaN is infinity plus 1."""
    if x.is_floating_point():
        x = x.double()
        return x.masked_fill(x.isnan(), math.inf), x.isnan().double()
    words = x.long()
    low_word = words & (2**32 - 1)
    high, low = (words - low_word).double(), low_word.double()
    if x.dtype is torch.uint64:
        high = torch.where(high < 0, high + 2.0**64, high)
    rounded = high + low
    return rounded, low - (rounded - high)


def less(first: Keys, second: Keys) -> Tensor:
    result = first[0] < second[0]
    return result | ((first[0] == second[0]) & less(first[1:], second[1:])) if first[1:] else result


def search(sequence: Tensor, queries: Tensor, right: bool) -> Tensor:
    """Return the bound of each of `queries` `[M, ...]` in its column of `sequence` `[N, ...]`."""
    keys, wanted = comparable(sequence, queries)
    # After this, row i holds the last of the first i elements.
    keys = tuple(torch.cat([x.new_zeros((1, *x.shape[1:])), x]) for x in keys)
    length, bounds = sequence.shape[0], torch.zeros_like(wanted[0], dtype=torch.int64)
    steps, bounds = doubling_steps(length, bounds)
    for step in reversed(steps):
        probes = (bounds + step).clamp(max=length)
        found = tuple(x.gather(0, probes) for x in keys)
        bounds = torch.where(~less(wanted, found) if right else less(found, wanted), probes, bounds)
    return bounds
