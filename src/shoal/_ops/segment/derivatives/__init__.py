"""The derivatives of the segment primitives, written in those primitives."""

from shoal._ops.segment.derivatives import reductions as reductions, statistics as statistics
