"""Registers the GPU algorithm of each grouping primitive."""

from shoal._ops.grouping.cuda.algorithms import SortIds, WriteIds
from shoal._ops.grouping.op import EXPAND_OFFSETS, GROUP

GROUP.register("cuda")(lambda props, params, ids: [SortIds(props, ids, params.num_segments)])
EXPAND_OFFSETS.register("cuda")(lambda props, params, offsets: [WriteIds(offsets, params.num_rows)])
