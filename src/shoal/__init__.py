"""Fast kernels for irregular data, with gradients, on NVIDIA GPUs and CPUs."""

import importlib as _importlib
import typing as _typing

from shoal import _dask as _dask, _inputs as _inputs, _stored
from shoal._core.errors import (
    BufferTooSmallError as BufferTooSmallError,
    InvalidProblemError as InvalidProblemError,
    KernelError as KernelError,
    MisalignedOperandError as MisalignedOperandError,
    ShoalError as ShoalError,
    UnsupportedError as UnsupportedError,
    WorkspaceTooSmallError as WorkspaceTooSmallError,
)
from shoal._core.interrupts import defer_interrupts as _defer_interrupts
from shoal._core.options import options as options

# Only `shoal.compat` calls these two, but every primitive must exist before PyTorch's operators do.
from shoal._ops import aggregation as _aggregation, graph as _graph  # noqa: F401
from shoal._ops.attention.api import segment_attention as segment_attention
from shoal._ops.grouping.api import Groups as Groups, group as group
from shoal._ops.histogram.api import (
    bincount as bincount,
    histogram as histogram,
    histogram2d as histogram2d,
    histogramdd as histogramdd,
)
from shoal._ops.histogram.digitize import digitize as digitize
from shoal._ops.lengths.api import (
    ids_to_lengths as ids_to_lengths,
    ids_to_offsets as ids_to_offsets,
    lengths_to_ids as lengths_to_ids,
    lengths_to_offsets as lengths_to_offsets,
    offsets_to_ids as offsets_to_ids,
    offsets_to_lengths as offsets_to_lengths,
    segment_count as segment_count,
)
from shoal._ops.padding.api import from_padded as from_padded, to_padded as to_padded
from shoal._ops.scan.api import (
    segment_cummax as segment_cummax,
    segment_cummin as segment_cummin,
    segment_cumprod as segment_cumprod,
    segment_cumsum as segment_cumsum,
)
from shoal._ops.scatter.api import (
    gather as gather,
    scatter_add as scatter_add,
    scatter_reduce as scatter_reduce,
)
from shoal._ops.search.api import searchsorted as searchsorted
from shoal._ops.segment.api import (
    segment_max as segment_max,
    segment_mean as segment_mean,
    segment_min as segment_min,
    segment_prod as segment_prod,
    segment_sum as segment_sum,
)
from shoal._ops.segment.logical import (
    segment_all as segment_all,
    segment_any as segment_any,
    unsorted_segment_all as unsorted_segment_all,
    unsorted_segment_any as unsorted_segment_any,
)
from shoal._ops.segment.unsorted import (
    unsorted_segment_max as unsorted_segment_max,
    unsorted_segment_mean as unsorted_segment_mean,
    unsorted_segment_min as unsorted_segment_min,
    unsorted_segment_prod as unsorted_segment_prod,
    unsorted_segment_sum as unsorted_segment_sum,
)
from shoal._ops.segment_ends.api import segment_first as segment_first, segment_last as segment_last
from shoal._ops.segment_sort.api import (
    segment_argsort as segment_argsort,
    segment_median as segment_median,
    segment_quantile as segment_quantile,
    segment_rank as segment_rank,
    segment_sort as segment_sort,
    segment_topk as segment_topk,
)
from shoal._ops.sort.api import argsort as argsort, kthvalue as kthvalue, sort as sort, topk as topk
from shoal._ops.statistics.api import (
    segment_log_softmax as segment_log_softmax,
    segment_logsumexp as segment_logsumexp,
    segment_softmax as segment_softmax,
    segment_std as segment_std,
    segment_var as segment_var,
    unsorted_segment_log_softmax as unsorted_segment_log_softmax,
    unsorted_segment_logsumexp as unsorted_segment_logsumexp,
    unsorted_segment_softmax as unsorted_segment_softmax,
    unsorted_segment_std as unsorted_segment_std,
    unsorted_segment_var as unsorted_segment_var,
)
from shoal._ops.unique.api import unique as unique, unique_consecutive as unique_consecutive

__version__ = "0.1.0"

_stored.allow_in_torch_load()

if _typing.TYPE_CHECKING:
    from shoal import plans as plans
else:
    __all__ = [*(name for name in dir() if not name.startswith("_")), "plans"]

    def __getattr__(name: str) -> object:
        """Import the plans at their first use, because they would double the import time."""
        if name == "plans":
            with _defer_interrupts():
                return _importlib.import_module("shoal.plans")
        raise AttributeError(f"module 'shoal' has no attribute {name!r}")
