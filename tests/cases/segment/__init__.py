"""The rows of the table for the segment reductions and `group`."""

from tests.cases.segment import fused, groups, reference, samples
from tests.cases.segment.answers import ANSWERS as ANSWERS
from tests.cases.segment.failures import FAILURES as FAILURES
from tests.cases.segment.plans import PLAN_SAMPLES as PLAN_SAMPLES

OPERATIONS = [*reference.OPERATIONS, groups.GROUP]
SAMPLES = [*samples.SAMPLES, *fused.SAMPLES, *groups.SAMPLES]
