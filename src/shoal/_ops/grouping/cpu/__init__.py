"""Registers the CPU algorithm of each grouping primitive."""

from shoal._ops.grouping.cpu.algorithms import RadixSortIds, WriteIds
from shoal._ops.grouping.op import EXPAND_OFFSETS, GROUP

GROUP.register("cpu")(lambda props, *problem: [RadixSortIds(*problem)])
EXPAND_OFFSETS.register("cpu")(lambda props, *problem: [WriteIds(*problem)])
