"""`group`, seen through the order that it finds, and reductions that are given its result."""

import numpy as np

from tests.cases.records import Operation, Sample
from tests.cases.segment import inputs, samples
from tests.cases.segment.reference import OPS, members_of


def _order(segment_ids, num_segments=None):
    members = members_of(segment_ids, segment_ids, num_segments)[1]
    kept = [row for segment in sorted(members) for row in members[segment]]
    return np.array([*kept, *np.setdiff1d(range(len(segment_ids)), kept)], "int64")


GROUP = Operation("group", _order, arrays=lambda groups: groups.order)


def sample(pattern, ids="int64", tags=""):
    def build(rng):
        return inputs.segments(rng, pattern, "unsorted", ids)[2]

    return Sample(GROUP, f"{pattern}-{ids}", ids, build, tuple(tags.split()))


def _reductions():
    for pattern in inputs.PATTERNS:
        yield samples.sample("mean", "grouped", pattern, tags="gradient")
        yield samples.sample("max", "grouped", pattern, row=(40,), return_indices=True)
    for op in OPS:
        yield samples.sample(op, "grouped", "skew", tags="gradient repeatable", deterministic=True)
    yield samples.sample("sum", "grouped", "wild", ids="int32", tags="streams")
    yield samples.sample("sum", "grouped", "even", edit=samples.inferred)


SAMPLES = [
    *(sample(pattern) for pattern in inputs.PATTERNS),
    *(sample("wild", ids) for ids in ("int8", "uint16", "int32", "uint64")),
    sample("skew", "int32", "layouts streams repeatable"),
    *_reductions(),
]
