"""The rows of the table for the segment reductions and `group`."""

from tests.table.segment import fused, groups, reference, samples
from tests.table.segment.answers import ANSWERS as ANSWERS
from tests.table.segment.failures import FAILURES as FAILURES
from tests.table.segment.plans import PLAN_SAMPLES as PLAN_SAMPLES

OPERATIONS = [*reference.OPERATIONS, groups.GROUP]
SAMPLES = [*samples.SAMPLES, *fused.SAMPLES, *groups.SAMPLES]
