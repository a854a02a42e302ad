"""Plans: choose kernels once, own every buffer, and launch many times."""

from typing import Literal as _Literal

from shoal._core.algorithm import PrecisionGuarantee as PrecisionGuarantee
from shoal._plans import (
    histogram as _histogram,
    scatter as _scatter,
    search as _search,
    segment as _segment,
    sort as _sort,
    table as _table,
    unique as _unique,
)
from shoal._plans.plan import KernelSku as KernelSku, PlanPreference as PlanPreference

_Sum = _Literal["sum"]
_Mean = _Literal["mean"]
_Max = _Literal["max"]
_Min = _Literal["min"]
_Prod = _Literal["prod"]
_Sorted = _Literal["sorted"]
_Unsorted = _Literal["unsorted"]

# The table of plans. Each row names a template and gives it any tags, like a C++ `using`. A type
# checker reads a row as a type alias, so different tags make different types. At run time the last
# line of this file turns each row into a class with its own name and docstring.

SegmentSumPlan = _segment.ForwardPlan[_Sum, _Sorted]
SegmentSumDescriptor = _segment.ForwardDescriptor[_Sum, _Sorted]
SegmentSumArgs = _segment.ForwardArgs[_Sum, _Sorted]

SegmentSumBackwardPlan = _segment.BackwardPlan[_Sum, _Sorted]
SegmentSumBackwardDescriptor = _segment.BackwardDescriptor[_Sum, _Sorted]
SegmentSumBackwardArgs = _segment.BackwardArgs[_Sum, _Sorted]

SegmentMeanPlan = _segment.ForwardPlan[_Mean, _Sorted]
SegmentMeanDescriptor = _segment.ForwardDescriptor[_Mean, _Sorted]
SegmentMeanArgs = _segment.ForwardArgs[_Mean, _Sorted]

SegmentMeanBackwardPlan = _segment.BackwardPlan[_Mean, _Sorted]
SegmentMeanBackwardDescriptor = _segment.BackwardDescriptor[_Mean, _Sorted]
SegmentMeanBackwardArgs = _segment.BackwardArgs[_Mean, _Sorted]

SegmentMaxPlan = _segment.ForwardPlan[_Max, _Sorted]
SegmentMaxDescriptor = _segment.ForwardDescriptor[_Max, _Sorted]
SegmentMaxArgs = _segment.ForwardArgs[_Max, _Sorted]

SegmentMaxBackwardPlan = _segment.ExtremumBackwardPlan[_Max, _Sorted]
SegmentMaxBackwardDescriptor = _segment.BackwardDescriptor[_Max, _Sorted]
SegmentMaxBackwardArgs = _segment.ExtremumBackwardArgs[_Max, _Sorted]

SegmentMinPlan = _segment.ForwardPlan[_Min, _Sorted]
SegmentMinDescriptor = _segment.ForwardDescriptor[_Min, _Sorted]
SegmentMinArgs = _segment.ForwardArgs[_Min, _Sorted]

SegmentMinBackwardPlan = _segment.ExtremumBackwardPlan[_Min, _Sorted]
SegmentMinBackwardDescriptor = _segment.BackwardDescriptor[_Min, _Sorted]
SegmentMinBackwardArgs = _segment.ExtremumBackwardArgs[_Min, _Sorted]

SegmentProdPlan = _segment.ForwardPlan[_Prod, _Sorted]
SegmentProdDescriptor = _segment.ForwardDescriptor[_Prod, _Sorted]
SegmentProdArgs = _segment.ForwardArgs[_Prod, _Sorted]

SegmentProdBackwardPlan = _segment.ProdBackwardPlan[_Prod, _Sorted]
SegmentProdBackwardDescriptor = _segment.BackwardDescriptor[_Prod, _Sorted]
SegmentProdBackwardArgs = _segment.ProdBackwardArgs[_Prod, _Sorted]

UnsortedSegmentSumPlan = _segment.ForwardPlan[_Sum, _Unsorted]
UnsortedSegmentSumDescriptor = _segment.ForwardDescriptor[_Sum, _Unsorted]
UnsortedSegmentSumArgs = _segment.ForwardArgs[_Sum, _Unsorted]

UnsortedSegmentSumBackwardPlan = _segment.BackwardPlan[_Sum, _Unsorted]
UnsortedSegmentSumBackwardDescriptor = _segment.BackwardDescriptor[_Sum, _Unsorted]
UnsortedSegmentSumBackwardArgs = _segment.BackwardArgs[_Sum, _Unsorted]

UnsortedSegmentMeanPlan = _segment.ForwardPlan[_Mean, _Unsorted]
UnsortedSegmentMeanDescriptor = _segment.ForwardDescriptor[_Mean, _Unsorted]
UnsortedSegmentMeanArgs = _segment.ForwardArgs[_Mean, _Unsorted]

UnsortedSegmentMeanBackwardPlan = _segment.BackwardPlan[_Mean, _Unsorted]
UnsortedSegmentMeanBackwardDescriptor = _segment.BackwardDescriptor[_Mean, _Unsorted]
UnsortedSegmentMeanBackwardArgs = _segment.BackwardArgs[_Mean, _Unsorted]

UnsortedSegmentMaxPlan = _segment.ForwardPlan[_Max, _Unsorted]
UnsortedSegmentMaxDescriptor = _segment.ForwardDescriptor[_Max, _Unsorted]
UnsortedSegmentMaxArgs = _segment.ForwardArgs[_Max, _Unsorted]

UnsortedSegmentMaxBackwardPlan = _segment.ExtremumBackwardPlan[_Max, _Unsorted]
UnsortedSegmentMaxBackwardDescriptor = _segment.BackwardDescriptor[_Max, _Unsorted]
UnsortedSegmentMaxBackwardArgs = _segment.ExtremumBackwardArgs[_Max, _Unsorted]

UnsortedSegmentMinPlan = _segment.ForwardPlan[_Min, _Unsorted]
UnsortedSegmentMinDescriptor = _segment.ForwardDescriptor[_Min, _Unsorted]
UnsortedSegmentMinArgs = _segment.ForwardArgs[_Min, _Unsorted]

UnsortedSegmentMinBackwardPlan = _segment.ExtremumBackwardPlan[_Min, _Unsorted]
UnsortedSegmentMinBackwardDescriptor = _segment.BackwardDescriptor[_Min, _Unsorted]
UnsortedSegmentMinBackwardArgs = _segment.ExtremumBackwardArgs[_Min, _Unsorted]

UnsortedSegmentProdPlan = _segment.ForwardPlan[_Prod, _Unsorted]
UnsortedSegmentProdDescriptor = _segment.ForwardDescriptor[_Prod, _Unsorted]
UnsortedSegmentProdArgs = _segment.ForwardArgs[_Prod, _Unsorted]

UnsortedSegmentProdBackwardPlan = _segment.ProdBackwardPlan[_Prod, _Unsorted]
UnsortedSegmentProdBackwardDescriptor = _segment.BackwardDescriptor[_Prod, _Unsorted]
UnsortedSegmentProdBackwardArgs = _segment.ProdBackwardArgs[_Prod, _Unsorted]

ScatterAddPlan = _scatter.ScatterAddPlan
ScatterAddDescriptor = _scatter.ScatterAddDescriptor
ScatterAddArgs = _scatter.ScatterAddArgs

GatherPlan = _scatter.GatherPlan
GatherDescriptor = _scatter.GatherDescriptor
GatherArgs = _scatter.GatherArgs

SortPlan = _sort.SortPlan[_Literal["sort"]]
SortDescriptor = _sort.SortDescriptor[_Literal["sort"]]
SortArgs = _sort.SortArgs[_Literal["sort"]]

SortBackwardPlan = _sort.SortBackwardPlan[_Literal["sort"]]
SortBackwardDescriptor = _sort.SortBackwardDescriptor[_Literal["sort"]]
SortBackwardArgs = _sort.SortBackwardArgs[_Literal["sort"]]

MsortPlan = _sort.SortPlan[_Literal["msort"]]
MsortDescriptor = _sort.SortDescriptor[_Literal["msort"]]
MsortArgs = _sort.SortArgs[_Literal["msort"]]

MsortBackwardPlan = _sort.SortBackwardPlan[_Literal["msort"]]
MsortBackwardDescriptor = _sort.SortBackwardDescriptor[_Literal["msort"]]
MsortBackwardArgs = _sort.SortBackwardArgs[_Literal["msort"]]

ArgsortPlan = _sort.ArgsortPlan
ArgsortDescriptor = _sort.SortDescriptor[_Literal["argsort"]]
ArgsortArgs = _sort.ArgsortArgs

TopkPlan = _sort.TopkPlan
TopkDescriptor = _sort.TopkDescriptor
TopkArgs = _sort.TopkArgs

TopkBackwardPlan = _sort.TopkBackwardPlan
TopkBackwardDescriptor = _sort.TopkBackwardDescriptor
TopkBackwardArgs = _sort.TopkBackwardArgs

KthvaluePlan = _sort.KthvaluePlan
KthvalueDescriptor = _sort.KthvalueDescriptor[_Literal["forward"]]
KthvalueArgs = _sort.KthvalueArgs

KthvalueBackwardPlan = _sort.KthvalueBackwardPlan
KthvalueBackwardDescriptor = _sort.KthvalueDescriptor[_Literal["backward"]]
KthvalueBackwardArgs = _sort.KthvalueBackwardArgs

UniquePlan = _unique.UniquePlan[_Literal["unique"]]
UniqueDescriptor = _unique.UniqueDescriptor[_Literal["unique"]]
UniqueArgs = _unique.UniqueArgs[_Literal["unique"]]

UniqueConsecutivePlan = _unique.UniquePlan[_Literal["unique_consecutive"]]
UniqueConsecutiveDescriptor = _unique.UniqueDescriptor[_Literal["unique_consecutive"]]
UniqueConsecutiveArgs = _unique.UniqueArgs[_Literal["unique_consecutive"]]

SearchsortedPlan = _search.SearchsortedPlan
SearchsortedDescriptor = _search.SearchsortedDescriptor
SearchsortedArgs = _search.SearchsortedArgs

HistogramPlan = _histogram.HistogramPlan
HistogramDescriptor = _histogram.HistogramDescriptor
HistogramArgs = _histogram.HistogramArgs

HistogramddPlan = _histogram.HistogramddPlan
HistogramddDescriptor = _histogram.HistogramddDescriptor
HistogramddArgs = _histogram.HistogramddArgs

BincountPlan = _histogram.BincountPlan
BincountDescriptor = _histogram.BincountDescriptor
BincountArgs = _histogram.BincountArgs

_table.instantiate(globals())
