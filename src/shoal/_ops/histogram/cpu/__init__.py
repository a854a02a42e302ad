"""Selects the CPU's algorithm for each histogram primitive."""

from collections.abc import Iterator
from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64
from shoal._core.sizes import ceil_div, prev_power_of_2
from shoal._ops.histogram import op
from shoal._ops.histogram.cpu.algorithms import LocateSamples, PrivatizedHistogram
from shoal._ops.histogram.cpu.edges import CheckedEdges, EqualEdges
from shoal._runtime.symbols import sym_max, sym_min

# More parts keep more threads busy, but leave more private histograms to clear and add up.
MAX_PARTS = 64
MIN_PART_SAMPLES = 1 << 16
MAX_PRIVATE_BYTES = 1 << 26
# The samples that a part needs for each bin. The first holds if parts are limited to the number of
# threads, and the second if they are fixed, so that sums have the same bits with any such number.
MIN_LOAD, MIN_FIXED_LOAD = 2, 16


@op.HISTOGRAM.register("cpu")
def histogram(props: DeviceProps, params: op.Histogram, *inputs: Any) -> Iterator[Algorithm]:
    *batch, length = op.points_shape(params, inputs[0].shape)
    slices, bins = prod(batch), sym_max(params.total_bins, 1)
    fitting = 1 + MAX_PRIVATE_BYTES // (slices * bins * INT64.size)
    most = sym_min(ceil_div(MAX_PARTS, slices), fitting)

    def parts(load: int) -> int:
        """Return a power of two, which the usual numbers of threads share evenly."""
        count = sym_min(most, length // sym_max(MIN_PART_SAMPLES, load * bins))
        return prev_power_of_2(sym_max(count, 1))

    yield PrivatizedHistogram(params, inputs, parts(MIN_LOAD), fixed=False)
    yield PrivatizedHistogram(params, inputs, parts(MIN_FIXED_LOAD), fixed=True)
    yield PrivatizedHistogram(params, inputs, 1, fixed=True)


@op.LOCATE.register("cpu")
def locate(props: DeviceProps, params: op.Locate, *inputs: Any) -> Iterator[Algorithm]:
    yield LocateSamples(params.histogram, inputs)


@op.EDGES.register("cpu")
def edges(props: DeviceProps, params: op.Edges, like: Spec) -> Iterator[Algorithm]:
    yield EqualEdges(params)


@op.CHECK_EDGES.register("cpu")
def check_edges(props: DeviceProps, params: op.CheckEdges, given: Spec) -> Iterator[Algorithm]:
    yield CheckedEdges(params, given)
