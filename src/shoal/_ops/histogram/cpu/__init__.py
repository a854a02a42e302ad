"""Chooses among the CPU's algorithms for the histogram primitives."""

from collections.abc import Iterator
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Spec
from shoal._ops.histogram.cpu import totals
from shoal._ops.histogram.cpu.axes import EqualEdges, LocateSamples
from shoal._ops.histogram.params import Edges, Histogram, Locate


def histogram(facts: DeviceFacts, params: Histogram, *inputs: Any) -> Iterator[Algorithm]:
    return totals.candidates(params, inputs[0], inputs[-1])


def locate(facts: DeviceFacts, params: Locate, *inputs: Any) -> Iterator[Algorithm]:
    yield LocateSamples(params.histogram, inputs[0])


def edges(facts: DeviceFacts, params: Edges, like: Spec) -> Iterator[Algorithm]:
    yield EqualEdges(params.dimension)
