"""The problems that run a segment primitive along another axis. `test_axes.py` checks results."""

from shoal._ops.grouping.tiled import TILED, Tiled
from shoal._ops.segment.op import Reduce
from tests.support.launches import N, spec

MEAN, IDS = Reduce("mean", "unsorted", 12, 0), spec("int32", N)
PROBLEMS = {
    "tiled": (
        *(TILED, Tiled("segment_reduce", MEAN, (1, 0, 0, 0), 1, 2)),
        *(spec("float16", 40, N, 3), IDS, None, None),
    ),
}
