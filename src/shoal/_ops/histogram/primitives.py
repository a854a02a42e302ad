"""The histogram primitives. `params` says what each computes."""

from collections.abc import Sequence
from typing import Any

from shoal._core.dtypes import INT32, INT64, array_dtype
from shoal._core.primitive import (
    CONSTANT,
    Array,
    Axes,
    Caller,
    Derivative,
    Linear,
    Maps,
    Primitive,
    Spec,
    constant,
)
from shoal._ops.histogram.params import CheckEdges, Edges, Histogram, Locate, points_of, split
from shoal._ops.scatter.params import Gather
from shoal._ops.scatter.primitives import GATHER
from shoal._ops.search.rounding import bound_dtype


def _infer_histogram(params: Histogram, *inputs: Any) -> tuple[Spec, ...]:
    batch, weights = points_of(params, inputs[0].shape)[:-1], inputs[-1]
    totals = Spec((*batch, params.cells), params.total_dtype(weights))
    return (totals, Spec(batch, INT64)) if params.peak else (totals,)


def _derivative(params: Histogram, inputs: Sequence[Array], _: Sequence[Array]) -> Derivative:
    *binning, weights = inputs
    if weights is None or not array_dtype(weights.dtype, "weights").is_float:
        return constant()
    dtype = weights.dtype

    def maps(call: Caller, *saved: Array) -> Maps:
        def adjoint(totals: Array) -> Array:
            (cells,) = call(LOCATE, Locate(params), *saved, None)
            return call(GATHER, Gather(-1), call.cast(totals, dtype), cells)[0]

        return {len(saved): Linear(lambda w: call(HISTOGRAM, params, *saved, w)[0], adjoint)}

    return Derivative(tuple(binning), maps)


def _batch_axes(params: Histogram) -> Axes:
    samples, edges, _ = split(params, range(2 * len(params.dimensions) + 1))
    return *[0] * len(samples), *[None] * len(edges), 0


def _infer_edges(params: Edges, like: Spec) -> tuple[Spec, ...]:
    return (Spec((params.dimension.bins + 1,), params.dtype),)


def _conversion(
    params: CheckEdges, inputs: Sequence[Array], outputs: Sequence[Array]
) -> Derivative:
    given, made = inputs[0].dtype, outputs[0].dtype
    if not array_dtype(given, params.name).is_float:
        return constant()

    def maps(call: Caller) -> Maps:
        return {0: Linear(lambda x: call.cast(x, made), lambda x: call.cast(x, given))}

    return Derivative((), maps)


HISTOGRAM = Primitive(
    "histogram",
    infer=_infer_histogram,
    derivative=f"{__name__}._derivative",
    selector=f"{__package__}.{{}}.histogram",
    batch_axes=_batch_axes,
    output_batch_axis=0,
)
LOCATE = Primitive(
    "histogram_locate",
    infer=lambda params, first, *_: (Spec(points_of(params.histogram, first.shape), INT32),),
    derivative=CONSTANT,
    selector=f"{__package__}.{{}}.locate",
    batch_axes=lambda params: _batch_axes(params.histogram),
    output_batch_axis=0,
)
CHECK_EDGES = Primitive(
    "histogram_check_edges",
    infer=lambda params, edges: (Spec(edges.shape, bound_dtype(edges.dtype)),),
    derivative=f"{__name__}._conversion",
    selector=f"{__package__}.{{}}.check_edges",
    batch_axes=(None,),
    output_batch_axis=0,
)
EDGES = Primitive(
    "histogram_edges",
    infer=_infer_edges,
    derivative=CONSTANT,
    selector=f"{__package__}.{{}}.edges",
    batch_axes=(None,),
    output_batch_axis=0,
)
