"""Turns the sums of the histogram primitive into the results of a public function."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from shoal._core import dtypes
from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64, INT32, INT64, UINT8, UINT64, DType
from shoal._core.errors import InvalidProblemError
from shoal._core.options import as_bool
from shoal._interop.base import Framework
from shoal._ops.segment.op import REDUCE, Reduce


class Outputs(NamedTuple):
    """What a call returns: whether its histogram has flow bins, and what follows the histogram."""

    edges: Literal["spread", "list"] = "spread"
    density: bool = False
    flow: bool = False
    squares: bool = False
    is_complex: bool = False  # whether the weights were complex, and are now pairs of reals

    def arrange(self, hist: Array, edges: list[Array], *squares: Array) -> Any:
        results = hist, *([edges] if self.edges == "list" else edges), *squares
        return results if len(results) > 1 else hist


def parse_outputs(
    edges: Literal["spread", "list"], density: Any, flow: Any, return_squares: Any
) -> Outputs:
    density = density is not None and as_bool(density, "density")
    outputs = Outputs(
        edges, density, as_bool(flow, "flow"), as_bool(return_squares, "return_squares")
    )
    if density and outputs.flow:
        raise InvalidProblemError("density and flow are both set, but a flow bin has no width")
    if density and outputs.squares:
        raise InvalidProblemError(
            "density and return_squares are both set; ask for the sums, and scale them yourself"
        )
    return outputs


def finish(
    framework: Framework,
    sums: Array,
    weights: Array,
    outputs: Outputs,
    edges: Sequence[Array] = (),
    shape: tuple[int, ...] = (),
) -> Any:
    """Turn the sums of `Histogram` into a call's results. This must be the call's last step."""
    dtype = None if weights is None else framework.spec(weights, "weights").dtype
    state = sums, dtype, outputs, edges, shape
    if outputs.is_complex or (dtype and outputs.squares):
        # A program cannot slice or view an array, so it ends by calling Python.
        return framework.with_host_values([], _finish, *state)
    return _finish(framework, None, *state)


def _finish(
    framework: Framework,
    _: Any,
    sums: Array,
    weights: DType | None,
    outputs: Outputs,
    edges: Sequence[Array],
    shape: tuple[int, ...],
) -> Any:
    results = [sums]
    if outputs.squares and weights:
        parts: tuple[int | slice, int] = slice(2) if outputs.is_complex else 0, -1
        results = [framework.copy(framework.index_last(sums, part)) for part in parts]
    elif outputs.squares:
        results.append(framework.cast(sums, FLOAT64))
    if outputs.density:
        results = [to_density(framework, sums, edges, outputs.is_complex)]
    elif weights and (weights.is_float or not outputs.squares):
        hist = _cast_sums(framework, results[0], weights)
        results[0] = framework.as_complex(hist) if outputs.is_complex else hist
    if len(edges) > 1:
        results = [each.reshape(*shape) for each in results]
    hist, *rest = map(framework.to_supported_dtype, results)
    return outputs.arrange(hist, [_narrow(framework, each) for each in edges], *rest)


def _cast_sums(framework: Framework, sums: Array, weights: DType) -> Array:
    """Cast sums of weights from their accumulator's dtype to that of the result."""
    if weights.is_float:
        sums = framework.cast(sums, dtypes.opmath_dtype(weights))
    elif framework.index_dtype is INT64:
        sums = framework.cast(sums, framework.sum_dtype(weights))
    return _narrow(framework, sums)


def _narrow(framework: Framework, array: Array) -> Array:
    """Narrow a result for JAX without x64. Integers become floats, because they might wrap."""
    if framework.index_dtype is INT32 and framework.spec(array, "a result").dtype.is_integer:
        array = framework.cast(array, FLOAT64)
    return framework.to_supported_dtype(array)


def to_density(
    framework: Framework, sums: Array, edges: Sequence[Array], is_complex: bool
) -> Array:
    """Divide each histogram by its total and by the volumes of its bins."""
    widths = [_widths(framework, each) for each in edges]
    volumes = functools.reduce(lambda a, b: (a[:, None] * b).reshape(-1), widths)
    # The total is one segment's sum, because a framework's own sum would depend on its threads.
    sums, zeros = framework.cast(sums, FLOAT64), framework.cast(volumes < volumes, UINT8)
    inputs = framework.moveaxis(sums, axis := -1 - is_complex, 0), zeros, None, None
    totals = framework.apply(REDUCE, Reduce("sum", "sorted", 1, 0), inputs, True)[0]
    totals = framework.moveaxis(totals, 0, axis)
    if not is_complex:
        return sums / volumes / totals
    parts = map(framework.to_supported_dtype, (sums / volumes[:, None], totals))
    sums, totals = map(framework.as_complex, parts)
    return sums / totals


def _widths(framework: Framework, edges: Array) -> Array:
    if framework.spec(edges, "edges").dtype.is_float:
        return framework.index_last(edges, slice(1, None)) - framework.index_last(edges, slice(-1))
    edges = framework.cast(edges, INT64)  # every framework subtracts int64, and it wraps
    return framework.cast(framework.cast(edges[1:] - edges[:-1], UINT64), FLOAT64)
