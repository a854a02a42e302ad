"""The plans that count. Their counts are int32."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import DTYPES, INT32, INT32_MAX, DType
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Call
from shoal._ops.grouping.op import check_ids
from shoal._ops.histogram import bins as binning
from shoal._ops.histogram.op import EDGES, HISTOGRAM, Dimension, Edges, Histogram
from shoal._plans.descriptor import CheckedDescriptor, Own
from shoal._plans.plan import Args, Descriptor, Plan


@dataclass(frozen=True)
class _Counted(CheckedDescriptor):
    numel: int

    def _equal(self) -> list[Edges]:
        """The edges of each dimension that has a range."""
        return []

    def _params(self) -> Histogram:
        raise NotImplementedError

    def _check(self) -> None:
        if self.numel > INT32_MAX:
            raise InvalidProblemError(
                f"numel is {self.numel}; counts are int32, so it may be at most {INT32_MAX}"
            )
        binning.check_total_bins([dimension.bins for dimension in self._params().dimensions])


def _ends(given: Any, name: str) -> binning.Range:
    """A descriptor holds its limits as Python's own numbers."""
    return binning.as_python_numbers(binning.parse_range(given, name))


def _equal_params(equal: list[Edges], element: str, packed: bool) -> Histogram:
    dimensions = (
        each.dimension
        if binning.has_closed_form(each, DTYPES[element])
        else Dimension(each.dimension.bins)
        for each in equal
    )
    return Histogram(tuple(dimensions), packed, INT32)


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
        params, sample = self._descriptor._params(), inputs["input"]
        edges = [None] * len(params.dimensions)
        for at, equal in enumerate(self._descriptor._equal()):
            if params.dimensions[at].range is None:
                (edges[at],) = call(EDGES, equal, sample)
        return {"output": call(HISTOGRAM, params, sample, *edges, None)[0]}


@dataclass(frozen=True)
class HistogramDescriptor(_Counted):
    """`numel` values, in `num_bins` equal bins from `lo` to `hi`."""

    num_bins: int
    lo: Own
    hi: Own
    element: Any = "float32"

    def _check(self) -> None:
        binning.as_num_bins(self.num_bins, "num_bins")
        vars(self).update(zip(("lo", "hi"), _ends((self.lo, self.hi), "(lo, hi)"), strict=True))
        super()._check()

    def _equal(self) -> list[Edges]:
        return [
            binning.equal_bins(self.num_bins, (self.lo, self.hi), "(lo, hi)", DTYPES[self.element])
        ]

    def _params(self) -> Histogram:
        return _equal_params(self._equal(), self.element, False)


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
            (binning.as_num_bins(bins, f"bins[{at}]"), _ends(ends, f"ranges[{at}]"))
            for at, (bins, ends) in enumerate(zip(*given, strict=True))
        ]
        vars(self).update(zip(("bins", "ranges"), zip(*dimensions, strict=True), strict=True))
        super()._check()

    def _equal(self) -> list[Edges]:
        return [
            binning.equal_bins(bins, ends, f"ranges[{at}]", DTYPES[self.element])
            for at, (bins, ends) in enumerate(zip(self.bins, self.ranges, strict=True))
        ]

    def _params(self) -> Histogram:
        return _equal_params(self._equal(), self.element, True)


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
