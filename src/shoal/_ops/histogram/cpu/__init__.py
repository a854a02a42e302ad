"""Chooses among the CPU's algorithms for the histogram primitives."""

from collections.abc import Iterator
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Spec
from shoal._ops.histogram.cpu import totals
from shoal._ops.histogram.cpu.axes import LocateSamples
from shoal._ops.histogram.cpu.edges import CheckedEdges, EqualEdges
from shoal._ops.histogram.params import CheckEdges, Edges, Histogram, Locate


def histogram(facts: DeviceFacts, params: Histogram, *inputs: Any) -> Iterator[Algorithm]:
    return totals.candidates(params, inputs)


def locate(facts: DeviceFacts, params: Locate, *inputs: Any) -> Iterator[Algorithm]:
    yield LocateSamples(params.histogram, inputs)


def edges(facts: DeviceFacts, params: Edges, like: Spec) -> Iterator[Algorithm]:
    yield EqualEdges(params)


def check_edges(facts: DeviceFacts, params: CheckEdges, given: Spec) -> Iterator[Algorithm]:
    yield CheckedEdges(params, given)
