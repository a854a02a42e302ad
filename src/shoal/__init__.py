"""Fast kernels for irregular data, with gradients, on NVIDIA GPUs and CPUs."""

from shoal import plans as plans
from shoal._core.errors import (
    BufferTooSmallError as BufferTooSmallError,
    InvalidProblemError as InvalidProblemError,
    KernelError as KernelError,
    MisalignedOperandError as MisalignedOperandError,
    ShoalError as ShoalError,
    UnsupportedError as UnsupportedError,
    WorkspaceTooSmallError as WorkspaceTooSmallError,
)
from shoal._core.options import options as options
from shoal._ops.segment.api import (
    segment_max as segment_max,
    segment_mean as segment_mean,
    segment_min as segment_min,
    segment_prod as segment_prod,
    segment_sum as segment_sum,
    unsorted_segment_max as unsorted_segment_max,
    unsorted_segment_mean as unsorted_segment_mean,
    unsorted_segment_min as unsorted_segment_min,
    unsorted_segment_prod as unsorted_segment_prod,
    unsorted_segment_sum as unsorted_segment_sum,
)
from shoal._ops.sort.api import argsort as argsort, kthvalue as kthvalue, sort as sort, topk as topk
from shoal._ops.unique.api import unique as unique, unique_consecutive as unique_consecutive

__version__ = "0.1.0"
