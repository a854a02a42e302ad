"""Chooses among the GPU's algorithms for the histogram primitives."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Spec
from shoal._ops.histogram.cuda.algorithms import (
    AtomicCounts,
    CopyEdges,
    LabelSamples,
    SortedWeights,
    WriteEdges,
)
from shoal._ops.histogram.params import CheckEdges, Edges, Histogram, Locate


def histogram(facts: DeviceFacts, params: Histogram, *inputs: Spec | None) -> Iterator[Algorithm]:
    yield AtomicCounts(facts, params, inputs)
    if params.total_dtype(inputs[-1]).is_float:
        yield SortedWeights(facts, params, inputs)


def locate(facts: DeviceFacts, params: Locate, *inputs: Spec | None) -> Iterator[Algorithm]:
    yield LabelSamples(facts, params.histogram, inputs)


def edges(facts: DeviceFacts, params: Edges, like: Spec) -> Iterator[Algorithm]:
    yield WriteEdges(params)


def check_edges(facts: DeviceFacts, params: CheckEdges, given: Spec) -> Iterator[Algorithm]:
    yield CopyEdges(given)
