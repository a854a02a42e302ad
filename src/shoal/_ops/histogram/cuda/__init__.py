"""Selects the GPU's algorithm for each histogram primitive."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.histogram import op
from shoal._ops.histogram.cuda import algorithms


@op.HISTOGRAM.register("cuda")
def histogram(
    props: DeviceProps, params: op.Histogram, *inputs: Spec | None
) -> Iterator[Algorithm]:
    yield algorithms.AtomicCounts(props, params, inputs)
    if params.output_dtype(inputs[-1]).is_float:
        yield algorithms.SortedWeights(props, params, inputs)


@op.LOCATE.register("cuda")
def locate(props: DeviceProps, params: op.Locate, *inputs: Spec | None) -> Iterator[Algorithm]:
    yield algorithms.LabelSamples(props, params.histogram, inputs)


@op.EDGES.register("cuda")
def edges(props: DeviceProps, params: op.Edges, like: Spec) -> Iterator[Algorithm]:
    yield algorithms.WriteEdges(params)


@op.CHECK_EDGES.register("cuda")
def check_edges(props: DeviceProps, params: op.CheckEdges, given: Spec) -> Iterator[Algorithm]:
    yield algorithms.CopyEdges(given)
