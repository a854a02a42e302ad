"""Chooses among the GPU's algorithms for the histogram primitives."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Spec
from shoal._ops.histogram.cuda.algorithms import (
    AtomicCounts,
    LabelSamples,
    SortedWeights,
    WriteEdges,
)
from shoal._ops.histogram.params import Edges, Histogram, Locate


def histogram(facts: DeviceFacts, params: Histogram, *inputs: Spec | None) -> Iterator[Algorithm]:
    yield AtomicCounts(facts, params, inputs)
    if inputs[-1]:
        yield SortedWeights(facts, params, inputs)


def locate(facts: DeviceFacts, params: Locate, *inputs: Spec | None) -> Iterator[Algorithm]:
    yield LabelSamples(facts, params.histogram, inputs)


def edges(facts: DeviceFacts, params: Edges, like: Spec) -> Iterator[Algorithm]:
    yield WriteEdges(params.dimension)
