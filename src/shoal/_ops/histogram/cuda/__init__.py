"""Chooses among the GPU's algorithms for the histogram primitives."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.histogram.cuda.algorithms import (
    AtomicCounts,
    CopyEdges,
    LabelSamples,
    SortedWeights,
    WriteEdges,
)
from shoal._ops.histogram.op import (
    CHECK_EDGES,
    EDGES,
    HISTOGRAM,
    LOCATE,
    CheckEdges,
    Edges,
    Histogram,
    Locate,
)


@HISTOGRAM.register("cuda")
def histogram(props: DeviceProps, params: Histogram, *inputs: Spec | None) -> Iterator[Algorithm]:
    yield AtomicCounts(props, params, inputs)
    if params.total_dtype(inputs[-1]).is_float:
        yield SortedWeights(props, params, inputs)


@LOCATE.register("cuda")
def locate(props: DeviceProps, params: Locate, *inputs: Spec | None) -> Iterator[Algorithm]:
    yield LabelSamples(props, params.histogram, inputs)


@EDGES.register("cuda")
def edges(props: DeviceProps, params: Edges, like: Spec) -> Iterator[Algorithm]:
    yield WriteEdges(params)


@CHECK_EDGES.register("cuda")
def check_edges(props: DeviceProps, params: CheckEdges, given: Spec) -> Iterator[Algorithm]:
    yield CopyEdges(given)
