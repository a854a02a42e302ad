"""The plans that count. Their counts are int32."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shoal._core.dtypes import INT32, INT32_MAX, DType
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Array, Call, Spec
from shoal._ops.histogram import bins as binning
from shoal._ops.histogram.params import Dimension, Histogram
from shoal._ops.histogram.primitives import HISTOGRAM
from shoal._ops.segment.shapes import check_ids
from shoal._plans.descriptor import CheckedDescriptor, Own
from shoal._plans.plan import Args, Descriptor, Plan


@dataclass(frozen=True)
class _Counted(CheckedDescriptor):
    numel: int

    def _params(self) -> Histogram:
        raise NotImplementedError

    def _check(self) -> None:
        if self.numel > INT32_MAX:
            raise InvalidProblemError(
                f"numel is {self.numel}; counts are int32, so it may be at most {INT32_MAX}"
            )
        binning.check_cells([dimension.bins for dimension in self._params().dimensions])


@dataclass(frozen=True, eq=False, kw_only=True)
class _CountArgs:
    input: Array
    output: Array


class _Counting(Plan[Descriptor, Args]):
    _category = "histogram"
    _descriptor: Any

    def _inputs(self, element: DType, index: DType) -> Mapping[str, Spec]:
        params = self._descriptor._params()
        spec = Spec((self._descriptor.numel, len(params.dimensions))[: 1 + params.packed], element)
        if params.integers:
            check_ids(spec, "element")
        return {"input": spec}

    def _program(self, call: Call, **inputs: Any) -> Mapping[str, Any]:
        params = self._descriptor._params()
        absent = [None] * (len(params.dimensions) + 1)
        return {"output": call(HISTOGRAM, params, inputs["input"], *absent)[0]}


@dataclass(frozen=True)
class HistogramDescriptor(_Counted):
    """`numel` values, in `num_bins` equal bins from `lo` to `hi`."""

    num_bins: int
    lo: Own
    hi: Own
    element: Any = "float32"

    def _check(self) -> None:
        bins = binning.as_bins(self.num_bins, "num_bins")
        _, ends = binning.equal_bins(bins, (self.lo, self.hi), "(lo, hi)")
        vars(self).update(zip(("lo", "hi"), ends or (), strict=True))
        super()._check()

    def _params(self) -> Histogram:
        return Histogram((Dimension(self.num_bins, (self.lo, self.hi)),), False, INT32)


class HistogramArgs(_CountArgs):
    """Reads `input` [numel]. Writes `output` [num_bins]."""


class HistogramPlan(_Counting[HistogramDescriptor, HistogramArgs]):
    """`shoal.histogram`, in equal bins."""


@dataclass(frozen=True)
class HistogramddDescriptor(_Counted):
    """`numel` points of `ndim` dimensions. Each has a number in `bins` and a pair in `ranges`."""

    ndim: int
    bins: Own
    ranges: Own
    element: Any = "float32"

    def _check(self) -> None:
        binning.check_dimensions(self.ndim, "ndim")
        given = (binning.per_dimension(getattr(self, x), self.ndim, x) for x in ("bins", "ranges"))
        dimensions = [
            binning.equal_bins(binning.as_bins(bins, f"bins[{at}]"), ends, f"ranges[{at}]")
            for at, (bins, ends) in enumerate(zip(*given, strict=True))
        ]
        vars(self).update(zip(("bins", "ranges"), zip(*dimensions, strict=True), strict=True))
        super()._check()

    def _params(self) -> Histogram:
        return Histogram(tuple(map(Dimension, self.bins, self.ranges)), True, INT32)


class HistogramddArgs(_CountArgs):
    """Reads `input` [numel, ndim]. Writes `output` [prod(bins)], in C order."""


class HistogramddPlan(_Counting[HistogramddDescriptor, HistogramddArgs]):
    """`shoal.histogramdd`, in equal bins."""


@dataclass(frozen=True)
class BincountDescriptor(_Counted):
    """`numel` integers. Those from 0 to `num_bins` - 1 are counted."""

    num_bins: int
    element: Any = "int32"

    def _params(self) -> Histogram:
        return Histogram((Dimension(self.num_bins),), False, INT32, integers=True)


class BincountArgs(_CountArgs):
    """Reads `input` [numel]. Writes `output` [num_bins]."""


class BincountPlan(_Counting[BincountDescriptor, BincountArgs]):
    """`shoal.bincount`, with a length."""
