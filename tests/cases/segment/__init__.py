"""The rows of the table for the segment reductions and `group`."""

from tests.cases.segment import answers, failures, fused, groups, missing, reference, samples
from tests.cases.segment.plans import PLAN_SAMPLES as PLAN_SAMPLES

OPERATIONS = [*reference.OPERATIONS, groups.GROUP]
SAMPLES = [*missing.SAMPLES, *samples.SAMPLES, *fused.SAMPLES, *groups.SAMPLES]
ANSWERS = [*answers.ANSWERS, *missing.ANSWERS]
FAILURES = [*failures.FAILURES, *missing.FAILURES]
