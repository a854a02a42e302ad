"""Checks the arguments of attention, and converts them to the operands of its primitives."""

import functools
import math
from typing import Any, get_args

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import (
    FLOAT64,
    DType,
    check_integer,
    float_of_bits,
    opmath_dtype,
    promote_types,
    scalar_bits,
)
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.options import current_options
from shoal._core.sizes import as_size, check_rank
from shoal._core.symbolic import check_constant, expect_true, same_shape
from shoal._interop import as_indices, as_values
from shoal._interop.base import Framework
from shoal._ops.attention.op import DROPOUT_MASK, DropoutMask, Score, check_channels, heads_of
from shoal._ops.grouping import operands as grouping
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.op import EXPAND_OFFSETS, ExpandOffsets, check_ids, per_row
from shoal._ops.grouping.operands import IdsArgument
from shoal._ops.reading import check_range

_NODES = "query", "key", "value"
_MAX_SEEDS = 8


def parse_operands(
    score: Score, ids_argument: IdsArgument, **given: Any
) -> tuple[Framework, tuple[Array, ...]]:
    """Return the framework, and the first seven operands followed by the array `seed` or None."""
    _check_present(score, given)
    rows = given["rows"]
    given["rows"] = rows._array if isinstance(rows, Groups) else rows
    given = {name: x for name, x in given.items() if x is not None}
    framework, order, (*converted, ids) = grouping.parse_ids(ids_argument, **given)
    arrays = dict(zip(given, converted, strict=True))
    if rows is not None:
        arrays["rows"] = as_indices(framework, arrays["rows"], given["rows"])
    specs = {name: framework.spec(array, name) for name, array in arrays.items()}

    _check_nodes(score, specs)
    num_targets, num_sources = specs["query"].shape[0], specs["key"].shape[0]
    if isinstance(rows, Groups):
        grouping.check_groups_size(rows, "rows", num_sources, "the number of rows of key")
    elif rows is not None:
        check_ids(specs["rows"], "rows")
    num_edges = num_sources if rows is None else specs["rows"].shape[-1]
    _check_edges(ids_argument, ids.shape[-1], num_targets, num_edges, rows is not None)
    if "bias" in specs:
        _check_shape(specs, "bias", (num_edges, *heads_of(score, specs["query"])))
    if current_options().check_indices:
        limit = num_edges if order == "offsets" else num_targets - 1
        grouping.check_id_values(framework, ids, order, limit)
        if rows is not None:
            check_range(framework, per_row(arrays["rows"]), "rows", num_sources - 1)

    arrays |= _cast_floats(framework, given, arrays, specs)
    if (vector := arrays.get("attention_vector")) is not None:
        shape = specs["query"].shape[1:]
        if vector.ndim != len(shape) + 1 or not same_shape(tuple(vector.shape), (1, *shape)):
            _check_shape(specs, "attention_vector", shape)
            vector = vector.reshape(1, *shape)
    if order == "offsets":
        (ids,) = framework.apply(EXPAND_OFFSETS, ExpandOffsets(num_edges), (ids,), True)
    elif order != "grouped":
        ids = grouping.group_ids(framework, ids, num_targets)
    nodes = map(arrays.get, _NODES)
    return framework, (
        *nodes,
        ids,
        arrays.get("rows"),
        arrays.get("bias"),
        vector,
        arrays.get("seed"),
    )


def _check_present(score: Score, given: dict[str, Any]) -> None:
    if not isinstance(score, str) or score not in get_args(Score):
        raise InvalidProblemError(f"score is {score!r}; it must be dot, additive or gatv2")
    for name in _NODES if score == "additive" else _NODES[:2]:
        if given[name] is None:
            raise InvalidProblemError(f"{name} is None; {score} scores need it")
    if (given["attention_vector"] is None) == (score == "gatv2"):
        need = "need an" if score == "gatv2" else "take no"
        raise InvalidProblemError(f"{score} scores {need} attention_vector")


def _check_shape(specs: dict[str, Spec], name: str, shape: tuple[int, ...]) -> None:
    if not same_shape(specs[name].shape, shape):
        raise InvalidProblemError(
            f"{name} has shape {specs[name].shape}; beside a query of shape "
            f"{specs['query'].shape}, it must have shape {shape}"
        )


def _check_nodes(score: Score, specs: dict[str, Spec]) -> None:
    query, key, value = specs["query"], specs["key"], specs.get("value")
    for name in "query", "key":
        check_rank(specs[name].shape, name, 1 if score == "additive" else 2)
    _check_shape(specs, "key", (key.shape[0], *query.shape[1:]))
    if value:
        check_rank(value.shape, "value", 2)
        _check_shape(specs, "value", (key.shape[0], *heads_of(score, query), value.shape[-1]))
    check_channels(score, key, value)


def _check_edges(
    argument: IdsArgument, count: int, num_targets: int, num_edges: int, has_rows: bool
) -> None:
    """Check the number of ids or offsets, which is `count`."""
    order, given = argument
    if isinstance(given, Groups):
        grouping.check_groups_size(given, "segment_ids", num_targets, "the number of rows of query")
    if order == "offsets":
        if not expect_true(count == num_targets + 1):
            raise InvalidProblemError(
                f"offsets has {count} boundaries; the {num_targets} rows of query need one more"
            )
    elif not expect_true(count == num_edges):
        found = (
            f"rows has {num_edges}" if has_rows else f"key has {num_edges} rows and rows is None"
        )
        raise InvalidProblemError(
            f"segment_ids has {count} ids, but {found}; it must have one id per edge"
        )


def _cast_floats(
    framework: Framework, given: dict[str, Any], arrays: dict[str, Array], specs: dict[str, Spec]
) -> dict[str, Array]:
    """Cast the operands that hold numbers. The arrays among `_NODES` decide, and lists follow."""
    nodes = [name for name in _NODES if name in arrays]
    floats = [name for name in (*_NODES, "bias", "attention_vector") if name in arrays]
    for name in floats:
        dtype = specs[name].dtype
        if not dtype.is_float and (arrays[name] is given[name] or dtype.kind == "bool"):
            remedy = "use 0 and -inf for a mask" if name == "bias" else "cast it"
            raise UnsupportedError(f"{name} has type {dtype}; it must be a float, so {remedy}")
    dtypes = [specs[name].dtype for name in nodes if arrays[name] is given[name]]
    dtype = functools.reduce(promote_types, dtypes or [FLOAT64])

    def cast(name: str) -> Array:
        stays_narrow = name in nodes or (name == "bias" and specs[name].dtype is dtype)
        wanted = dtype if stays_narrow else opmath_dtype(dtype)
        return as_values(framework, arrays[name], given[name], wanted, name)

    return {name: cast(name) for name in floats}


def finite_bits(value: Any, dtype: DType, name: str) -> int:
    """Return the bits of a parameter of float32 or float64."""
    if not math.isfinite(float_of_bits(bits := scalar_bits(value, dtype, name), dtype)):
        raise InvalidProblemError(f"{name} is {value}; it must be finite in {dtype}")
    return bits


def parse_dropout(dropout: Any) -> float:
    if not 0 <= (rate := float_of_bits(finite_bits(dropout, FLOAT64, "dropout"), FLOAT64)) <= 1:
        raise InvalidProblemError(f"dropout is {dropout}; it must be from 0 to 1")
    return rate


def draw_mask(
    framework: Framework, ids: Array, heads: tuple[int, ...], rate: float, seed: Any, seeds: Array
) -> Array:
    """Return the operand `keep`. `seeds` is the user's `seed` if that is an array."""
    if seed is None:
        raise InvalidProblemError("dropout needs a seed; pass a new one at every step")
    if str(getattr(seed, "dtype", "")).startswith("key<"):
        raise UnsupportedError("seed is a typed JAX key; pass jax.random.key_data(seed)")
    if seeds is not None:
        check_integer((spec := framework.spec(seeds, "seed")).dtype, "seed")
        check_constant(math.prod(spec.shape), "the size of seed")
        if not 1 <= math.prod(spec.shape) <= _MAX_SEEDS:
            raise InvalidProblemError(
                f"seed has shape {spec.shape}; it must hold 1 to {_MAX_SEEDS} integers"
            )
    params = DropoutMask(heads, as_size(seed, "seed") if seeds is None else 0, round(rate * 2**53))
    return framework.apply(DROPOUT_MASK, params, (ids, seeds), True)[0]
