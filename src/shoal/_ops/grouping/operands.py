"""The handling of `segment_ids`, `offsets` and `num_segments` that ragged operations share."""

import contextlib
from typing import Any

from shoal._core.algorithm import choose_algorithm
from shoal._core.arrays import Array, Arrays
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Primitive
from shoal._core.sizes import as_size
from shoal._core.symbolic import expect_true, is_compiler_symbol, is_jax_symbol
from shoal._interop import as_arrays, as_indices
from shoal._interop.base import Framework
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.op import (
    GROUP,
    Group,
    Order,
    check_ids,
    decreasing_offsets,
    ids_name,
    per_row,
)
from shoal._ops.reading import check_range, first_true, infer_size
from shoal._runtime.devices import DEVICES

# The form of the ids, and the user's argument: an array, a list or a `Groups`.
IdsArgument = tuple[Order, Any]


def ids_or_offsets(segment_ids: Any, offsets: Array) -> IdsArgument:
    """Return the one argument of the two that the user passed."""
    if (segment_ids is None) == (offsets is None):
        got = "neither was" if offsets is None else "both were"
        raise InvalidProblemError(f"pass one of segment_ids and offsets; {got} given")
    if segment_ids is None and isinstance(offsets, Groups):
        raise UnsupportedError("offsets is a Groups; pass that as segment_ids")
    return ("sorted", segment_ids) if offsets is None else ("offsets", offsets)


def parse_ids(argument: IdsArgument, **others: Array) -> tuple[Framework, Order, Arrays]:
    """Return the framework, the form of the ids, and as arrays the `others` and then the ids."""
    order, given = argument
    name, is_grouped = ids_name(order), isinstance(given, Groups)
    source = given._array if is_grouped else given
    framework, (*arrays, ids) = as_arrays([*others, name], *others.values(), source)
    ids = as_indices(framework, ids, source)
    if not is_grouped:
        check_ids(framework.spec(ids, name), name)
    return framework, "grouped" if is_grouped else order, (*arrays, ids)


def resolve_segments(
    framework: Framework, argument: IdsArgument, ids: Array, num_segments: int | None
) -> tuple[Order, int]:
    """Return the form of the ids and the number of segments. `ids` is `argument` as an array."""
    order, given = argument
    if num_segments is not None:
        num_segments = as_size(num_segments, "num_segments")
    if isinstance(given, Groups):
        check_groups_size(given, "segment_ids", num_segments, "num_segments")
        return "grouped", given.num_segments
    if num_segments is not None:
        return order, num_segments
    spec = framework.spec(ids, ids_name(order))
    if order == "offsets":
        return order, spec.shape[0] - 1 if expect_true(spec.shape[0] > 0) else 0
    return order, infer_size(framework, ids, spec, "segment_ids", "num_segments")


def check_groups_size(groups: Groups, name: str, size: int | None, size_name: str) -> None:
    if groups._array.ndim != 2:
        raise InvalidProblemError(
            f"{name} is a batch of Groups, which can be used only inside a vmap over it"
        )
    if size is not None and not expect_true(size == groups.num_segments):
        raise InvalidProblemError(
            f"{name} was grouped into {groups.num_segments} segments, but {size_name} is {size}; "
            "pass that to group"
        )


def check_id_values(framework: Framework, ids: Array, order: Order, limit: int) -> None:
    """Raise at the first id or offset outside [0, `limit`], or the first offset that decreases."""
    ids = check_range(framework, per_row(ids), ids_name(order), limit)
    if order == "offsets" and (at := first_true(framework, ids[1:] < ids[:-1])) is not None:
        raise decreasing_offsets(at + 1, ids[at + 1].item(), ids[at].item())


def presort(
    framework: Framework,
    primitive: Primitive,
    params: Any,
    inputs: tuple[Array, ...],
    deterministic: bool,
) -> tuple[Any, tuple[Array, ...]]:
    """Sort unsorted ids in a call of their own, if the GPU algorithm would sort them anyway.

    A gradient, or every iteration of a loop that JAX compiles, can then share the sort. The ids are
    `inputs[1]`. Return the `params` and inputs of an equivalent call of `primitive`.
    """
    data, ids, *others = inputs
    if params.order != "unsorted" or not framework.knows_device(data):
        return params, inputs
    if (props := DEVICES[framework.device(data)].props).backend != "cuda":
        return params, inputs
    if framework.is_distributed(ids):  # One sort of all the ids would gather them.
        return params, inputs
    sizes = (*data.shape, *ids.shape, params.num_segments)
    if any(map(is_jax_symbol, sizes)):  # The algorithm is chosen once they are known.
        return params, inputs
    # A compiler's symbolic size counts as large, because a comparison would add a guard on it.
    if not any(map(is_compiler_symbol, (*data.shape, params.num_segments))):
        candidates = primitive.candidates(props, params, framework.specs(inputs))
        if not choose_algorithm(candidates, deterministic).sorts_ids:
            return params, inputs
    grouped = group_ids(framework, ids, params.num_segments)
    return params._replace(order="grouped"), (data, grouped, *others)


def group_ids(framework: Framework, ids: Array, num_segments: int) -> Array:
    """Return the ids in grouped form. A traced loop that closes over them sorts them only once."""
    with framework.outer_scope(ids) or contextlib.nullcontext():
        return framework.apply(GROUP, Group(num_segments), (ids,), True)[0]
