"""The functions of torch_scatter, on shoal's kernels. See also `shoal.compat.install`."""

from shoal.compat.torch_scatter import composite as composite, utils as utils
from shoal.compat.torch_scatter.composite import (
    scatter_log_softmax as scatter_log_softmax,
    scatter_logsumexp as scatter_logsumexp,
    scatter_softmax as scatter_softmax,
    scatter_std as scatter_std,
)

# As in torch_scatter, three functions hide the submodules that they are named after.
from shoal.compat.torch_scatter.scatter import (
    scatter as scatter,
    scatter_add as scatter_add,
    scatter_max as scatter_max,
    scatter_mean as scatter_mean,
    scatter_min as scatter_min,
    scatter_mul as scatter_mul,
    scatter_sum as scatter_sum,
)
from shoal.compat.torch_scatter.segment_coo import (
    gather_coo as gather_coo,
    segment_add_coo as segment_add_coo,
    segment_coo as segment_coo,
    segment_max_coo as segment_max_coo,
    segment_mean_coo as segment_mean_coo,
    segment_min_coo as segment_min_coo,
    segment_sum_coo as segment_sum_coo,
)
from shoal.compat.torch_scatter.segment_csr import (
    gather_csr as gather_csr,
    segment_add_csr as segment_add_csr,
    segment_csr as segment_csr,
    segment_max_csr as segment_max_csr,
    segment_mean_csr as segment_mean_csr,
    segment_min_csr as segment_min_csr,
    segment_sum_csr as segment_sum_csr,
)

__version__ = "2.1.2"  # The version of torch_scatter whose interface this follows.
