"""The templates of the histogram plans. Their counts are int32."""

from collections.abc import Sequence
from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import DTYPES, INT32
from shoal._core.primitive import Call
from shoal._ops.grouping.op import check_ids
from shoal._ops.histogram import bins as binning
from shoal._ops.histogram.op import EDGES, HISTOGRAM, Dimension, Edges, Histogram, check_total_bins
from shoal._plans.fields import Args, Descriptor, DTypeLike, parameter, reads, writes
from shoal._plans.plan import Arrays, Example, Plan

_OVERFLOW = "counts are int32, so it may be at most"


def _parse_range(given: Any, name: str) -> binning.Range:
    return binning.as_python_numbers(binning.parse_range(given, name))


def _count(call: Call, sample: Array, equal_bins: Sequence[Edges], packed: bool) -> Arrays:
    """Count in equal bins. Compute a dimension's edges first if no formula finds its bins."""
    dimensions, edges = [], []
    for each in equal_bins:
        has_formula = binning.has_closed_form(each, sample.spec.dtype)
        dimensions.append(each.dimension if has_formula else Dimension(each.dimension.bins))
        edges.append(None if has_formula else call(EDGES, each, sample)[0])
    params = Histogram(tuple(dimensions), packed, INT32)
    return {"output": call(HISTOGRAM, params, sample, *edges, None)[0]}


class HistogramDescriptor(Descriptor):
    numel: int = parameter("Number of samples, below 2^31.", overflow=_OVERFLOW)
    num_bins: int = parameter("Number of bins, at least 1.")
    lo: Any = parameter("The lower edge of the first bin, a number.")
    hi: Any = parameter("The upper edge of the last bin, a number. That bin includes it.")
    element: DTypeLike = "float32"

    def _check(self) -> None:
        binning.as_num_bins(self.num_bins, "num_bins")
        vars(self)["lo"], vars(self)["hi"] = _parse_range((self.lo, self.hi), "(lo, hi)")
        check_total_bins([self._equal_bins().dimension.bins])

    def _equal_bins(self) -> Edges:
        ends = self.lo, self.hi
        return binning.equal_bins(self.num_bins, ends, "(lo, hi)", DTYPES[self.element])


class HistogramArgs(Args):
    input: Array = reads("(numel,)", "The samples. Those outside the range are skipped.")
    output: Array = writes("(num_bins,)", "The count of each bin.", "int32")


class HistogramPlan(Plan[HistogramDescriptor, HistogramArgs]):
    """Count samples in bins of equal width, as `shoal.histogram` does.

    The limits become Python numbers, and are compared with the samples as such.
    """

    _category = "histogram"
    _example = Example(HistogramDescriptor(3, 2, lo=0, hi=4), input=[0.5, 2.5, 4.0], output=[1, 2])

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        return _count(call, inputs["input"], [self._descriptor._equal_bins()], packed=False)


class HistogramddDescriptor(Descriptor):
    numel: int = parameter("Number of points, below 2^31.", overflow=_OVERFLOW)
    ndim: int = parameter(f"Number of dimensions, from 1 to {binning.MAX_DIMENSIONS}.")
    bins: Any = parameter("A sequence with the number of bins in each dimension.")
    ranges: Any = parameter("A sequence with the pair `(lo, hi)` of each dimension.")
    element: DTypeLike = "float32"

    def _check(self) -> None:
        binning.check_dimensions(self.ndim, "ndim")
        bins = binning.per_dimension(self.bins, self.ndim, "bins")
        ranges = binning.per_dimension(self.ranges, self.ndim, "ranges")
        vars(self).update(
            bins=tuple(binning.as_num_bins(x, f"bins[{at}]") for at, x in enumerate(bins)),
            ranges=tuple(_parse_range(x, f"ranges[{at}]") for at, x in enumerate(ranges)),
        )
        check_total_bins([each.dimension.bins for each in self._equal_bins()])

    def _equal_bins(self) -> list[Edges]:
        return [
            binning.equal_bins(bins, ends, f"ranges[{at}]", DTYPES[self.element])
            for at, (bins, ends) in enumerate(zip(self.bins, self.ranges, strict=True))
        ]


class HistogramddArgs(Args):
    input: Array = reads("(numel, ndim)", "The points. Those outside the ranges are skipped.")
    output: Array = writes("(prod(bins),)", "The count of each bin, in C order.", "int32")


class HistogramddPlan(Plan[HistogramddDescriptor, HistogramddArgs]):
    """Count points in a grid of equal bins, as `shoal.histogramdd` does."""

    _category = "histogram"
    _example = Example(
        HistogramddDescriptor(numel=2, ndim=2, bins=(2, 2), ranges=((0, 2), (0, 2))),
        input=[[0.5, 1.5], [1.5, 1.5]],
        output=[0, 1, 0, 1],
    )

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        return _count(call, inputs["input"], self._descriptor._equal_bins(), packed=True)


class BincountDescriptor(Descriptor):
    numel: int = parameter("Number of samples, below 2^31.", overflow=_OVERFLOW)
    num_bins: int = parameter("Number of bins, below 2^31.")
    element: DTypeLike = parameter("The integer dtype of the samples.", default="int32")

    def _check(self) -> None:
        check_total_bins([self.num_bins])


class BincountArgs(Args):
    input: Array = reads("(numel,)", "The samples. Those outside [0, `num_bins`) are skipped.")
    output: Array = writes("(num_bins,)", "The number of times that each value occurs.", "int32")


class BincountPlan(Plan[BincountDescriptor, BincountArgs]):
    """Count each integer, as `shoal.bincount` does when it is given a length."""

    _category = "histogram"
    _example = Example(BincountDescriptor(4, 3), input=[0, 2, 2, 7], output=[1, 0, 2])

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        check_ids(inputs["input"].spec, "element")
        params = Histogram((Dimension(self._descriptor.num_bins),), False, INT32, integers=True)
        return {"output": call(HISTOGRAM, params, inputs["input"], None, None)[0]}
