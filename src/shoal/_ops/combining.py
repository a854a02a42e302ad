"""Combines the partial results of several devices. Sharding rules are written with these.

Only sums use float arithmetic. Everything else moves bits as integers, since collectives differ in
what they do with NaN, with signed zeros and with subnormals, and lack the narrow dtypes.
"""

import math
from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import DType, identity_of, opmath_dtype, scalar_bits
from shoal._core.primitive import Caller
from shoal._core.sharding import Factor, Shards
from shoal._ops.linear import cast_to, dtype_of


def _bits(call: Caller, x: Array) -> Array:
    """View an array as signed integers of the same size."""
    dtype = dtype_of(x)
    signed = getattr(call.xp, f"int{8 * dtype.size}")
    return call.cast(x, signed) if dtype.kind == "bool" else x.view(signed)


def _from_bits(call: Caller, bits: Array, dtype: DType) -> Array:
    return bits != 0 if dtype.kind == "bool" else bits.view(getattr(call.xp, dtype.name))


def _reduce_integers(shards: Shards, x: Array, op: Any, *factors: Factor) -> Array:
    wide = cast_to(shards.call, x, opmath_dtype(dtype_of(x)))
    return shards.call.cast(shards.all_reduce(wide, op, *factors), x.dtype)


def merge(shards: Shards, x: Array, *factors: Factor) -> Array:
    """Return each element from the one device that has it. The others' bits are 0 there."""
    if not shards.is_split(*factors):
        return x
    bits = _reduce_integers(shards, _bits(shards.call, x), "sum", *factors)
    return _from_bits(shards.call, bits, dtype_of(x))


def add(shards: Shards, x: Array, *factors: Factor) -> Array:
    """Sum floats of at least 32 bits, or integers, which wrap."""
    if dtype_of(x).is_float and shards.is_split(*factors):
        return shards.all_reduce(x, "sum", *factors)
    return merge(shards, x, *factors)


def identity_bits(op: str, dtype: DType) -> int:
    """Return the bits of the value that no maximum, or no minimum, is changed by."""
    return scalar_bits(identity_of(op, dtype), dtype, "an identity")


def extremum(shards: Shards, x: Array, op: Any, *factors: Factor) -> tuple[Array, Array]:
    """Return the maximum or the minimum over the devices, and where this device's equals it.

    NaN propagates. Of 0.0 and -0.0, that of the earliest shard of the first factor wins.
    """
    call, where, dtype = shards.call, shards.call.xp.where, dtype_of(x)
    if not dtype.is_float:
        flip = -(1 << 8 * dtype.size - 1) if dtype.kind == "uint" else 0
        keys = _bits(call, x) ^ flip
        best = _reduce_integers(shards, keys, op, *factors)
        return _from_bits(call, best ^ flip, dtype), keys == best

    # A key orders floats as signed magnitudes, with a gap at zero for each shard's two zeros.
    wide, gap = opmath_dtype(dtype), 2 * len(shards.lengths(factors[0]))
    sign = -(1 << 8 * wide.size - 1)
    flip, bits = sign if op == "min" else 0, _bits(call, cast_to(call, x, wide))
    is_negative, magnitude = (bits ^ flip) < 0, bits & ~sign
    zero = call.cast(call.cast(is_negative, bits.dtype) - 2 * shards.index(factors[0]), bits.dtype)
    keys = where(magnitude == 0, zero + (gap - 2), where(is_negative, -magnitude, magnitude + gap))
    keys = where(x != x, scalar_bits(math.nan, wide, "NaN") + gap, keys)
    best = shards.all_reduce(keys, "max", *factors)
    is_zero = (best >= 0) & (best < gap)
    bits = where(is_zero, (best & 1) * sign, where(best < 0, -best | sign, best - gap))
    attains = (keys == best) | (is_zero & (magnitude == 0))
    return cast_to(call, _from_bits(call, bits ^ flip, wide), dtype), attains


def power_of_two(call: Caller, x: Array) -> Array:
    """Round float32 or float64 down to a power of two that is normal, as its reciprocal is."""
    dtype = dtype_of(x)
    least = float(np.finfo(dtype.name).smallest_normal)
    exponent_mask = scalar_bits(math.inf, dtype, "inf")
    return _from_bits(call, _bits(call, call.xp.clip(x, least, 1 / least)) & exponent_mask, dtype)


def select(call: Caller, condition: Array, x: Array, other: Array | int) -> Array:
    """Return `x` where the condition holds, and elsewhere an array, or a scalar with these bits."""
    dtype = dtype_of(x)
    if isinstance(other, int):
        half = 1 << 8 * dtype.size - 1
        other = (other + half) % (2 * half) - half
    else:
        other = _bits(call, other)
    return _from_bits(call, call.xp.where(condition, _bits(call, x), other), dtype)


def local_indices(shards: Shards, indices: Array, factor: Factor) -> Array:
    """Make indices point into this device's shard. Those of other shards get -1."""
    if indices is None or not shards.is_split(factor):
        return indices
    call = shards.call
    shifted = call.cast(indices, call.xp.int64) - shards.start(factor)
    return call.xp.where((shifted >= 0) & (shifted < shards.length(factor)), shifted, -1)


def global_indices(shards: Shards, indices: Array, factor: Factor) -> Array:
    """Make indices point into the whole axis. The length of the shard becomes that of the axis."""
    call, xp = shards.call, shards.call.xp
    shifted = call.cast(indices + shards.start(factor), indices.dtype)
    return xp.where(indices < shards.length(factor), shifted, shards.sizes[factor])
