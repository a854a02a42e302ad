"""The 20 segment plans: five reductions, of sorted or unsorted ids, forward and backward."""

from shoal._plans.segment_bases import (
    Backward,
    BackwardArgs,
    ExtremumArgs,
    Forward,
    ForwardArgs,
    ProductArgs,
    SegmentDescriptor,
)


class SegmentSumDescriptor(SegmentDescriptor): ...


class SegmentSumArgs(ForwardArgs): ...


class SegmentSumPlan(Forward[SegmentSumDescriptor, SegmentSumArgs]):
    _reduction = "sum", "sorted"


class SegmentSumBackwardDescriptor(SegmentDescriptor): ...


class SegmentSumBackwardArgs(BackwardArgs): ...


class SegmentSumBackwardPlan(Backward[SegmentSumBackwardDescriptor, SegmentSumBackwardArgs]):
    _reduction = "sum", "sorted"


class SegmentMeanDescriptor(SegmentDescriptor): ...


class SegmentMeanArgs(ForwardArgs): ...


class SegmentMeanPlan(Forward[SegmentMeanDescriptor, SegmentMeanArgs]):
    _reduction = "mean", "sorted"


class SegmentMeanBackwardDescriptor(SegmentDescriptor): ...


class SegmentMeanBackwardArgs(BackwardArgs): ...


class SegmentMeanBackwardPlan(Backward[SegmentMeanBackwardDescriptor, SegmentMeanBackwardArgs]):
    _reduction = "mean", "sorted"


class SegmentMaxDescriptor(SegmentDescriptor): ...


class SegmentMaxArgs(ForwardArgs): ...


class SegmentMaxPlan(Forward[SegmentMaxDescriptor, SegmentMaxArgs]):
    _reduction = "max", "sorted"


class SegmentMaxBackwardDescriptor(SegmentDescriptor): ...


class SegmentMaxBackwardArgs(ExtremumArgs): ...


class SegmentMaxBackwardPlan(Backward[SegmentMaxBackwardDescriptor, SegmentMaxBackwardArgs]):
    _reduction = "max", "sorted"


class SegmentMinDescriptor(SegmentDescriptor): ...


class SegmentMinArgs(ForwardArgs): ...


class SegmentMinPlan(Forward[SegmentMinDescriptor, SegmentMinArgs]):
    _reduction = "min", "sorted"


class SegmentMinBackwardDescriptor(SegmentDescriptor): ...


class SegmentMinBackwardArgs(ExtremumArgs): ...


class SegmentMinBackwardPlan(Backward[SegmentMinBackwardDescriptor, SegmentMinBackwardArgs]):
    _reduction = "min", "sorted"


class SegmentProdDescriptor(SegmentDescriptor): ...


class SegmentProdArgs(ForwardArgs): ...


class SegmentProdPlan(Forward[SegmentProdDescriptor, SegmentProdArgs]):
    _reduction = "prod", "sorted"


class SegmentProdBackwardDescriptor(SegmentDescriptor): ...


class SegmentProdBackwardArgs(ProductArgs): ...


class SegmentProdBackwardPlan(Backward[SegmentProdBackwardDescriptor, SegmentProdBackwardArgs]):
    _reduction = "prod", "sorted"


class UnsortedSegmentSumDescriptor(SegmentDescriptor): ...


class UnsortedSegmentSumArgs(ForwardArgs): ...


class UnsortedSegmentSumPlan(Forward[UnsortedSegmentSumDescriptor, UnsortedSegmentSumArgs]):
    _reduction = "sum", "unsorted"


class UnsortedSegmentSumBackwardDescriptor(SegmentDescriptor): ...


class UnsortedSegmentSumBackwardArgs(BackwardArgs): ...


class UnsortedSegmentSumBackwardPlan(
    Backward[UnsortedSegmentSumBackwardDescriptor, UnsortedSegmentSumBackwardArgs]
):
    _reduction = "sum", "unsorted"


class UnsortedSegmentMeanDescriptor(SegmentDescriptor): ...


class UnsortedSegmentMeanArgs(ForwardArgs): ...


class UnsortedSegmentMeanPlan(Forward[UnsortedSegmentMeanDescriptor, UnsortedSegmentMeanArgs]):
    _reduction = "mean", "unsorted"


class UnsortedSegmentMeanBackwardDescriptor(SegmentDescriptor): ...


class UnsortedSegmentMeanBackwardArgs(BackwardArgs): ...


class UnsortedSegmentMeanBackwardPlan(
    Backward[UnsortedSegmentMeanBackwardDescriptor, UnsortedSegmentMeanBackwardArgs]
):
    _reduction = "mean", "unsorted"


class UnsortedSegmentMaxDescriptor(SegmentDescriptor): ...


class UnsortedSegmentMaxArgs(ForwardArgs): ...


class UnsortedSegmentMaxPlan(Forward[UnsortedSegmentMaxDescriptor, UnsortedSegmentMaxArgs]):
    _reduction = "max", "unsorted"


class UnsortedSegmentMaxBackwardDescriptor(SegmentDescriptor): ...


class UnsortedSegmentMaxBackwardArgs(ExtremumArgs): ...


class UnsortedSegmentMaxBackwardPlan(
    Backward[UnsortedSegmentMaxBackwardDescriptor, UnsortedSegmentMaxBackwardArgs]
):
    _reduction = "max", "unsorted"


class UnsortedSegmentMinDescriptor(SegmentDescriptor): ...


class UnsortedSegmentMinArgs(ForwardArgs): ...


class UnsortedSegmentMinPlan(Forward[UnsortedSegmentMinDescriptor, UnsortedSegmentMinArgs]):
    _reduction = "min", "unsorted"


class UnsortedSegmentMinBackwardDescriptor(SegmentDescriptor): ...


class UnsortedSegmentMinBackwardArgs(ExtremumArgs): ...


class UnsortedSegmentMinBackwardPlan(
    Backward[UnsortedSegmentMinBackwardDescriptor, UnsortedSegmentMinBackwardArgs]
):
    _reduction = "min", "unsorted"


class UnsortedSegmentProdDescriptor(SegmentDescriptor): ...


class UnsortedSegmentProdArgs(ForwardArgs): ...


class UnsortedSegmentProdPlan(Forward[UnsortedSegmentProdDescriptor, UnsortedSegmentProdArgs]):
    _reduction = "prod", "unsorted"


class UnsortedSegmentProdBackwardDescriptor(SegmentDescriptor): ...


class UnsortedSegmentProdBackwardArgs(ProductArgs): ...


class UnsortedSegmentProdBackwardPlan(
    Backward[UnsortedSegmentProdBackwardDescriptor, UnsortedSegmentProdBackwardArgs]
):
    _reduction = "prod", "unsorted"
