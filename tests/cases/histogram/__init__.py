"""The rows of the table for the histograms, `bincount` and `digitize`."""

from tests.cases.histogram.answers import ANSWERS as ANSWERS
from tests.cases.histogram.failures import FAILURES as FAILURES
from tests.cases.histogram.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.cases.histogram.problems import PROBLEMS as PROBLEMS
from tests.cases.histogram.reference import OPERATIONS as OPERATIONS
from tests.cases.histogram.samples import SAMPLES as SAMPLES
