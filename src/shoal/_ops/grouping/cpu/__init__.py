"""The CPU selectors."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.grouping.cpu.algorithms import LabelRows, RadixGroup
from shoal._ops.grouping.op import EXPAND_OFFSETS, GROUP, ExpandOffsets, Group


@GROUP.register("cpu")
def group(props: DeviceProps, params: Group, ids: Spec) -> Iterator[Algorithm]:
    yield RadixGroup(params, ids)


@EXPAND_OFFSETS.register("cpu")
def label(props: DeviceProps, params: ExpandOffsets, offsets: Spec) -> Iterator[Algorithm]:
    yield LabelRows(params, offsets)
