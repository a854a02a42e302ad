"""Plans: choose kernels once, own every buffer, and launch many times."""

from shoal._core.algorithm import PrecisionGuarantee as PrecisionGuarantee
from shoal._plans import (
    histogram,
    scan,
    scatter,
    search,
    segment,
    segment_sort,
    sort,
    table,
    unique,
)
from shoal._plans.plan import KernelSku as KernelSku, PlanPreference as PlanPreference

# The table of plans. A type checker reads each row as an alias of a template. At run time,
# `instantiate` replaces the row by a subclass that has its own name and docstring.

SegmentSumPlan = segment.ForwardPlan
SegmentSumDescriptor = segment.ForwardDescriptor
SegmentSumArgs = segment.ForwardArgs
SegmentSumBackwardPlan = segment.BackwardPlan
SegmentSumBackwardDescriptor = segment.SegmentDescriptor
SegmentSumBackwardArgs = segment.BackwardArgs
SegmentMeanPlan = segment.ForwardPlan
SegmentMeanDescriptor = segment.ForwardDescriptor
SegmentMeanArgs = segment.ForwardArgs
SegmentMeanBackwardPlan = segment.BackwardPlan
SegmentMeanBackwardDescriptor = segment.SegmentDescriptor
SegmentMeanBackwardArgs = segment.BackwardArgs
SegmentMaxPlan = segment.ForwardPlan
SegmentMaxDescriptor = segment.ForwardDescriptor
SegmentMaxArgs = segment.ForwardArgs
SegmentMaxBackwardPlan = segment.ExtremumBackwardPlan
SegmentMaxBackwardDescriptor = segment.SegmentDescriptor
SegmentMaxBackwardArgs = segment.ExtremumBackwardArgs
SegmentMinPlan = segment.ForwardPlan
SegmentMinDescriptor = segment.ForwardDescriptor
SegmentMinArgs = segment.ForwardArgs
SegmentMinBackwardPlan = segment.ExtremumBackwardPlan
SegmentMinBackwardDescriptor = segment.SegmentDescriptor
SegmentMinBackwardArgs = segment.ExtremumBackwardArgs
SegmentProdPlan = segment.ForwardPlan
SegmentProdDescriptor = segment.ForwardDescriptor
SegmentProdArgs = segment.ForwardArgs
SegmentProdBackwardPlan = segment.ProdBackwardPlan
SegmentProdBackwardDescriptor = segment.SegmentDescriptor
SegmentProdBackwardArgs = segment.ProdBackwardArgs

UnsortedSegmentSumPlan = segment.ForwardPlan
UnsortedSegmentSumDescriptor = segment.ForwardDescriptor
UnsortedSegmentSumArgs = segment.ForwardArgs
UnsortedSegmentSumBackwardPlan = segment.BackwardPlan
UnsortedSegmentSumBackwardDescriptor = segment.SegmentDescriptor
UnsortedSegmentSumBackwardArgs = segment.BackwardArgs
UnsortedSegmentMeanPlan = segment.ForwardPlan
UnsortedSegmentMeanDescriptor = segment.ForwardDescriptor
UnsortedSegmentMeanArgs = segment.ForwardArgs
UnsortedSegmentMeanBackwardPlan = segment.BackwardPlan
UnsortedSegmentMeanBackwardDescriptor = segment.SegmentDescriptor
UnsortedSegmentMeanBackwardArgs = segment.BackwardArgs
UnsortedSegmentMaxPlan = segment.ForwardPlan
UnsortedSegmentMaxDescriptor = segment.ForwardDescriptor
UnsortedSegmentMaxArgs = segment.ForwardArgs
UnsortedSegmentMaxBackwardPlan = segment.ExtremumBackwardPlan
UnsortedSegmentMaxBackwardDescriptor = segment.SegmentDescriptor
UnsortedSegmentMaxBackwardArgs = segment.ExtremumBackwardArgs
UnsortedSegmentMinPlan = segment.ForwardPlan
UnsortedSegmentMinDescriptor = segment.ForwardDescriptor
UnsortedSegmentMinArgs = segment.ForwardArgs
UnsortedSegmentMinBackwardPlan = segment.ExtremumBackwardPlan
UnsortedSegmentMinBackwardDescriptor = segment.SegmentDescriptor
UnsortedSegmentMinBackwardArgs = segment.ExtremumBackwardArgs
UnsortedSegmentProdPlan = segment.ForwardPlan
UnsortedSegmentProdDescriptor = segment.ForwardDescriptor
UnsortedSegmentProdArgs = segment.ForwardArgs
UnsortedSegmentProdBackwardPlan = segment.ProdBackwardPlan
UnsortedSegmentProdBackwardDescriptor = segment.SegmentDescriptor
UnsortedSegmentProdBackwardArgs = segment.ProdBackwardArgs

SegmentCumsumPlan = scan.ForwardPlan
SegmentCumsumDescriptor = scan.ScanDescriptor
SegmentCumsumArgs = scan.ForwardArgs
SegmentCumsumBackwardPlan = scan.SumBackwardPlan
SegmentCumsumBackwardDescriptor = scan.ScanDescriptor
SegmentCumsumBackwardArgs = scan.SumBackwardArgs
SegmentCumprodPlan = scan.ForwardPlan
SegmentCumprodDescriptor = scan.ScanDescriptor
SegmentCumprodArgs = scan.ForwardArgs
SegmentCumprodBackwardPlan = scan.BackwardPlan
SegmentCumprodBackwardDescriptor = scan.ScanDescriptor
SegmentCumprodBackwardArgs = scan.BackwardArgs
SegmentCummaxPlan = scan.ForwardPlan
SegmentCummaxDescriptor = scan.ScanDescriptor
SegmentCummaxArgs = scan.ForwardArgs
SegmentCummaxBackwardPlan = scan.BackwardPlan
SegmentCummaxBackwardDescriptor = scan.ScanDescriptor
SegmentCummaxBackwardArgs = scan.BackwardArgs
SegmentCumminPlan = scan.ForwardPlan
SegmentCumminDescriptor = scan.ScanDescriptor
SegmentCumminArgs = scan.ForwardArgs
SegmentCumminBackwardPlan = scan.BackwardPlan
SegmentCumminBackwardDescriptor = scan.ScanDescriptor
SegmentCumminBackwardArgs = scan.BackwardArgs

ScatterAddPlan = scatter.ScatterAddPlan
ScatterAddDescriptor = scatter.ScatterAddDescriptor
ScatterAddArgs = scatter.ScatterAddArgs
GatherPlan = scatter.GatherPlan
GatherDescriptor = scatter.GatherDescriptor
GatherArgs = scatter.GatherArgs

SortPlan = sort.SortPlan
SortDescriptor = sort.SortDescriptor
SortArgs = sort.ForwardArgs
SortBackwardPlan = sort.SortBackwardPlan
SortBackwardDescriptor = sort.SortBackwardDescriptor
SortBackwardArgs = sort.BackwardArgs
MsortPlan = sort.SortPlan
MsortDescriptor = sort.SortDescriptor
MsortArgs = sort.ForwardArgs
MsortBackwardPlan = sort.SortBackwardPlan
MsortBackwardDescriptor = sort.SortBackwardDescriptor
MsortBackwardArgs = sort.BackwardArgs
ArgsortPlan = sort.ArgsortPlan
ArgsortDescriptor = sort.SortDescriptor
ArgsortArgs = sort.ArgsortArgs
TopkPlan = sort.TopkPlan
TopkDescriptor = sort.TopkDescriptor
TopkArgs = sort.ForwardArgs
TopkBackwardPlan = sort.TopkBackwardPlan
TopkBackwardDescriptor = sort.TopkBackwardDescriptor
TopkBackwardArgs = sort.BackwardArgs
KthvaluePlan = sort.KthvaluePlan
KthvalueDescriptor = sort.KthvalueDescriptor
KthvalueArgs = sort.ForwardArgs
KthvalueBackwardPlan = sort.KthvalueBackwardPlan
KthvalueBackwardDescriptor = sort.KthvalueDescriptor
KthvalueBackwardArgs = sort.BackwardArgs

SegmentSortPlan = segment_sort.SortPlan
SegmentSortDescriptor = segment_sort.SortDescriptor
SegmentSortArgs = segment_sort.ForwardArgs
SegmentSortBackwardPlan = segment_sort.SortBackwardPlan
SegmentSortBackwardDescriptor = segment_sort.SortBackwardDescriptor
SegmentSortBackwardArgs = segment_sort.BackwardArgs
SegmentArgsortPlan = segment_sort.ArgsortPlan
SegmentArgsortDescriptor = segment_sort.SortDescriptor
SegmentArgsortArgs = segment_sort.ArgsortArgs
SegmentTopkPlan = segment_sort.TopkPlan
SegmentTopkDescriptor = segment_sort.TopkDescriptor
SegmentTopkArgs = segment_sort.ForwardArgs
SegmentTopkBackwardPlan = segment_sort.TopkBackwardPlan
SegmentTopkBackwardDescriptor = segment_sort.TopkBackwardDescriptor
SegmentTopkBackwardArgs = segment_sort.BackwardArgs

UniquePlan = unique.UniquePlan
UniqueDescriptor = unique.UniqueDescriptor
UniqueArgs = unique.UniqueArgs
UniqueConsecutivePlan = unique.UniquePlan
UniqueConsecutiveDescriptor = unique.UniqueDescriptor
UniqueConsecutiveArgs = unique.UniqueArgs

SearchsortedPlan = search.SearchsortedPlan
SearchsortedDescriptor = search.SearchsortedDescriptor
SearchsortedArgs = search.SearchsortedArgs

HistogramPlan = histogram.HistogramPlan
HistogramDescriptor = histogram.HistogramDescriptor
HistogramArgs = histogram.HistogramArgs
HistogramddPlan = histogram.HistogramddPlan
HistogramddDescriptor = histogram.HistogramddDescriptor
HistogramddArgs = histogram.HistogramddArgs
BincountPlan = histogram.BincountPlan
BincountDescriptor = histogram.BincountDescriptor
BincountArgs = histogram.BincountArgs

table.instantiate(globals())
del histogram, scan, scatter, search, segment, segment_sort, sort, table, unique
