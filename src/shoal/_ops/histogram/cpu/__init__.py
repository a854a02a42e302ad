"""Chooses among the CPU's algorithms for the histogram primitives."""

from collections.abc import Iterator
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.histogram.cpu import totals
from shoal._ops.histogram.cpu.axes import LocateSamples
from shoal._ops.histogram.cpu.edges import CheckedEdges, EqualEdges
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


@HISTOGRAM.register("cpu")
def histogram(props: DeviceProps, params: Histogram, *inputs: Any) -> Iterator[Algorithm]:
    return totals.candidates(params, inputs)


@LOCATE.register("cpu")
def locate(props: DeviceProps, params: Locate, *inputs: Any) -> Iterator[Algorithm]:
    yield LocateSamples(params.histogram, inputs)


@EDGES.register("cpu")
def edges(props: DeviceProps, params: Edges, like: Spec) -> Iterator[Algorithm]:
    yield EqualEdges(params)


@CHECK_EDGES.register("cpu")
def check_edges(props: DeviceProps, params: CheckEdges, given: Spec) -> Iterator[Algorithm]:
    yield CheckedEdges(params, given)
