"""The CUDA selectors."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.grouping.cuda.algorithms import SortIds, WriteIds
from shoal._ops.grouping.op import EXPAND_OFFSETS, GROUP, ExpandOffsets, Group


@GROUP.register("cuda")
def group(props: DeviceProps, params: Group, ids: Spec) -> Iterator[Algorithm]:
    yield SortIds(props, ids, params.num_segments)


@EXPAND_OFFSETS.register("cuda")
def label(props: DeviceProps, params: ExpandOffsets, offsets: Spec) -> Iterator[Algorithm]:
    yield WriteIds(offsets, params.num_rows)
