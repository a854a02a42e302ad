"""Sorts unsorted ids in a call of their own, where a GPU would sort them anyway.

Other calls can then share the result: a gradient, or every turn of a loop that JAX compiles.
"""

import contextlib
from typing import Any

from shoal._core.algorithm import choose_algorithm
from shoal._core.arrays import Array
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Primitive
from shoal._core.symbolic import is_compiler_symbol
from shoal._interop.base import Framework, Specs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.op import (
    GROUP,
    Group,
    Order,
)
from shoal._runtime.devices import DEVICES


def presorted(
    framework: Framework,
    primitive: Primitive,
    params: Any,
    inputs: tuple[Array, ...],
    deterministic: bool,
) -> tuple[Any, tuple[Array, ...], Specs]:
    """The `params`, inputs and specs of a call that gives the same. Its second input is the ids."""
    (data, ids, *others), specs = inputs, framework.specs(inputs)
    props = DEVICES[framework.device(data)].props
    if params.order != "unsorted" or props.backend != "cuda":
        return params, inputs, specs
    # Sizes that are a compiler's symbols count as large, since asking would constrain them.
    if not any(map(is_compiler_symbol, (*data.shape, params.num_segments))):
        candidates = primitive.candidates(props, params, specs)
        if not choose_algorithm(candidates, deterministic).sorts_ids:
            return params, inputs, specs
    with framework.outer_scope(ids) or contextlib.nullcontext():
        (ids,) = framework.apply(GROUP, Group(params.num_segments), (ids,), True)
    inputs = data, ids, *others
    return params._replace(order="grouped"), inputs, framework.specs(inputs)


IdsArgument = tuple[Order, Any]


def ids_or_offsets(segment_ids: Any, offsets: Array) -> IdsArgument:
    """The one of the two that was given."""
    if (segment_ids is None) == (offsets is None):
        got = "neither was" if offsets is None else "both were"
        raise InvalidProblemError(f"pass one of segment_ids and offsets; {got} given")
    if segment_ids is None and isinstance(offsets, Groups):
        raise UnsupportedError("offsets is a Groups; pass that as segment_ids")
    return ("sorted", segment_ids) if offsets is None else ("offsets", offsets)
